"""Cutting the user's untouched text into characters, words or sentences."""

import regex

from llm_explainer.core.example import UnitKind

Range = tuple[int, int]

_CHARACTER = regex.compile(r"(?=\S)\X")

# Scripts written without spaces have no visible words, so each of their characters stands alone.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"(?:(?=[\p{{L}}\p{{N}}_])(?![{_UNSPACED}])\X)++"
_JOINER = r"[-‐‑'’/&]|[<>]=?|[=≤≥]|(?<=\d)[.,:](?=\d)|(?<=\b\p{L})\.(?=\p{L}\b)"
_WORD = regex.compile(rf"{_LETTERS}(?:(?:{_JOINER})(?:\.(?=\d))?{_LETTERS})*+|(?=\S)\X")

_ABBREVIATION = r"(?i:e\.g|i\.e|vs|cf|al|approx|ca|figs?|eq|vol|dr|mrs?|ms|prof|st|u\.s)"
_CLOSERS = r"""["'”’)\]」』]*+"""
_SENTENCE_END = regex.compile(
    rf"(?<![.!?…])(?!(?<=\b{_ABBREVIATION})\.|(?<=\b\p{{Lu}}|\betc)\.\s++\p{{Ll}})[.!?…]++{_CLOSERS}(?=\s)"
    rf"|[。！？؟।]++{_CLOSERS}|\n[^\S\n]*+\n"
)


def segment(text: str, unit: UnitKind) -> list[Range]:
    """The stretches that a unit of this kind never splits, in order and without the space between."""
    if unit == "sentence":
        return _sentences(text)
    return [match.span() for match in (_WORD if unit == "word" else _CHARACTER).finditer(text)]


def _sentences(text: str) -> list[Range]:
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    ranges = []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        piece = text[start:end]
        if piece.strip():
            ranges.append((end - len(piece.lstrip()), start + len(piece.rstrip())))
    return ranges
