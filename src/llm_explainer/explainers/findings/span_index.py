"""Between an example's units and the words that a reader would quote."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from llm_explainer.classifiers.segmentation import segment
from llm_explainer.core.example import SEGMENTS, Example, Span, TextInput

UnitSet = tuple[int, ...]  # unit numbers, ascending


def spelled(text: str) -> tuple[str, ...]:
    """The words, without what a quotation may vary: case, spacing and the shape of an apostrophe."""
    return tuple(text[start:end].casefold().replace("’", "'") for start, end in segment(text, "word"))


class SpanIndex:
    def __init__(self, example: Example) -> None:
        self.example = example
        self.words: list[Span] = []
        self.texts: list[str] = []  # what the classifier reads of each
        self._owners: list[range] = []
        for number, text in zip(SEGMENTS, example.source.segments, strict=False):
            places = [n for n, unit in enumerate(example.units) if unit.segment == number]
            starts, ends = ([getattr(example.units[n], edge) for n in places] for edge in ("start", "end"))
            self.texts.append(text[starts[0] : ends[-1]])
            for start, end in ((a + starts[0], b + starts[0]) for a, b in segment(self.texts[-1], "word")):
                if owners := range(places[0] + bisect_right(ends, start), places[0] + bisect_left(starts, end)):
                    self.words.append(Span(text=text[start:end], start=start, end=end, segment=number))
                    self._owners.append(owners)
        self._spellings = ["".join(spelled(word.text)) for word in self.words]
        self._places = defaultdict(list)
        for place, spelling in enumerate(self._spellings):
            self._places[spelling].append(place)

    @cached_property
    def groups(self) -> list[UnitSet]:
        """The units, with the tokens of one word together."""
        inside = {unit for owners in self._owners for unit in owners[1:]}
        firsts = [unit for unit in range(len(self.example.units)) if unit not in inside]
        return [tuple(range(a, b)) for a, b in zip(firsts, [*firsts[1:], len(self.example.units)], strict=True)]

    def find(self, quote: str) -> UnitSet:
        """The units of every occurrence; none if the quotation is not in the text."""
        return tuple(sorted({unit for words in self._occurrences(quote) for n in words for unit in self._owners[n]}))

    def spans(self, units: Iterable[int]) -> tuple[Span, ...]:
        """One for each run of neighbours; sentences stay apart."""
        runs: list[list[Span]] = []
        before = None
        for number in sorted(units):
            unit = self.example.units[number]
            if before == (number - 1, unit.segment) and self.example.source.unit != "sentence":
                runs[-1].append(unit)
            else:
                runs.append([unit])
            before = number, unit.segment
        return tuple(self._joined(run[0], run[-1]) for run in runs)

    def phrases(self, longest: int) -> Iterator[str]:
        """Every run of up to so many words with no punctuation between them."""
        for first, word in enumerate(self.words):
            for last in self.words[first : first + longest]:
                if not last.text[0].isalnum() or last.segment != word.segment:
                    break
                yield " ".join(self._joined(word, last).text.split())

    def rewritten(self, quote: str, replacement: str) -> tuple[TextInput, tuple[Span, ...]]:
        """The input with every occurrence replaced, and where they stood."""
        spans = tuple(self._joined(self.words[words[0]], self.words[words[-1]]) for words in self._occurrences(quote))
        source = self.example.source
        texts = list(source.segments)
        for span in reversed(spans):
            texts[span.segment] = texts[span.segment][: span.start] + replacement + texts[span.segment][span.end :]
        return source.model_copy(update=dict(zip(("text", "pair"), texts, strict=False))), spans

    def _occurrences(self, quote: str) -> Iterator[range]:
        wanted, free_from = list(spelled(quote)), 0
        for first in self._places.get(wanted[0], ()) if wanted else ():
            end = first + len(wanted)
            matches = first >= free_from and self._spellings[first:end] == wanted
            if matches and self.words[first].segment == self.words[end - 1].segment:
                free_from = end
                yield range(first, end)

    def _joined(self, first: Span, last: Span) -> Span:
        text = self.example.source.segments[first.segment][first.start : last.end]
        return Span(text=text, start=first.start, end=last.end, segment=first.segment)
