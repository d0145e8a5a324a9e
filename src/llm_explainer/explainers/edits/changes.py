"""From replacements of quoted words to changes at exact places, and the text that they give."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal, NamedTuple

import regex
from pydantic import BaseModel, Field, StrictInt

from llm_explainer.classifiers.segmentation import SPACED_LETTER
from llm_explainer.core.chat import shared_length
from llm_explainer.core.example import Span, TextInput
from llm_explainer.core.findings import Change
from llm_explainer.explainers.findings.span_index import SpanIndex

MAX_CHARACTERS = 400  # of a quotation, and of its replacement
_WORD = rf"(?:(?!_){SPACED_LETTER})+(?:['’]{SPACED_LETTER}{{1,3}}\b)?"
_COUNTED = regex.compile(rf"{_WORD}|[^\s\p{{P}}]")  # a symbol, or a letter of a script without spaces, is a word
_PIECE = regex.compile(rf"{_WORD}|\X")
_CHARACTERS_A_WORD = 12
_LONGEST_WORD = 20  # an excerpt grows by up to so many characters to end between words

Fault = Literal["invented_quote", "overlapping_changes", "unchanged_text", "repeated_edit", "too_large", "junk_edit"]


class Refused(Exception):
    """An edit is not run. The message tells its author why."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


class Replacement(BaseModel):
    """`occurrence` counts from 1, and 0 means all of them."""

    old: str = Field(max_length=MAX_CHARACTERS)
    new: str = Field(max_length=MAX_CHARACTERS)
    occurrence: StrictInt = Field(0, ge=0)


def locate(span_index: SpanIndex, replacements: Sequence[Replacement]) -> tuple[Change, ...]:
    """In the order of the text. Each covers only the words that differ, however much was quoted around them."""
    changes = []
    for number, replacement in enumerate(replacements, 1):
        found = span_index.quoted(replacement.old)
        found = [span for span in found if span.text == replacement.old.strip()] or found
        if not found:
            raise Refused("invented_quote", f"the old words of change {number} are not in the text")
        if replacement.occurrence > len(found):
            raise Refused("invented_quote", f"the last occurrence for change {number} is number {len(found)}")
        chosen = [found[replacement.occurrence - 1]] if replacement.occurrence else found
        for span in chosen:
            new = _spaced(replacement.new, span_index.example.source.segments[span.segment], span)
            changes += [_trimmed(span, new)] if new != span.text else []
    return in_order(changes)


def in_order(changes: Sequence[Change]) -> tuple[Change, ...]:
    ordered = sorted(set(changes), key=lambda change: (change.segment, change.start, change.end, change.replacement))
    if not ordered:
        raise Refused("unchanged_text", "it changes nothing")
    for first, second in pairwise(ordered):
        if first.segment == second.segment and (second.start < first.end or first.start == second.end):
            raise Refused("overlapping_changes", "two of its changes overlap")
    return tuple(ordered)


def _spaced(new: str, text: str, span: Span) -> str:
    """A space at either end of the new words stays only where the text has none already."""
    new = new if text[span.start - 1 : span.start].strip() else new.lstrip()
    return new if text[span.end : span.end + 1].strip() else new.rstrip()


def _trimmed(span: Span, new: str) -> Change:
    before, after = _PIECE.findall(span.text), _PIECE.findall(new)
    head = shared_length(before, after)
    tail = shared_length(before[head:][::-1], after[head:][::-1])
    start, old = span.start + len("".join(before[:head])), "".join(before[head : len(before) - tail])
    replacement = "".join(after[head : len(after) - tail])
    return Change(text=old, start=start, end=start + len(old), segment=span.segment, replacement=replacement)


def words_changed(before: str, after: str) -> int:
    """Words replaced, inserted or removed. Punctuation and a capital at the start of a word are free."""
    old, new = ([word[0].lower() + word[1:] for word in _COUNTED.findall(text)] for text in (before, after))
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return sum(max(i2 - i1, j2 - j1) for kind, i1, i2, j1, j2 in steps if kind != "equal")


def count_words(text: str) -> int:
    return len(_COUNTED.findall(text))


def size_of(changes: Sequence[Change]) -> int:
    """A change of punctuation counts as one word. A long run of it, or of words without spaces, counts as more."""
    return sum(
        max(
            1,
            words_changed(each.text, each.replacement),
            (len(each.replacement) - len(each.text)) // _CHARACTERS_A_WORD,
        )
        for each in changes
    )


def is_rewording(change: Change) -> bool:
    """Whether it changes more than letter case, spacing and punctuation."""
    return _COUNTED.findall(change.text.casefold()) != _COUNTED.findall(change.replacement.casefold())


def edited(source: TextInput, changes: Sequence[Change]) -> TextInput:
    texts = [
        _applied(text, [change for change in changes if change.segment == number], 0, len(text))
        for number, text in enumerate(source.segments)
    ]
    if not all(text.strip() for text in texts):
        raise Refused("too_large", "it leaves no text")
    return source.model_copy(update=dict(zip(("text", "pair"), texts, strict=False)))


def _applied(text: str, changes: Sequence[Change], start: int, end: int) -> str:
    """`text[start:end]` with the changes. A removal leaves one space between words, and none before punctuation."""
    result = text[start : changes[0].start] if changes else text[start:end]
    for change, following in zip(changes, [*(change.start for change in changes[1:]), end], strict=False):
        rest = text[change.end : following]
        if not change.replacement and (not result or result[-1].isspace()) and rest.startswith(" "):
            rest = rest[1:]
        elif not change.replacement and (regex.match(r"[.,;:!?)\n]", rest) or change.end == len(text)):
            result = result.rstrip(" ")
        result += change.replacement + rest
    return result


class Excerpt(NamedTuple):
    before: str
    after: str
    is_cut_before: bool
    is_cut_after: bool


def excerpts(source: TextInput, changes: Sequence[Change], margin: int) -> list[Excerpt]:
    """The surroundings of the changes, about `margin` characters each way. Near changes share an excerpt."""
    groups: list[list[Change]] = []
    for change in changes:
        last = groups[-1][-1] if groups else None
        if last and last.segment == change.segment and change.start - last.end <= 2 * (margin + _LONGEST_WORD):
            groups[-1].append(change)
        else:
            groups.append([change])
    found = []
    for group in groups:
        text = source.segments[group[0].segment]
        start, end = max(0, group[0].start - margin), min(len(text), group[-1].end + margin)
        start -= len(regex.findall(rf"\S{{0,{_LONGEST_WORD}}}\Z", text[max(0, start - _LONGEST_WORD) : start])[0])
        end += len(regex.findall(r"\A\S*", text[end : end + _LONGEST_WORD])[0])
        found.append(Excerpt(text[start:end], _applied(text, group, start, end), start > 0, end < len(text)))
    return found
