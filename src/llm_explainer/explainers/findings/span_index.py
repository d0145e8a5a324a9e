"""Between an example's units and the words that a reader would quote."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Literal

import regex

from llm_explainer.classifiers.segmentation import SPACED_LETTER, segment
from llm_explainer.core.example import SEGMENTS, Example, Span, TextInput

UnitSet = tuple[int, ...]  # unit numbers, ascending
_PIECE = regex.compile(rf"{SPACED_LETTER}+|\S")


def spelled(text: str) -> tuple[str, ...]:
    """The words, without what a quotation may vary: case, spacing and the shape of an apostrophe."""
    return tuple(_plain(text[start:end]) for start, end in segment(text, "word"))


class SpanIndex:
    def __init__(self, example: Example) -> None:
        self.example = example
        self.words: list[Span] = []
        self.texts: list[str] = []  # what the classifier reads of each
        self._starts, self._ends = ([(u.segment, getattr(u, edge)) for u in example.units] for edge in ("start", "end"))
        for number, text in zip(SEGMENTS, example.source.segments, strict=False):
            units = [unit for unit in example.units if unit.segment == number]
            offset = units[0].start
            self.texts.append(text[offset : units[-1].end])
            ranges = [] if example.source.unit == "word" else segment(self.texts[-1], "word")
            words = [self._span(number, start + offset, end + offset) for start, end in ranges] or units
            self.words += filter(self.owners, words)
        self._word_edges = {(word.segment, edge) for word in self.words for edge in (word.start, word.end)}

    @cached_property
    def groups(self) -> list[UnitSet]:
        """The units, with the tokens of one word together."""
        inside = {unit for word in self.words for unit in self.owners(word)[1:]}
        firsts = [unit for unit in range(len(self.example.units)) if unit not in inside]
        return [tuple(range(a, b)) for a, b in zip(firsts, [*firsts[1:], len(self.example.units)], strict=True)]

    def occurrences(self, quote: str) -> list[Span]:
        """Where a reader finds it, in the unread text too."""
        (pieces, spellings, places), wanted = self._pieces, [*map(_plain, _PIECE.findall(quote))]
        found, free_from = [], 0
        for first in places.get(wanted[0], ()) if wanted else ():
            end = first + len(wanted)
            if first >= free_from and spellings[first:end] == wanted and pieces[first][0] == pieces[end - 1][0]:
                found.append(self._span(*pieces[first][:2], pieces[end - 1][2]))
                free_from = end
        return found

    def find(self, quote: str, *, parts_too: bool = True) -> UnitSet:
        """The units of every occurrence; none if the quotation is not in the text."""
        return tuple(sorted({unit for span in self.quoted(quote, parts_too) for unit in self.owners(span)}))

    def spans(self, units: Iterable[int]) -> tuple[Span, ...]:
        """One for each run of neighbours; sentences stay apart."""
        runs: list[list[Span]] = []
        for number in sorted(units):
            unit = self.example.units[number]
            if runs and self._are_neighbours(runs[-1][-1], unit) and self.example.source.unit != "sentence":
                runs[-1].append(unit)
            else:
                runs.append([unit])
        return tuple(self._joined(run[0], run[-1]) for run in runs)

    def phrases(self, longest: int) -> Iterator[str]:
        """Every run of up to so many words with no punctuation between them."""
        for first, word in enumerate(self.words):
            run = self.words[first : first + longest]
            for before, last in zip([word, *run], run, strict=False):
                if not last.text[0].isalnum() or not self._are_neighbours(before, last):
                    break
                yield " ".join(self._joined(word, last).text.split())

    def rewritten(self, quote: str, replacement: str) -> tuple[TextInput, tuple[Span, ...]]:
        """The input with every occurrence replaced, and where they stood."""
        spans = tuple(self.quoted(quote))
        source = self.example.source
        texts = list(source.segments)
        for span in reversed(spans):
            texts[span.segment] = texts[span.segment][: span.start] + replacement + texts[span.segment][span.end :]
        return source.model_copy(update=dict(zip(("text", "pair"), texts, strict=False))), spans

    @cached_property
    def _pieces(self) -> tuple[list[tuple[Literal[0, 1], int, int]], list[str], dict[str, list[int]]]:
        """The text's runs of letters and its other characters: where each is, its spelling, and an index of those."""
        texts = zip(SEGMENTS, self.example.source.segments, strict=False)
        matches = [(number, match) for number, text in texts for match in _PIECE.finditer(text)]
        spellings, places = [_plain(match[0]) for _, match in matches], defaultdict(list)
        for place, spelling in enumerate(spellings):
            places[spelling].append(place)
        return [(number, *match.span()) for number, match in matches], spellings, places

    def quoted(self, quote: str, parts_too: bool = True) -> list[Span]:
        """Its occurrences as whole words in what is read; failing those, as parts, like "blind" in "single-blind"."""
        read = [span for span in self.occurrences(quote) if self._is_read(span)]
        whole = [s for s in read if self._word_edges.issuperset([(s.segment, s.start), (s.segment, s.end)])]
        return whole or (read if parts_too else [])

    def _is_read(self, span: Span) -> bool:
        """Whether units cover all of it, which they do not if it holds a marker or unread text."""
        units = self.example.units[(owners := self.owners(span)).start : owners.stop]
        covers = bool(units) and units[0].start <= span.start and span.end <= units[-1].end
        return covers and all(self._are_neighbours(*pair) for pair in pairwise(units))

    def owners(self, span: Span) -> range:
        """The units that it touches."""
        start, end = (span.segment, span.start), (span.segment, span.end)
        return range(bisect_right(self._ends, start), bisect_left(self._starts, end))

    def _are_neighbours(self, first: Span, second: Span) -> bool:
        """A marker between two units is no part of either."""
        between = self.example.source.segments[first.segment][first.end : second.start]
        return first.segment == second.segment and not between.strip()

    def _joined(self, first: Span, last: Span) -> Span:
        return self._span(first.segment, first.start, last.end)

    def _span(self, number: Literal[0, 1], start: int, end: int) -> Span:
        return Span(text=self.example.source.segments[number][start:end], start=start, end=end, segment=number)


def _plain(piece: str) -> str:
    return piece.casefold().replace("’", "'")
