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

Named = Mapping[str, str | None]  # from a role to the column that the user named for it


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


def _key(name: Any) -> str:
    return plain(name).replace(" ", "") or str(name).strip()


def _candidates(named: Named) -> dict[str, Iterable[str]]:
    return {role: usual if (own := named.get(role)) is None else [own] for role, usual in USUAL_NAMES.items()}


def recognised(header: Sequence[Any], named: Named) -> int:
    """How much a row looks like the header: its number of known roles, or 0 if it names no text."""
    keys = {_key(cell) for cell in header if len(str(cell)) < 200} - {""}
    roles = {role for role, names in _candidates(named).items() if not keys.isdisjoint(map(_key, names))}
    return len(roles) if roles & {"text", "title"} else 0


def find_columns(header: Sequence[str], named: Named, source: str) -> dict[str, int]:
    """Each role's column. A role that is named as "" has none."""
    keys, found = [_key(name) for name in header], {}
    shown = ", ".join(repr(name[:40]) for name in header[:30] if name) or "none"
    claimed = {_key(name) for name in named.values() if name}
    for role, names in _candidates(named).items():
        own = named.get(role)
        wanted = [key for key in map(_key, names) if key and key in keys and (own or key not in claimed)]
        if own and not wanted:
            raise InputError(f"{source} has no column {own!r}; it has {shown}")
        if wanted:
            places = [n for n, name in enumerate(header) if name == own]
            places = places or [n for n, key in enumerate(keys) if key == wanted[0]]
            if len(places) > 1:
                raise InputError(f"{source} has {len(places)} columns called {header[places[0]]!r}; rename all but one")
            found[role] = places[0]
    if not found.keys() & {"text", "title"}:
        raise InputError(f"{source} has no text, abstract or title column; name one with --text-column. It has {shown}")
    return found
