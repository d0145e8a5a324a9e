"""Markers are tokens that give a text structure, such as [SEP] or [E1]. The model reads them; no unit holds them."""

import re
from collections.abc import Sequence
from typing import Any

from llm_explainer.classifiers.segmentation import Range, segment
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import SEGMENTS, Example, UnitKind

# Tokenizers are also given words ("covid-19", ":smile:"), and those must get a score like any other.
_ENCLOSED = re.compile(r"[^\w\s:].*\w.*[^\w\s]")


def markers_of(tokenizer: Any) -> dict[int, Any]:
    """The special tokens, and the added ones that are enclosed in brackets or other signs, by their ids."""
    special = set(tokenizer.all_special_ids)
    return {
        number: token
        for number, token in tokenizer.added_tokens_decoder.items()
        if token.special or number in special or _ENCLOSED.fullmatch(token.content)
    }


def segment_around(text: str, markers: Sequence[Range], unit: UnitKind, within: Range) -> list[Range]:
    """Like `segment` for a part of the text, where a marker also ends a word or a sentence."""
    edges = [within[0], *(edge for marker in markers for edge in marker), within[1]]
    return [
        (start + first, start + last)
        for start, end in zip(edges[::2], edges[1::2], strict=True)
        if text[start:end].strip()
        for first, last in segment(text[start:end], unit)
    ]


def check_has_units(example: Example) -> Example:
    for number, name, _ in zip(SEGMENTS, ("text", "pair's second text"), example.source.segments, strict=False):
        if not any(unit.segment == number for unit in example.units):
            raise InputError(f"the classifier reads nothing of the {name} but markers, so there is nothing to explain")
    return example
