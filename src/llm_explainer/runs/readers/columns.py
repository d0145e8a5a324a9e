"""Finding the text, title, id and label among a table's columns."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from llm_explainer.core.errors import InputError

# The first name that a table has is taken.
USUAL_NAMES = {
    "text": (
        *("text", "abstract", "abstract note", "abstract text", "body", "content", "review", "review text"),
        *("sentence", "document", "comment", "message"),
    ),
    "title": ("title", "article title", "primary title", "document title"),
    "id": (
        *("id", "record id", "document id", "doc id", "lens id", "key", "eid", "covidence", "pui"),
        *("pmid", "pubmed id", "doi"),
    ),
    "label": ("label", "labels", "label included", "final included", "included", "include", "decision", "class"),
    "pair": ("pair", "text pair"),
    "group": (),
}

# What exports and data tools write where there is no value.
NO_VALUE = {"NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "[No abstract available]"}

# From a role to the column that the user named for it, to the names that it may have, or to None for USUAL_NAMES.
Named = Mapping[str, str | tuple[str, ...] | None]


@dataclass(frozen=True)
class Table:
    """`rows` yields where each row stands, for messages, and its cells in the order of `header`."""

    header: Sequence[str]
    rows: Iterator[tuple[str, Sequence[Any]]]
    notes: Sequence[str] = ()


def plain(name: Any) -> str:
    """A name without what people vary: case, width, punctuation, and the humps of camel case."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", str(name)))
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def key_of(name: Any) -> str:
    return plain(name).replace(" ", "") or str(name).strip()


def _candidates(named: Named) -> dict[str, Iterable[str]]:
    return {
        role: USUAL_NAMES[role] if own is None else [own] if isinstance(own, str) else own
        for role, own in named.items()
    }


def chosen_names(named: Named) -> dict[str, str]:
    return {role: name for role, name in named.items() if name and isinstance(name, str)}


def _lacks_text(roles: Iterable[str], named: Named) -> bool:
    return "text" in named and {"text", "title"}.isdisjoint(roles)


def recognised(header: Sequence[Any], named: Named) -> int:
    """How much a row looks like the header: its number of known roles, or 0 if it names no text."""
    keys = {key_of(cell) for cell in header if len(str(cell)) < 200} - {""}
    roles = {role for role, names in _candidates(named).items() if not keys.isdisjoint(map(key_of, names))}
    return 0 if _lacks_text(roles, named) else len(roles)


def find_columns(header: Sequence[str], named: Named, source: str) -> dict[str, int]:
    """Each role's column. A role that is named as "" has none."""
    keys, found = [key_of(name) for name in header], {}
    shown = ", ".join(repr(name[:40]) for name in header[:30] if name) or "none"
    claimed = {key_of(name) for name in chosen_names(named).values()}
    for role, names in _candidates(named).items():
        own = chosen_names(named).get(role)
        wanted = [key for key in map(key_of, names) if key and key in keys and (own or key not in claimed)]
        if own and not wanted:
            raise InputError(f"{source} has no column {own!r}; it has {shown}")
        if wanted:
            places = [n for n, name in enumerate(header) if name == own]
            places = places or [n for n, key in enumerate(keys) if key == wanted[0]]
            if len(places) > 1:
                raise InputError(f"{source} has {len(places)} columns called {header[places[0]]!r}; rename all but one")
            found[role] = places[0]
    if _lacks_text(found, named):
        raise InputError(f"{source} has no text, abstract or title column; name one with --text-column. It has {shown}")
    return found
