"""A stored run, as users read it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from llm_explainer.core.explanation import Explanation
from llm_explainer.core.records import Record
from llm_explainer.metering import ledger
from llm_explainer.metering.cassette import Exchange
from llm_explainer.runs.export import Per, arrow_table, table, write
from llm_explainer.runs.folder import RunFolder

if TYPE_CHECKING:
    import pandas


class Average(Record):
    """Over one method's documents with one target. The `gap` is under deletion, by which the report ranks too."""

    method: str
    target: str
    documents: int
    aopc: float | None
    floor_aopc: float | None
    gap: float | None
    aopc_under: Literal["masking", "deletion"]  # masking, if the classifier has a mask token


class Failure(Record):
    id: str
    method: str
    error: str


class Spending(Record):
    method: str
    llm: str
    state: str
    requests: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float


@dataclass(frozen=True)
class Run:
    """Holds nothing open, and can be read while the run goes on.

    It shows the documents of the last input, and all that the folder ever spent.
    """

    path: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Run":
        with RunFolder.reading(Path(path)):
            return cls(Path(path))

    def results(self) -> Iterator[tuple[str, Explanation]]:
        """Each document's id, with each of its explanations."""
        with RunFolder.reading(self.path) as folder:
            yield from ((d.id, outcome.explanation) for d, outcome in folder.outcomes() if outcome.explanation)

    def transcript(self, document_id: str, method: str) -> tuple[Exchange, ...]:
        with RunFolder.reading(self.path) as folder:
            return folder.transcript(document_id, method)

    def averages(self) -> list[Average]:
        """By target, and then from the highest gap down."""
        query = """SELECT method, target, count(*), avg(aopc), avg(floor_aopc), avg(gap) FROM results
            INDEXED BY progress WHERE error IS NULL AND document NOT IN absent GROUP BY target, method"""
        with RunFolder.reading(self.path) as folder, folder.database.snapshot():
            rows = folder.database.all(query)
            if folder.has_masking():
                gaps = folder.mean_gaps_under_deletion()
                averages = [Average.of([*row[:-1], gaps.get(row[:2]), "masking"]) for row in rows]
            else:
                averages = [Average.of([*row, "deletion"]) for row in rows]
        return sorted(averages, key=lambda each: (each.target, each.gap is None, -(each.gap or 0)))

    def failures(self) -> list[Failure]:
        query = """SELECT id, method, error FROM results INDEXED BY progress JOIN documents ON document = number
            WHERE error NOT NULL AND number NOT IN absent ORDER BY number"""
        with RunFolder.reading(self.path) as folder:
            return [Failure.of(row) for row in folder.database.all(query)]

    def spending(self) -> list[Spending]:
        query = """SELECT method, llm, state, count(*), total(input_tokens), total(cached_tokens),
            total(output_tokens), total(usd) FROM ledger GROUP BY method, llm, state"""
        return [Spending.of(row) for row in ledger.entries(self.path, query)]

    @property
    def usd(self) -> float:
        return sum(line.usd for line in self.spending())

    def export(self, path: str | os.PathLike[str], per: Per = "document") -> None:
        """To CSV, JSONL or Parquet, by the file's name."""
        with RunFolder.reading(self.path) as folder:
            inside = Path(path).resolve().is_relative_to(self.path.resolve())
            write(Path(path), *table(folder, per), private=inside)

    def to_dataframe(self, per: Per = "document") -> "pandas.DataFrame":
        with RunFolder.reading(self.path) as folder:
            columns, rows = table(folder, per)
            return arrow_table(columns, list(rows)).to_pandas()
