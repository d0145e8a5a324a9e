"""From the user's text to token ids, each owned by a unit with offsets into that text."""

import copy
import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from llm_explainer.classifiers.neural.markers import markers_of, segment_around
from llm_explainer.classifiers.neural.spacing import Spacing
from llm_explainer.classifiers.segmentation import Range
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import (
    NO_UNIT,
    SEGMENTS,
    ClassifierInfo,
    Example,
    Span,
    TextInput,
    UnitKind,
    Window,
    check_unit_count,
)


@dataclass(frozen=True)
class Reading:
    """How the tokenizer is called. `limit` and `window` count special tokens too."""

    limit: int  # where a text is cut off
    window: int  # the most tokens in one of several windows
    truncation: str = "longest_first"
    add_special_tokens: bool = True


@dataclass
class _Token:
    id: int
    start: int
    end: int
    kind: Literal["text", "space", "marker"]
    owner: int = NO_UNIT


class Tokeniser:
    def __init__(self, tokenizer: Any, reading: Reading) -> None:
        self.reading = reading
        self._backend = copy.deepcopy(tokenizer.backend_tokenizer)
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = tokenizer.split_special_tokens
        self.spacing = Spacing(self._backend)
        self._markers, self._unknown_id = markers_of(tokenizer), tokenizer.unk_token_id
        self._reads_the_end = tokenizer.truncation_side == "left"

    def encode(self, source: TextInput, info: ClassifierInfo) -> Example:
        whole, read = self._read(source)
        units: list[Span] = []
        unread: list[Span] = []
        for number, text, tokens, kept in zip(SEGMENTS, source.segments, whole, read, strict=False):
            start = kept[0].start if kept[0] is not tokens[0] else 0
            end = kept[-1].end if kept[-1] is not tokens[-1] else len(text)
            markers = [(token.start, token.end) for token in kept if token.kind == "marker"]
            atoms = segment_around(text, markers, source.unit, within=(start, end))
            ranges = self._assign_units(atoms, kept, first_number=len(units)) if atoms else []
            units += [Span(text=text[a:b], start=a, end=b, segment=number) for a, b in ranges]
            rest = [(a, b) for a, b in ((0, start), (end, len(text))) if text[a:b].strip()]
            unread += [Span(text=text[a:b], start=a, end=b, segment=number) for a, b in rest]
        check_unit_count(len(units), source.unit)
        return Example(
            classifier=info,
            source=source,
            units=tuple(units),
            spellings=self._spellings(read, units, source.unit),
            unread=tuple(unread),
            windows=self._windows(source, read),
        )

    def windows(self, source: TextInput) -> tuple[Window, ...]:
        """What the model reads, without units."""
        return self._windows(source, self._read(source)[1])

    def _read(self, source: TextInput) -> tuple[list[list[_Token]], list[list[_Token]]]:
        """Each text's tokens, and those of them that the model reads."""
        whole = [self._tokens(text) for text in source.segments]
        return whole, whole if source.by_windows else self._truncated(whole, self._room(source))

    def _windows(self, source: TextInput, read: list[list[_Token]]) -> tuple[Window, ...]:
        return tuple(_window(self._layout(len(read)), parts) for parts in _split(read, self._room(source)))

    def _room(self, source: TextInput) -> int:
        limit = self.reading.window if source.by_windows else self.reading.limit
        return limit - sum(part is None for part, _, _ in self._layout(len(source.segments)))

    def whole(self, source: TextInput) -> Window:
        """A short text's tokens, without truncation or units."""
        return _window(self._layout(len(source.segments)), [self._tokens(text) for text in source.segments])

    def _layout(self, segments: int) -> list[tuple[int | None, int, int]]:
        """Where the tokenizer puts its special tokens: (segment or None, id, type id) for each place."""
        sample = self._backend.encode(*["a"] * segments, add_special_tokens=self.reading.add_special_tokens)
        places = list(zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True))
        return [p for n, p in enumerate(places) if p[0] is None or n == 0 or places[n - 1][0] != p[0]]

    def _tokens(self, text: str) -> list[_Token]:
        encoding = self._backend.encode(text, add_special_tokens=False)
        tokens = [
            _Token(token_id, start, end, self._kind(token_id, text[start:end].strip()))
            for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
        ]
        if not tokens:
            raise InputError("the classifier's tokenizer finds nothing to read in the text")
        return tokens

    def _kind(self, token_id: int, typed: str) -> Literal["text", "space", "marker"]:
        # A character that the tokenizer lacks has the same id as a typed [UNK].
        if token_id in self._markers and (token_id != self._unknown_id or typed == str(self._markers[token_id])):
            return "marker"
        return "text" if typed else "space"

    def _truncated(self, segments: list[list[_Token]], room: int) -> list[list[_Token]]:
        """What the tokenizer's own truncation keeps: by default, the longer text of a pair gives way first."""
        counts = [room]
        if len(segments) == 2:
            first, second = map(len, segments)
            shorter = min(first, second, room // 2)
            counts = {
                "longest_first": [room - shorter, shorter] if first > second else [shorter, room - shorter],
                "only_first": [room - second, second],
                "only_second": [first, room - first],
            }[self.reading.truncation]
        if min(counts) < 1:
            raise InputError(f"the classifier reads {self.reading.limit} tokens, which leaves no room for a text")
        return [s[-n:] if self._reads_the_end else s[:n] for s, n in zip(segments, counts, strict=True)]

    def _assign_units(self, atoms: list[Range], tokens: list[_Token], first_number: int) -> list[Range]:
        """Give the tokens of the text their owners, and return the units' ranges.

        Tokens that touch the same character, word or sentence share a unit. Markers and white space stay whatever
        is removed, except for the space that opens a word.
        """
        starts, ends = zip(*atoms, strict=True)
        ranges: list[Range] = []
        for token in (token for token in tokens if token.kind == "text"):
            first = min(bisect_right(ends, token.start), len(atoms) - 1)
            last = max(bisect_left(starts, token.end) - 1, first)
            if ranges and starts[first] < ranges[-1][1]:
                ranges[-1] = (ranges[-1][0], max(ranges[-1][1], ends[last]))
            else:
                ranges.append((starts[first], ends[last]))
            token.owner = first_number + len(ranges) - 1
        for token, following in pairwise(tokens):
            if token.kind == "space" and self.spacing.opens_word(token.id, following.id):
                token.owner = following.owner
        return ranges

    def _spellings(self, read: list[list[_Token]], units: list[Span], unit: UnitKind) -> tuple[str, ...]:
        if unit != "token":
            return tuple(span.text for span in units)
        spellings = [""] * len(units)
        for token in (token for tokens in read for token in tokens if token.owner != NO_UNIT):
            spellings[token.owner] += self._backend.id_to_token(token.id)
        return tuple(spellings)


def _split(segments: list[list[_Token]], room: int) -> list[list[list[_Token]]]:
    """Equal windows over the longest text; the other text of a pair stands whole in each."""
    total = sum(map(len, segments))
    if total <= room:
        return [segments]
    long = max(segments, key=len)
    if total - len(long) > room // 2:
        raise InputError(f"to use windows, one text of the pair must fit in {room // 2} tokens")
    count = math.ceil(len(long) / (room - (total - len(long))))
    pieces = [long[len(long) * n // count : len(long) * (n + 1) // count] for n in range(count)]
    return [[piece if tokens is long else tokens for tokens in segments] for piece in pieces]


def _window(layout: list[tuple[int | None, int, int]], parts: list[list[_Token]]) -> Window:
    places = []
    for part, token_id, type_id in layout:
        if part is None:
            places.append((token_id, type_id, NO_UNIT))
        else:
            places += [(token.id, type_id, token.owner) for token in parts[part]]
    ids, type_ids, owners = zip(*places, strict=True)
    return Window(ids=ids, type_ids=type_ids, owners=owners)
