"""A text with its tokens, words and places, each worked out when it is first needed."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal

import regex

from llm_explainer.classifiers.segmentation import UNSPACED_RUN, Range, segment

NUMBER = "<number>"  # in a rule's phrase, it stands for any number
BETWEEN_TEXTS = "\u2029" * 3  # joins the two texts of a pair; it is white space, which edits leave alone
LengthUnit = Literal["words", "characters", "sentences"]
PLACE = re.compile(
    r"start|end|(?:first|second) text|(first|last) (?:([1-9]\d{0,5}) ?)?"
    r"(?:(word|sentence|line|character)s?|(?<=\d)(?<!\d{3})%)"
)

# Finer than the units of an explanation: "mg" is a word of "10mg/kg", and "chef" of "chef's".
_TOKEN = regex.compile(
    r"\p{L}[\p{L}\p{M}]*+(?:['’][tT]\b)?|\d++(?:[.,]\d++)*+|(?<=\p{L})['’](?i:s|re|ve|ll|d|m)\b|(?=\S)\X"
)
_WORD, _LINE = re.compile(r"\S+"), re.compile(r"\S[^\r\n\u2029]*")
_LAYOUT = re.compile(r"[\r\n\u2029]")


class Passage(str):
    """One text, or the two of a pair around BETWEEN_TEXTS."""

    @classmethod
    def of(cls, text: str, pair: str | None = None) -> "Passage":
        return cls(text if pair is None else text + BETWEEN_TEXTS + pair)

    @property
    def segments(self) -> list[str]:
        return self.split(BETWEEN_TEXTS, 1)

    @property
    def is_readable(self) -> bool:
        return all(text.strip() for text in self.segments)

    @cached_property
    def spans(self) -> list[Range]:
        """Of its tokens."""
        spans = [match.span() for match in _TOKEN.finditer(self)]
        if self._is_unspaced:
            return [(start + a, start + b) for start, end in spans for a, b in segment(self[start:end], "word")]
        return spans

    @cached_property
    def tokens(self) -> list[str]:
        """Without case, and however an accent or an apostrophe was typed."""
        if self.isascii():
            return list(map(sys.intern, _TOKEN.findall(self.lower())))
        typed = [self[start:end] for start, end in self.spans] if self._is_unspaced else _TOKEN.findall(self)
        return [sys.intern(unicodedata.normalize("NFC", token).casefold().replace("’", "'")) for token in typed]

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        tokens = frozenset(self.tokens)
        return tokens | {NUMBER} if any(map(is_number, tokens)) else tokens

    @cached_property
    def words(self) -> list[Range]:
        """What stands between spaces, or the tokens of a script that has none."""
        return self.spans if self._is_unspaced else [match.span() for match in _WORD.finditer(self)]

    @cached_property
    def sentences(self) -> list[Range]:
        return segment(str(self), "sentence")

    @cached_property
    def _is_unspaced(self) -> bool:
        return not self.isascii() and bool(UNSPACED_RUN.search(self))

    def length(self, unit: LengthUnit) -> int:
        if unit == "characters":
            return sum(map(len, self.segments))
        if unit == "words" and not self._is_unspaced:
            return len(self.split())
        return len(self.words if unit == "words" else self.sentences)

    def zone(self, place: str | None) -> Range:
        """The characters that a place, such as "first 10 words", covers."""
        if place is None or not self.strip():
            return 0, len(self)
        if place in ("start", "end"):
            return self.spans[0 if place == "start" else -1]
        if place.endswith(" text"):
            first = len(self.segments[0])
            return (0, first) if place == "first text" else (first, len(self))
        parts = PLACE.fullmatch(place)
        assert parts, "a cue checks its place"
        pieces, count = self._pieces(parts[3]), int(parts[2] or 1)
        count = min(len(pieces), count if parts[3] else max(1, len(pieces) * count // 100))
        return (0, pieces[count - 1][1]) if parts[1] == "first" else (pieces[-count][0], len(self))

    def _pieces(self, unit: str | None) -> list[Range]:
        if unit == "character":
            return [(n, n + 1) for n in range(len(self))]
        if unit == "line":
            return [match.span() for match in _LINE.finditer(self)]
        return self.sentences if unit == "sentence" else self.words

    def replaced(self, spans: Iterable[Range], by: Callable[[str], str]) -> "Passage":
        """The spans are in order, and do not overlap."""
        parts, position = [], 0
        for start, end in spans:
            parts += [self[position:start], by(self[start:end])]
            position = end
        return Passage("".join(parts) + self[position:])

    def without(self, spans: Iterable[Range]) -> "Passage":
        """As a person would delete them: no neighbours fuse, no space doubles, and line breaks stay."""
        kept, position = "", 0
        for start, end in spans:
            kept, position, following = kept + self[position:start], end, self[end : end + 1]
            if layout := _LAYOUT.findall(self[start:end]):
                kept += "".join(layout)
            elif following == " " and not kept[-1:].strip():
                position += 1
            elif kept.endswith(" ") and not following.isalnum():
                kept = kept[:-1]
            elif kept[-1:].isalnum() and following.isalnum() and not self._is_unspaced:
                kept += " "
        return Passage(kept + self[position:])

    def gaps(self) -> list[int]:
        """Where something can be put in: before each word, and at the end."""
        return [*(start for start, _ in self.words), len(self.rstrip())]

    def inserted(self, gap: int, words: str) -> "Passage":
        before, after = self[:gap], self[gap:]
        if words in (".", ",", ";", ":", "!", "?", ")", "%", "'s") and before.endswith(" "):
            return Passage(f"{before[:-1]}{words} {after}")
        apart = before[-1:].strip() and (words[:1].isalnum() or len(words) > 3)
        return Passage(f"{before}{' ' if apart else ''}{words}{' ' if after[:1].strip() else ''}{after}")

    def resized(self, words: int, start: int = 0) -> "Passage":
        """So many words from the word `start` on, which come round again if need be, so nothing new is said.

        Of a pair, only the longer text changes.
        """
        texts = self.segments
        place = texts.index(longest := max(texts, key=len))
        own = Passage(longest.rstrip() + " ")
        starts = [begin for begin, _ in own.words]
        pieces = [own[begin:end] for begin, end in zip(starts, [*starts[1:], len(own)], strict=True)]
        wanted = max(1, words - (len(self.words) - len(pieces)))
        texts[place] = "".join(pieces[(start + n) % len(pieces)] for n in range(wanted)).rstrip()
        return Passage(BETWEEN_TEXTS.join(texts))


def is_number(token: str) -> bool:
    return token[0].isdecimal()


def tokens_of(phrase: str) -> tuple[str, ...]:
    """Of a rule's word or phrase, in which NUMBER is one token."""
    return tuple(token for part in phrase.split(NUMBER) for token in (NUMBER, *Passage(part).tokens))[1:]
