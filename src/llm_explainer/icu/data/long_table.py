"""The user's own table of stay, time, variable and value, with a table of outcomes."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta
from functools import lru_cache, partial
from itertools import islice
from typing import Any, TypeVar

from llm_explainer.core.errors import InputError
from llm_explainer.icu.data.cells import Numbers
from llm_explainer.icu.data.cohort import HOURS
from llm_explainer.icu.data.events import Events
from llm_explainer.runs.readers.columns import NO_VALUE, find_columns, key_of
from llm_explainer.runs.readers.sources import Source, describe, open_table

Result = TypeVar("Result")

_STAY = ("stay", "stay id", "icustay id", "record id", "id")
_EVENT_COLUMNS = {
    "stay": _STAY,
    "time": ("time", "hours", "hour", "charttime", "timestamp"),
    "variable": ("variable", "parameter", "name"),
    "value": ("value", "valuenum"),
}
_OUTCOME_COLUMNS = {
    "stay": _STAY,
    "patient": ("patient", "patient id", "subject id"),
    "admitted": ("admitted", "intime", "admission time"),
    "hospital": ("hospital", "hospital death", "in hospital death", "hospital expire flag", "died", "death", "outcome"),
    "days-2-7": ("days 2 7",),
    "death hours": ("death hours", "hours to death"),
}
_YES_NO = dict.fromkeys(("1", "yes", "y", "true", "died", "dead"), 1) | dict.fromkeys(
    ("0", "no", "n", "false", "survived", "alive"), 0
)
_ROWS_AT_A_TIME = 100_000


def read_long_table(source: Source, outcomes: Source | None, encoding: str, events: Events) -> None:
    admitted = {} if outcomes is None else _by_its_mark(partial(_read_outcomes, outcomes, encoding), outcomes, events)
    _by_its_mark(partial(_read_events, source, encoding, admitted), source, events)


def _by_its_mark(read: Callable[[Events, Numbers], Result], source: Source, events: Events) -> Result:
    """A table that turns out to have decimal commas is read again, if that changes any number."""
    events.all("BEGIN")
    result = read(events, numbers := Numbers("."))
    try:
        mark = numbers.right_mark()
    except ValueError as error:
        raise InputError(f"{describe(source)}: {error}") from None
    events.all("COMMIT" if mark == numbers.mark else "ROLLBACK")
    return result if mark == numbers.mark else read(events, Numbers(mark))


def _value_reader(events: Events, numbers: Numbers) -> Callable[[str, str], float | None]:
    known = events.known_names()

    @lru_cache(100_000)
    def value(name: str, text: str) -> float | None:
        if (number := numbers.read(text)) is not None or key_of(name) not in known:
            return number
        variable = events.variables[known[key_of(name)]]
        words = {category: n for n, category in enumerate(variable.categories, 1)} | variable.words
        word = (words or (_YES_NO if variable.range == (0, 1) else {})).get(text.casefold())
        return None if word is None else float(word)

    return value


def _read_events(
    source: Source, encoding: str, admitted: dict[str, datetime], events: Events, numbers: Numbers
) -> None:
    value_of = _value_reader(events, numbers)

    def parsed() -> Iterator[tuple[Any, ...]]:
        for place, (stay, when, name, value) in _rows(source, _EVENT_COLUMNS, list(_EVENT_COLUMNS), encoding):
            try:
                if not (stay and name):
                    raise ValueError("a row needs its stay and its variable")
                yield (stay := _id(stay)), numbers.hours(when, admitted.get(stay)), name, value_of(name, value)
            except ValueError as error:
                raise InputError(f"{describe(source)}, {place}: {error}") from None

    rows = parsed()
    while some := list(islice(rows, _ROWS_AT_A_TIME)):
        events.insert("events", list(zip(*some, strict=True)))


def _read_outcomes(source: Source, encoding: str, events: Events, numbers: Numbers) -> dict[str, datetime]:
    """Also takes the columns that name a static variable, such as age. Returns the times of admission."""
    static = {n: (n, *v.aliases) for n, v in events.variables.items() if v.kind in ("static", "comorbidity")}
    value_of, values = _value_reader(events, numbers), []
    admitted: dict[str, datetime] = {}
    stays: dict[str, tuple[Any, ...]] = {}
    for place, (stay, patient, start, hospital, early, death, *others) in _rows(
        source, _OUTCOME_COLUMNS | static, ["stay"], encoding
    ):
        try:
            row = (stay := _id(stay), _id(patient or stay), *_outcomes(hospital, early, death, numbers))
            if not stay or stays.setdefault(stay, row) != row:
                raise ValueError(f"the stay {stay!r} is empty, or was listed before with another outcome")
            admitted |= {stay: numbers.moment(start)} if start else {}
            values += [
                (stay, 0.0, name, value_of(name, cell)) for name, cell in zip(static, others, strict=True) if cell
            ]
        except ValueError as error:
            raise InputError(f"{describe(source)}, {place}: {error}") from None
    for table, rows in (("stays", list(stays.values())), ("events", values)):
        if rows:
            events.insert(table, list(zip(*rows, strict=True)))
    return admitted


def _outcomes(
    hospital: str | None, early: str | None, death: str | None, numbers: Numbers
) -> tuple[int | None, int | None]:
    """`death` is None if the table lacks the column, and empty for a survivor."""
    flags = []
    for cell in (hospital, early):
        if cell and (spelling := _id(cell).casefold()) not in _YES_NO:
            raise ValueError(f"the outcome {cell[:40]!r} is neither 1, 0, yes nor no")
        flags.append(_YES_NO[spelling] if cell else None)
    if death is None:
        return flags[0], flags[1]
    hours = numbers.hours(death, None) if death else math.inf
    assert hours is not None
    if hours < 0:
        raise ValueError("the hours to death are negative; leave them empty for a survivor")
    return (None, None) if hours < HOURS else (flags[0], int(hours <= 168) if early is None else flags[1])


def _rows(
    source: Source, names: Mapping[str, tuple[str, ...]], needed: Sequence[str], encoding: str
) -> Iterator[tuple[str, list[Any]]]:
    """Each row's cells as text, in the order of `names`; None for a column that the table lacks."""
    table = open_table(source, names, encoding, None)
    columns = find_columns(table.header, names, describe(source))
    if lacking := [role for role in needed if role not in columns]:
        raise InputError(
            f"{describe(source)} has no column {lacking[0]!r}; it has {', '.join(map(repr, table.header[:30]))}"
        )
    places, width = [columns.get(role) for role in names], len(table.header)
    for place, cells in table.rows:
        texts = [cell.strip() if type(cell) is str else _text(cell) for cell in cells]
        if any(texts[width:]):
            raise InputError(
                f"{describe(source)}, {place}: more cells than the header; a decimal comma needs quotation marks"
            )
        if any(texts):
            texts += [""] * (width - len(texts))
            # "NA" is also sodium.
            yield (
                place,
                [
                    None if n is None else "" if role != "variable" and texts[n] in NO_VALUE else texts[n]
                    for role, n in zip(names, places, strict=True)
                ],
            )


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        return str(cell / timedelta(hours=1))
    if isinstance(cell, time):
        return cell.isoformat("seconds")
    return "" if cell is None else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


@lru_cache(100_000)
def _id(text: str) -> str:
    """Spreadsheets turn 12 into 12.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", text))
