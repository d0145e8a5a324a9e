"""Cutting the user's untouched text into characters, words or sentences, where ICU finds their boundaries."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import regex
from icu4py.breakers import SentenceBreaker, WordBreaker

from llm_explainer.core.example import UnitKind

UNITS_VERSION = 2  # raise it whenever the same text could be cut, edited or read differently

Range = tuple[int, int]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # scripts written without spaces
UNSPACED_RUN = regex.compile(rf"(?:(?=[\p{{L}}\p{{M}}])[{_UNSPACED}])++")
_WORDS_PER_SPACED_RUN = 1.5  # with fewer, the user has put spaces between the words of such a script
_CHARACTER = regex.compile(r"(?=\S)\X")

# ICU cuts "double-blind" and "p<0.05" apart, and leaves "end.Next" whole. A reader does the opposite.
SPACED_LETTER = rf"(?:(?![{_UNSPACED}])[\p{{L}}\p{{M}}\p{{N}}_])"
_JOINER = regex.compile(rf"(?<={SPACED_LETTER})(?:[-‐‑/&=≤≥]|[<>]=?|(?<=\d):(?=\d))(?:\.(?=\d))?(?={SPACED_LETTER})")
_STOP_WITHOUT_SPACE = regex.compile(r"(?<=\p{L}\p{L})[.:](?=\p{L})|(?<=\p{L})[.:](?=\p{L}\p{L})")

_ABBREVIATION = r"(?i:e\.g|i\.e|vs|cf|al|approx|ca|figs?|eq|vol|dr|mrs?|ms|prof|st|u\.s)"
_ABBREVIATION_STOP = regex.compile(rf"(?<=\b{_ABBREVIATION})\.|(?<=\b\p{{Lu}}|\betc)\.(?=\s++\p{{Ll}})")
_FULL_STOP = regex.compile(r"""[.…](?=["'”’)\]]*+\s)""")
_WRAPPED_LINE = regex.compile(r"(?<=\S[^\S\r\n]*+)\r?\n(?=[^\S\r\n]*+\p{Ll})")


def segment(text: str, unit: UnitKind) -> list[Range]:
    """The stretches that a unit of this kind never splits, in order and without the space between."""
    if unit == "token":
        return [match.span() for match in _CHARACTER.finditer(text)]
    ranges = []
    for start, end in pairwise(sorted(_word_boundaries(text) if unit == "word" else _sentence_boundaries(text))):
        if (piece := text[start:end]).strip():
            ranges.append((end - len(piece.lstrip()), start + len(piece.rstrip())))
    return ranges


def _boundaries(pieces: Iterable[str]) -> set[int]:
    """In code points. ICU's own offsets count UTF-16 units."""
    return set(accumulate(map(len, pieces), initial=0))


def _word_boundaries(text: str) -> set[int]:
    boundaries = _boundaries(WordBreaker(text, "root"))
    for stop in _STOP_WITHOUT_SPACE.finditer(text):
        boundaries.update(stop.span())
    for joiner in _JOINER.finditer(text):
        boundaries.difference_update(range(joiner.start(), joiner.end() + 1))
    runs = [run.span() for run in UNSPACED_RUN.finditer(text)]
    inside_runs = boundaries.intersection(place for start, end in runs for place in range(start + 1, end))
    has_spaces = any(text[end:start].isspace() for (_, end), (start, _) in pairwise(runs))
    is_spaced_by_user = has_spaces and len(runs) + len(inside_runs) <= _WORDS_PER_SPACED_RUN * len(runs)
    return boundaries - inside_runs if is_spaced_by_user else boundaries


def _sentence_boundaries(text: str) -> set[int]:
    """ICU ends a sentence at each line's end, and at a full stop only before a capital. So it is shown a copy, of the
    same length, in which wrapped lines are joined and each full stop is unmistakable."""
    copy = _FULL_STOP.sub("!", _ABBREVIATION_STOP.sub("_", text))
    return _boundaries(SentenceBreaker(_WRAPPED_LINE.sub(lambda match: " " * len(match[0]), copy), "root"))
