"""From events to a cohort, in DuckDB, whose memory stays bounded however many events there are.

A reader fills two tables. `stays` has each stay's patient and outcomes, and `events` has its values, each at a
number of hours after admission and under the name that the source gives its variable.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from llm_explainer.core.errors import InputError, first_line
from llm_explainer.icu.data.cohort import HOURS, Attribute, Cohort
from llm_explainer.icu.data.variables import Variable, Variables
from llm_explainer.runs.readers.columns import key_of

STATISTICS = {
    "minimum": "min(value)",
    "maximum": "max(value)",
    "median": "median(value)",
    "mean": "avg(value)",
    "last": "arg_max(value, (hours, value))",
    "count": "count(*)",
    "total": "sum(value)",
    "first": "arg_min(value, (hours, value))",
}
_AGGREGATED = ("minimum", "maximum", "median", "mean", "last", "count")
_MEMORY, _SHOWN = "1GB", 8


class Events:
    def __init__(self, database: Any, scratch: Path, variables: Variables) -> None:
        self.database, self.scratch, self.variables = database, scratch, variables
        self.notes: list[str] = []
        database.execute("CREATE TABLE stays (stay TEXT, patient TEXT, hospital DOUBLE, days_2_7 DOUBLE)")
        database.execute("CREATE TABLE events (stay TEXT, hours DOUBLE, name TEXT, value DOUBLE)")

    def all(self, query: str, *values: Any) -> list[Any]:
        return list(self.database.execute(query, values).fetchall())

    def insert(self, table: str, columns: Sequence[Sequence[Any]]) -> None:
        import pyarrow

        self.database.from_arrow(pyarrow.table({str(n): column for n, column in enumerate(columns)})).insert_into(table)

    def note(self, what: str, query: str) -> None:
        """`query` gives counts, each with a name or NULL."""
        if counts := [(count, name) for count, name in self.all(f"{query} ORDER BY 1 DESC, 2") if count]:
            named = ", ".join(f"{name[:40]} ({count:,})" for count, name in counts[:_SHOWN] if name is not None)
            more = f" and {len(counts) - _SHOWN} more" if len(counts) > _SHOWN else ""
            self.notes.append(f"{sum(count for count, _ in counts):,} {what}" + (f": {named}{more}" if named else ""))

    def known_names(self) -> dict[str, str]:
        spelled = [(alias, name) for name, variable in self.variables.items() for alias in variable.aliases]
        return {key_of(alias): name for alias, name in [*spelled, *zip(self.variables, self.variables, strict=True)]}

    def cohort(self, source: str) -> Cohort:
        self._clean()
        self.all("INSERT INTO stays SELECT DISTINCT stay, stay, NULL, NULL FROM events ANTI JOIN stays USING (stay)")
        self.note(
            "stays dropped for having no usable value", "SELECT count(*), NULL FROM stays ANTI JOIN usable USING (stay)"
        )
        self.all(
            """CREATE TABLE kept AS SELECT *, row_number() OVER (ORDER BY length(stay), stay) - 1 AS place
            FROM stays SEMI JOIN usable USING (stay)"""
        )
        rows = self.all("SELECT stay, patient, hospital, days_2_7 FROM kept ORDER BY place")
        if not rows:
            raise InputError(
                f"{source} has no stay with a usable value. {' '.join(f'{n}.' for n in self.notes)}".strip()
            )
        stays, patients, hospital, early = zip(*rows, strict=True)
        attributes = tuple(a for name, variable in self.variables.items() for a in _attributes(name, variable))
        outcomes: Any = {"hospital": np.array(hospital, dtype=float), "days-2-7": np.array(early, dtype=float)}
        values = self._values(attributes, len(stays))
        return Cohort(
            np.array(stays), np.array(patients), attributes, values, outcomes, self.variables, tuple(self.notes)
        )

    def _clean(self) -> None:
        known, rules = self.known_names(), []
        for (spelling,) in self.all("SELECT DISTINCT name FROM events"):
            if name := known.get(key_of(spelling)):
                variable = self.variables[name]
                other = variable.other_unit
                conversion = (*other.range, other.offset, other.factor) if other else (1, 0, 0, 1)
                rules.append([spelling, name, variable.kind in ("static", "comorbidity"), *variable.range, *conversion])
        numbers = ", ".join(
            f"{column} DOUBLE" for column in ("low", "high", "other_low", "other_high", "shift", "factor")
        )
        self.all(f"CREATE TABLE rules (name TEXT, variable TEXT, timeless BOOL, {numbers})")
        if rules:
            self.insert("rules", list(zip(*rules, strict=True)))
        self.all(
            f"""CREATE VIEW judged AS SELECT stay, variable, low, high,
                CASE WHEN timeless THEN greatest(coalesce(hours, 0), 0) ELSE hours END AS hours,
                CASE WHEN value BETWEEN other_low AND other_high THEN (value + shift) * factor ELSE value END AS value
            FROM events JOIN rules USING (name);
            CREATE VIEW timely AS FROM judged WHERE hours >= 0 AND hours < {HOURS};
            CREATE TABLE usable AS SELECT stay, variable, hours, value FROM timely WHERE value BETWEEN low AND high"""
        )
        self.note(
            "values of unknown variables",
            "SELECT count(*), name FROM events ANTI JOIN rules USING (name) GROUP BY name",
        )
        self.note("values with no time", "SELECT count(*), variable FROM judged WHERE hours IS NULL GROUP BY variable")
        outside = f"SELECT count(*), NULL FROM judged WHERE hours < 0 OR hours >= {HOURS}"
        self.note("values from outside the first 24 hours", outside)
        self.note(
            "values that are missing or no number",
            "SELECT count(*), variable FROM timely WHERE value IS NULL GROUP BY variable",
        )
        impossible = "SELECT count(*), variable FROM timely WHERE value NOT BETWEEN low AND high GROUP BY variable"
        self.note("impossible values", impossible)

    def _values(self, attributes: tuple[Attribute, ...], stays: int) -> Any:
        values = np.full((stays, len(attributes)), np.nan)
        figures = ", ".join(f'{expression} AS "{name}"' for name, expression in STATISTICS.items())
        source = "FROM usable JOIN kept USING (stay) WHERE variable = ? GROUP BY ALL"
        for name, variable in self.variables.items():
            own = {a.part: place for place, a in enumerate(attributes) if a.variable == name}
            found = self.database.execute(f"SELECT place, {figures} {source}", [name]).fetchnumpy()
            for part, column in own.items():
                if part == "count":
                    values[:, column] = 0
                if part in variable.categories:
                    values[found["place"], column] = found["first"] == variable.categories.index(part) + 1
                elif part in ("", *STATISTICS):
                    values[found["place"], column] = found[part or "first"]
            if variable.kind == "vital":
                query = f"SELECT place, floor(hours)::INT AS hour, avg(value) AS mean {source}"
                hourly = self.database.execute(query, [name]).fetchnumpy()
                values[hourly["place"], own["hour 1"] + hourly["hour"]] = hourly["mean"]
        return values.round(6)  # threads add in any order


def _attributes(name: str, variable: Variable) -> list[Attribute]:
    parts = {
        "vital": [*(f"hour {hour + 1}" for hour in range(HOURS)), "count"],
        "measured": [*_AGGREGATED, *(["total"] if variable.adds_up else [])],
    }
    return [Attribute(name, part) for part in parts.get(variable.kind, variable.categories or [""])]


@contextmanager
def gathering(variables: Variables, source: str) -> Iterator[Events]:
    import duckdb

    # Patient data that does not fit in memory goes to a private folder, which is then deleted.
    with tempfile.TemporaryDirectory() as scratch:
        settings: Any = {"memory_limit": _MEMORY, "temp_directory": scratch, "preserve_insertion_order": False}
        try:
            with closing(duckdb.connect(config=settings | {"autoinstall_known_extensions": False})) as database:
                database.execute("SET enable_progress_bar = false")
                yield Events(database, Path(scratch), variables)
        except duckdb.Error as error:
            raise InputError(f"cannot read {source}: {first_line(error)}") from None
