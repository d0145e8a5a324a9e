"""Removing a unit's token ids and no more, for tokenizers whose tokens also carry spaces and line breaks."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llm_explainer.classifiers.neural.network import Row
from llm_explainer.core.classifier import Masks
from llm_explainer.core.example import NO_UNIT, Example, Window

# How byte-level BPE and SentencePiece write a space, and a line break with any white space after it.
_LINE_BREAKS = {"Ġ": re.compile("[Ċč][ĊčĠĉ]*"), "▁": re.compile("[\n\r][\n\r▁\t]*")}
_NOTHING = -1


class Spacing:
    def __init__(self, backend: Any) -> None:
        self._backend = backend
        written = "".join(backend.encode("a a", add_special_tokens=False).tokens)
        self._space = next((sign for sign in _LINE_BREAKS if sign in written), None)

    def opens_word(self, first: int, second: int) -> bool:
        """Whether `first` is the space before `second`, which another word would have in its own first token."""
        return self._backend.id_to_token(first) == self._space and self.spaced(second) != [second]

    def spaced(self, token: int) -> list[int]:
        """The token with a space before it."""
        piece = self._backend.id_to_token(token)
        if self._space is None or piece.startswith(self._space):
            return [token]
        joined, space = self._backend.token_to_id(self._space + piece), self._backend.token_to_id(self._space)
        return [joined] if joined is not None else [token] if space is None else [space, token]

    def line_break_in(self, token: int) -> int:
        """Qwen and Llama 3 have tokens such as ".\\n\\n". The break alone is what stays of one."""
        found = self._space and _LINE_BREAKS[self._space].search(self._backend.id_to_token(token))
        return int(self._backend.model.tokenize(found[0])[0].id) if found else _NOTHING


class Remover:
    """Makes the rows of one window. `removed` has a column for each position."""

    def __init__(self, example: Example, window: Window, spacing: Spacing) -> None:
        self._example, self._owners, self._row = example, window.owners, row_of(window)
        self._breaks = np.array([spacing.line_break_in(token) for token in window.ids])
        # The words that lean on the unit before them, as "bad" does in "good,bad", each with its spaced form.
        self._leaning = {
            place: spaced
            for place, (before, owner) in enumerate(zip(window.owners, window.owners[1:], strict=False), start=1)
            if before != owner and NO_UNIT not in (before, owner) and example.units[owner].text[0].isalnum()
            if (spaced := spacing.spaced(window.ids[place])) != [window.ids[place]]
        }

    def masked(self, removed: Masks, mask_id: int) -> list[Row]:
        rows = np.repeat(self._row[None], len(removed), axis=0)
        rows[:, 0] = np.where(removed, np.where(self._breaks == _NOTHING, mask_id, self._breaks), self._row[0])
        return list(rows)

    def deleted(self, removed: Masks) -> list[Row]:
        return [row[:, row[0] != _NOTHING] for row in map(self._with_gaps, removed)]

    def origins(self, removed: Masks) -> list[NDArray[np.intp]]:
        """The position in the window of each token that `deleted` leaves."""
        return [np.flatnonzero(row[0] != _NOTHING) for row in map(self._with_gaps, removed)]

    def _with_gaps(self, removed: Masks) -> Row:
        row = np.stack([np.where(removed, self._breaks, self._row[0]), self._row[1]])
        for place, spaced in self._leaning.items():
            if removed[place - 1] and not removed[place] and self._would_fuse(row[0], place):
                row[0, place + 1 - len(spaced) : place + 1] = spaced  # a space of its own takes the freed position
        return row

    def _would_fuse(self, ids: Any, place: int) -> bool:
        before = place - 1
        while before >= 0 and ids[before] == _NOTHING:
            before -= 1
        if before < 0 or self._owners[before] == NO_UNIT or self._breaks[before] != _NOTHING:
            return False
        left, right = (self._example.units[self._owners[each]] for each in (before, place))
        if left.segment != right.segment:
            return False
        # Letters alone lay between two pieces of one word, or two words of a script without spaces.
        return not self._example.source.segments[right.segment][left.end : right.start].isalnum()


def row_of(window: Window) -> Row:
    return np.array([window.ids, window.type_ids], dtype=np.int64)
