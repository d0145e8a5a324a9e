"""The text that is left, as a person would type it, when some of its units are deleted or masked."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import regex

from llm_explainer.classifiers.segmentation import Range, segment
from llm_explainer.core.classifier import Masks
from llm_explainer.core.example import NO_UNIT, SEGMENTS, Example, Span, TextInput, UnitKind, check_unit_count

_LAYOUT = regex.compile(r"(?<!\s)(?=\s*?[\n\r\t\v\f\x85\u2028\u2029])\s++")  # white space with a line break or a tab
_WORD_OF = {1: regex.compile(r"\w"), 2: regex.compile(r"\w\w")}  # at least so many letters
_NOT_SPACE = regex.compile(r"\S(?:.*\S)?", regex.DOTALL)


def units_of(
    source: TextInput, ranges: Callable[[str, UnitKind], Sequence[Range]] = segment
) -> tuple[TextInput, tuple[Span, ...]]:
    """For a classifier of strings. It has no tokenizer, so its tokens are words, and the source then says so."""
    if source.unit == "token":
        source = source.model_copy(update={"unit": "word"})
    units = tuple(
        Span(text=text[start:end], start=start, end=end, segment=number)
        for number, text in zip(SEGMENTS, source.segments, strict=False)
        for start, end in ranges(text, source.unit)
    )
    check_unit_count(len(units), source.unit)
    return source, units


class Editor:
    """Each method gives one text, or the two of a pair."""

    def __init__(self, example: Example) -> None:
        self.example = example
        self._segments = [_Segment(example, number) for number in range(len(example.source.segments))]

    def deleted(self, mask: Masks, *, unread_too: bool = False) -> list[str]:
        """A unit's neighbours never fuse, and every line break and tab stays."""
        return [self._acceptable(segment.without(mask, unread_too)) for segment in self._segments]

    def masked(self, mask: Masks) -> list[str]:
        """With the classifier's mask token in the place of each of a unit's tokens."""
        example, tokens = self.example, Counter[int]()
        for window in example.windows:
            tokens |= Counter(window.owners)
        texts = list(example.source.segments)
        for number in reversed(np.flatnonzero(mask).tolist()):
            unit, masks = example.units[number], str(example.classifier.mask_token) * max(1, tokens[number])
            layout = "".join(_LAYOUT.findall(unit.text))
            texts[unit.segment] = texts[unit.segment][: unit.start] + masks + layout + texts[unit.segment][unit.end :]
        return texts

    def _acceptable(self, text: str) -> str:
        """A function that fails on an empty text is given the least that it takes instead."""
        least = self.example.least_text
        if least.isalnum() and not _WORD_OF[min(2, len(least))].search(text):
            return f"{text} {least}" if text.strip() else text + least
        return text if text.strip() else text + least


class _Segment:
    """One text as a row of pieces with only white space between: its units, its unread parts, and any markers."""

    def __init__(self, example: Example, number: int) -> None:
        self._text = example.source.segments[number]
        units = [(u.start, u.end, n, False) for n, u in enumerate(example.units) if u.segment == number]
        unread = [
            (*found.span(), NO_UNIT, True)
            for span in example.unread
            if span.segment == number and (found := _NOT_SPACE.search(self._text, span.start, span.end))
        ]
        known = sorted(units + unread)
        gaps = zip([0, *(piece[1] for piece in known)], [*(piece[0] for piece in known), len(self._text)], strict=True)
        markers = [(*found.span(), NO_UNIT, False) for gap in gaps if (found := _NOT_SPACE.search(self._text, *gap))]
        starts, ends, owners, is_unread = zip(*sorted(known + markers), strict=True)
        self._starts: Sequence[int] = (*starts, len(self._text))
        self._previous_ends: Sequence[int] = (0, *ends)
        # A piece that always stays is added at each end, so that every run of deleted ones has two edges.
        self._owners, self._is_unread = np.array([NO_UNIT, *owners, NO_UNIT]), np.array([False, *is_unread, False])
        self._is_unit, self._pieces = self._owners != NO_UNIT, len(owners)
        self._has_layout = bool(_LAYOUT.search(self._text))
        self._fillers: dict[tuple[int, int], str] = {}

    def without(self, mask: Masks, unread_too: bool) -> str:
        gone = mask[self._owners] & self._is_unit
        if unread_too:
            gone |= self._is_unread
        edges = (gone[1:] != gone[:-1]).nonzero()[0].tolist()
        parts, position = [], 0
        for first, stop in zip(edges[::2], edges[1::2], strict=True):
            if (filler := self._fillers.get((first, stop))) is None:
                filler = self._fillers[first, stop] = self._left_by(first, stop)
            parts += [self._text[position : self._previous_ends[first]], filler]
            position = self._starts[stop]
        return "".join(parts) + self._text[position:]

    def _left_by(self, first: int, stop: int) -> str:
        """What stands for a run of deleted pieces and the white space around them."""
        start, end = self._previous_ends[first], self._starts[stop]
        if self._has_layout and (layout := _LAYOUT.findall(self._text[start:end])):
            return "".join(layout)
        before, after = self._text[start : self._starts[first]], self._text[self._previous_ends[stop] : end]
        at_start, at_end = first == 0, stop == self._pieces
        if at_start or at_end:
            return before * at_start + after * at_end
        return after or before or " "
