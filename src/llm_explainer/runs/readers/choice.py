"""Checking the columns that their names suggest against what they hold. In doubt, the user is asked."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from llm_explainer.core.errors import InputError
from llm_explainer.runs.readers.columns import ABSTRACT_NAMES, NO_VALUE, Named, candidates, find_columns, key_of, plain

SAMPLE_ROWS = 200
_ABSTRACTS = {key_of(name) for name in ABSTRACT_NAMES}
_LIKE_TEXT = re.compile(r"abstract|summary|description|\btext\b")
_LIKE_TITLE = re.compile(r"\b(title|titel|titre|titulo|título|t1)\b")
_OF_A_JOURNAL = re.compile(r"journal|source|publication|book|series|conference|secondary|short")


class ColumnChoice:
    """`columns` has each role's column. `rivals` has other columns that could as well be the text, title or label."""

    def __init__(self, header: Sequence[str], sample: Sequence[Sequence[Any]], named: Named, source: str) -> None:
        self._header, self._source = header, source
        self._values = [_filled(sample, n) for n in range(len(header))]
        self.columns = find_columns(header, named, source)
        found = candidates(header, named)
        if named["text"] is None and "text" in found:
            found["text"] = self._plausible_texts(found["text"])
            self.columns["text"] = found["text"][0]
        self.rivals = [(role, n) for role, places in found.items() if role != "id" for n in places[1:]]
        unused = [n for n, values in enumerate(self._values) if values and n not in self.columns.values()]
        if named["text"] is None:
            self._check_text(unused)
        if named["title"] is None:
            self._check_title(unused)

    def doubt(self, role: str, rival: int, place: str) -> InputError:
        """For a row in which a rival says something else than the chosen column."""
        names = f"{self._header[self.columns[role]]!r} and {self._header[rival]!r}"
        return InputError(
            f"{self._source}: both {names} could be the {role}, and they differ in {place}; choose with --{role}-column"
        )

    def _is_abstract(self, column: int) -> bool:
        return key_of(self._header[column]) in _ABSTRACTS

    def _is_surely_text(self, column: int) -> bool:
        return self._is_abstract(column) or key_of(self._header[column]) == "text"

    def _plausible_texts(self, places: list[int]) -> list[int]:
        first, *others = places
        wordy = [n for n in places if not _are_codes(self._values[n])]
        if not any(self._values[n] for n in wordy):
            return places
        if first in wordy and self._is_surely_text(first):  # beside these, a comment is a remark on the text
            return [first, *(n for n in others if n in wordy and key_of(self._header[n]) != "comment")]
        return wordy

    def _check_text(self, unused: list[int]) -> None:
        text = self.columns.get("text")
        if text is None:
            problem, instead = "has titles, but no column with a usual name for the text", '"" for titles alone'
            suspects = [
                n for n in unused if _LIKE_TEXT.search(plain(self._header[n])) or _are_sentences(self._values[n])
            ]
        elif _are_codes(self._values[text]):
            problem = f"has values such as {self._values[text][0]!r} in the column {self._header[text]!r}"
            instead = repr(self._header[text])
            suspects = [*unused, self.columns.get("title", text)]
            if self._is_surely_text(text):
                suspects = [n for n in unused if _are_sentences(self._values[n])]
        else:
            return
        if suspects := [n for n in suspects if self._values[n] and not _are_codes(self._values[n])]:
            likeliest = max(suspects, key=lambda n: fmean(map(len, self._values[n])))
            raise InputError(
                f"{self._source} {problem}; give --text-column {self._header[likeliest][:80]!r}, or {instead}"
            )

    def _check_title(self, unused: list[int]) -> None:
        if "title" in self.columns or not self._is_abstract(self.columns["text"]):
            return
        for n in unused:
            if _LIKE_TITLE.search(name := plain(self._header[n])) and not _OF_A_JOURNAL.search(name):
                raise InputError(
                    f"{self._source} has abstracts, but no column with a usual name for the title; "
                    f'give --title-column {self._header[n][:80]!r}, or "" for none'
                )


def _filled(rows: Sequence[Sequence[Any]], column: int) -> list[str]:
    cells = (str(row[column]).strip() for row in rows if column < len(row) and row[column] is not None)
    return [cell for cell in cells if cell and cell not in NO_VALUE]


def _are_codes(values: Sequence[str]) -> bool:
    """Numbers, single words, or a few short phrases that recur."""
    if not values or any(len(value) > 40 or value.count(" ") > 2 for value in values):
        return False
    return all(value.isascii() and " " not in value for value in values) or 2 * len(set(values)) <= len(values)


def _are_sentences(values: Sequence[str]) -> bool:
    """Lists of authors, addresses and keywords are long too, but are capitalised or lack the full stop."""
    words = [word for value in values for word in value.split()]
    return (
        len(words) >= 8 * len(values)
        and fmean(word.islower() for word in words) > 0.6
        and fmean("." in value for value in values) > 0.5
    )
