"""From the user's text to token ids, each owned by a unit with offsets into that text."""

import copy
import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Any

from llm_explainer.classifiers.segmentation import Range, segment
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


@dataclass
class _Token:
    id: int
    start: int
    end: int
    owner: int = NO_UNIT


class Tokeniser:
    def __init__(self, tokenizer: Any, limit: int) -> None:
        """`limit` is the most tokens that the model reads at once, special ones included."""
        self.limit = limit
        self._backend = copy.deepcopy(tokenizer.backend_tokenizer)
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # a literal "[MASK]" stays text
        self._control_ids = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        self._reads_the_end = tokenizer.truncation_side == "left"

    def encode(self, source: TextInput, info: ClassifierInfo) -> Example:
        layout = self._layout(len(source.segments))
        room = self.limit - sum(part is None for part, _, _ in layout)
        whole = [self._tokens(text) for text in source.segments]
        read = whole if source.by_windows else self._truncated(whole, room)
        units: list[Span] = []
        unread: list[Span] = []
        for number, text, tokens, kept in zip(SEGMENTS, source.segments, whole, read, strict=False):
            start = kept[0].start if kept[0] is not tokens[0] else 0
            end = kept[-1].end if kept[-1] is not tokens[-1] else len(text)
            ranges = _assign_units(text[start:end], start, kept, source.unit, first_number=len(units))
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
            windows=tuple(_window(layout, parts) for parts in _split(read, room)),
        )

    def _layout(self, segments: int) -> list[tuple[int | None, int, int]]:
        """Where the tokenizer puts its special tokens: (segment or None, id, type id) for each place."""
        sample = self._backend.encode(*["a"] * segments)
        places = list(zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True))
        return [p for n, p in enumerate(places) if p[0] is None or n == 0 or places[n - 1][0] != p[0]]

    def _tokens(self, text: str) -> list[_Token]:
        encoding = self._backend.encode(text, add_special_tokens=False)
        tokens = []
        for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            if token_id in self._control_ids:
                # SentencePiece finds "</s>" in its vocabulary even when told not to; spell it out.
                spelled = [(at, self._backend.model.tokenize(text[at])) for at in range(start, end)]
                tokens += [_Token(piece.id, at, at + 1) for at, pieces in spelled for piece in pieces]
            else:
                tokens.append(_Token(token_id, start, end))
        if not tokens:
            raise InputError("the classifier's tokenizer finds nothing to read in the text")
        return tokens

    def _truncated(self, segments: list[list[_Token]], room: int) -> list[list[_Token]]:
        """What the tokenizer's own truncation keeps: the longer text of a pair gives way first."""
        counts = [room]
        if len(segments) == 2:
            shorter = min(*map(len, segments), room // 2)
            counts = [shorter, room - shorter]
            if len(segments[0]) > len(segments[1]):
                counts.reverse()
        return [s[-n:] if self._reads_the_end else s[:n] for s, n in zip(segments, counts, strict=True)]

    def _spellings(self, read: list[list[_Token]], units: list[Span], unit: UnitKind) -> tuple[str, ...]:
        if unit != "token":
            return tuple(span.text for span in units)
        spellings = [""] * len(units)
        for tokens in read:
            for token in tokens:
                spellings[token.owner] += self._backend.id_to_token(token.id)
        return tuple(spellings)


def _assign_units(text: str, offset: int, tokens: list[_Token], unit: UnitKind, first_number: int) -> list[Range]:
    """Give each token an owner, and return the units' ranges. `text` is the read part, from `offset`.

    Tokens that touch the same character, word or sentence share a unit; white space joins the next one.
    """
    atoms = [(start + offset, end + offset) for start, end in segment(text, unit)]
    if not atoms:
        raise InputError("the part of the text that the classifier reads is blank")
    starts, ends = zip(*atoms, strict=True)
    ranges: list[Range] = []
    for token in tokens:
        first = min(bisect_right(ends, token.start), len(atoms) - 1)
        last = max(bisect_left(starts, token.end) - 1, first)
        if ranges and starts[first] < ranges[-1][1]:
            ranges[-1] = (ranges[-1][0], max(ranges[-1][1], ends[last]))
        else:
            ranges.append((starts[first], ends[last]))
        token.owner = first_number + len(ranges) - 1
    return ranges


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
