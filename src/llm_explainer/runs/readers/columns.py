"""Finding the text, title, id and label among a table's columns."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from llm_explainer.core.errors import InputError

ABSTRACT_NAMES = ("abstract", "abstract note", "abstract text", "ab")
USUAL_NAMES = {
    "text": (
        "text",
        *ABSTRACT_NAMES,
        "body",
        "content",
        "review",
        "review text",
        "sentence",
        "document",
        "comment",
        "message",
    ),
    "title": ("title", "article title", "primary title", "title primary", "document title", "item title", "ti"),
    "id": (
        *("id", "record id", "document id", "doc id", "lens id", "key", "eid", "covidence", "pui"),
        *("pmid", "pubmed id", "doi"),
    ),
    "label": ("label", "labels", "label included", "final included", "included", "include", "decision", "class"),
    "pair": ("pair", "text pair"),
    "group": (),
}
# Web of Science and Ovid name their columns by tags, and there ID holds keywords.
_TAGGED_IDS = ("ut", "ui", "an")

# What exports and data tools write where there is no value.
NO_VALUE = {"NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "[No abstract available]"}

# From a role to the column that the user named for it, to the names that it may have, or to None for USUAL_NAMES.
Named = Mapping[str, str | tuple[str, ...] | None]


@dataclass(frozen=True)
class Table:
    """`rows` yields where each row stands, for messages, and its cells in the order of `header`.

    `notes` say what was left out, and are complete once `rows` has been read.
    """

    header: Sequence[str]
    rows: Iterator[tuple[str, Sequence[Any]]]
    notes: Sequence[str] = ()


def plain(name: Any) -> str:
    """A name without what people vary: case, width, punctuation, and the humps of camel case."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", str(name)))
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def key_of(name: Any) -> str:
    return plain(name).replace(" ", "") or str(name).strip()


@cache
def _keys(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key for key in map(key_of, names) if key)


def chosen_names(named: Named) -> dict[str, str]:
    return {role: name for role, name in named.items() if name and isinstance(name, str)}


def candidates(header: Sequence[Any], named: Named) -> dict[str, list[int]]:
    """For each role that has any, the columns that bear one of its names, in the order of those names."""
    keys = [key_of(cell) if len(str(cell)) < 200 else "" for cell in header]
    chosen, found = chosen_names(named), {}
    for role, own in named.items():
        names = USUAL_NAMES[role] if own is None else (own,) if isinstance(own, str) else own
        if own is None and role == "id" and "ti" in keys:
            names = (*_TAGGED_IDS, *names)
        claimed = () if role in chosen else _keys(tuple(chosen.values()))
        wanted = [key for key in dict.fromkeys(_keys(names)) if key in keys and key not in claimed]
        if places := [n for name in wanted for n, key in enumerate(keys) if key == name]:
            found[role] = [n for n in places if header[n] == own] or places
    return found


def lacks_text(roles: Iterable[str], named: Named) -> bool:
    return "text" in named and {"text", "title"}.isdisjoint(roles)


def find_columns(header: Sequence[str], named: Named, source: str) -> dict[str, int]:
    """Each role's first candidate. A role that is named as "" has none."""
    found = candidates(header, named)
    shown = ", ".join(repr(name[:40]) for name in header[:30] if name) or "none"
    for role, own in chosen_names(named).items():
        if role not in found:
            raise InputError(f"{source} has no column {own!r}; it has {shown}")
    for first, *others in found.values():
        if twins := sum(key_of(header[n]) == key_of(header[first]) for n in others):
            raise InputError(f"{source} has {twins + 1} columns called {header[first]!r}; rename all but one")
    if lacks_text(found, named):
        raise InputError(
            f"{source} has no text, abstract or title column; name one with --text-column. It has {shown}. "
            "If those are no names, begin the table with a header, or export references as RIS"
        )
    return {role: places[0] for role, places in found.items()}
