"""Naming places in a text so that a reader finds the same ones."""

from collections.abc import Sequence

from llm_explainer.core.example import Span
from llm_explainer.explainers.findings.span_index import SpanIndex

_MOST_QUOTES, _LONGEST_QUOTE, _SHOWN_ENDS = 8, 70, 30


def quote_places(span_index: SpanIndex, spans: Sequence[Span]) -> tuple[str, bool]:
    """Such as `“good” (all 3), “body” (2nd of 3)`, and whether that identifies every span.

    Occurrences are counted as an editor's search for whole words counts them, in any letter case.
    """
    quotes: list[str] = []
    left, is_complete = dict.fromkeys(spans), True
    while left and len(quotes) < _MOST_QUOTES:
        span = next(iter(left))
        occurrences = span_index.occurrences(span.text)
        if span in occurrences:
            numbers = [number for number, each in enumerate(occurrences, 1) if each in left]
            quotes.append(_quoted(span_index, span.text, len(occurrences)) + _which(numbers, len(occurrences)))
            for each in occurrences:
                left.pop(each, None)
        else:  # a piece of a word, or a phrase that overlaps itself
            quotes.append(_quoted(span_index, span.text, 1))
            is_complete = False
            del left[span]
    more = f" and {len(left)} more" if left else ""
    return ", ".join(quotes) + more, is_complete and not left


def _quoted(span_index: SpanIndex, text: str, occurrences: int) -> str:
    """A long one loses its middle, unless other places in the text start the same way."""
    text = " ".join(text.split())
    start, end = text[:_SHOWN_ENDS].rsplit(" ", 1)[0], text[-_SHOWN_ENDS:].split(" ", 1)[-1]
    if len(text) > _LONGEST_QUOTE and len(span_index.occurrences(start)) <= occurrences:
        return f"“{start} … {end}”"
    return f"“{text}”"


def _which(numbers: Sequence[int], count: int) -> str:
    if count == 1:
        return ""
    if len(numbers) == count:
        return " (both)" if count == 2 else f" (all {count})"
    *first, last = map(_ordinal, numbers)
    return f" ({', '.join(first)}{' and ' if first else ''}{last} of {count})"


def _ordinal(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
