"""A run as a table, written a part at a time."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from llm_explainer.core.errors import InputError, StorageError
from llm_explainer.core.explanation import Metrics, Signs
from llm_explainer.core.records import replacing
from llm_explainer.explainers.edits.measures import EditMeasures, measure_edits
from llm_explainer.metering import ledger
from llm_explainer.runs.folder import MethodOutcome, RunFolder
from llm_explainer.runs.intake import Document

Per = Literal["unit", "document", "request"]
Columns = dict[str, type]

_ROWS_AT_A_TIME = 20_000
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_RESULT: Columns = {"target": str, "probability": float, "predicted": str, "classifier_calls": int, "usd": float}
_SCORED = [(prefix, removal) for prefix in ("", "floor_") for removal in ("masking", "deletion")]
_COLUMNS: dict[Per, Columns] = {
    "unit": {"id": str, "method": str, "target": str, "position": int, "segment": int}
    | {"start": int, "end": int, "text": str, "score": float},
    "document": {"id": str, "method": str, "label": str, "group": str, "title_only": bool, "error": str}
    | {"seconds": float, **_RESULT, "units": int, "unread_characters": int, "corrections": int, "steps": str}
    | dict.fromkeys(Signs.model_fields, int)
    | {
        f"{prefix}{removal}_{name}": int if name == "flip" else float
        for prefix, removal in _SCORED
        for name in Metrics.model_fields
    }
    | {"threshold": float, "versions": str, "prediction": float}
    | dict.fromkeys(EditMeasures._fields, float)
    | {"flipped_text": str, "flipped_pair": str, "surprises": int},
    "request": ledger.COLUMNS,
}


def table(folder: RunFolder, per: Per) -> tuple[Columns, Iterator[Sequence[Any]]]:
    if per not in _COLUMNS:
        raise InputError(f"rows are per {', '.join(_COLUMNS)}, not per {per!r}")
    if per == "request":
        return _COLUMNS[per], ledger.entries(folder.path)
    rows = _unit_rows if per == "unit" else _document_rows
    return _COLUMNS[per], (row for document, outcome in folder.outcomes() for row in rows(document, outcome))


def _unit_rows(document: Document, outcome: MethodOutcome) -> Iterator[Sequence[Any]]:
    if result := outcome.explanation:
        for position, u in enumerate(result.units):
            yield document.id, outcome.method, result.target, position, u.segment, u.start, u.end, u.text, u.score


def _document_rows(document: Document, outcome: MethodOutcome) -> Iterator[Sequence[Any]]:
    row = document._asdict() | {"title_only": bool(document.title_only)} | vars(outcome)
    if result := outcome.explanation:
        row |= {name: getattr(result, name) for name in _RESULT} | dict(result.signs)
        row |= {} if result.signed else {"positive": None, "negative": None}
        row |= {"units": len(result.units), "unread_characters": sum(len(span.text) for span in result.unread)}
        row["corrections"] = result.conversation and result.conversation.corrections
        versions = result.versions | ({"scorer": result.faithfulness.version} if result.faithfulness else {})
        row |= {"threshold": result.threshold, "versions": ", ".join(f"{name} {n}" for name, n in versions.items())}
        if result.findings and (edits := result.findings.edits) and (measures := measure_edits(result)):
            row |= measures._asdict() | {"surprises": len(edits.surprises)}
            row |= {"flipped_text": edits.flip.text, "flipped_pair": edits.flip.pair} if edits.flip else {}
        if scores := result.faithfulness:
            row |= {"steps": scores.steps, "prediction": scores.prediction}
            for prefix, removal in _SCORED:
                metrics = getattr(scores.random_floor if prefix else scores, removal) or ()
                row |= {f"{prefix}{removal}_{name}": value for name, value in metrics}
    yield [row.get(name) for name in _COLUMNS["document"]]


def write(path: Path, columns: Columns, rows: Iterator[Sequence[Any]], *, private: bool) -> None:
    """The file appears whole or not at all."""
    writers: dict[str, Callable[..., None]] = {
        ".csv": write_csv,
        ".jsonl": _write_json_lines,
        ".parquet": _write_parquet,
    }
    if path.suffix.lower() not in writers:
        raise InputError(f"cannot export to {path}; its name must end in {', '.join(writers)}")
    with replacing(path, private=private) as unfinished:
        writers[path.suffix.lower()](unfinished, columns, rows)


def write_csv(path: Path, columns: Iterable[str], rows: Iterable[Sequence[Any]], encoding: str = "utf-8-sig") -> None:
    with path.open("w", encoding=encoding, newline="") as file:  # the default's mark tells Excel that it is UTF-8
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _write_json_lines(path: Path, columns: Columns, rows: Iterator[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)


def _write_parquet(path: Path, columns: Columns, rows: Iterator[Sequence[Any]]) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(path, arrow_table(columns, []).schema) as writer:
        while part := list(islice(rows, _ROWS_AT_A_TIME)):
            writer.write_table(arrow_table(columns, part))


def arrow_table(columns: Columns, rows: Sequence[Sequence[Any]]) -> Any:
    import pyarrow

    types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    try:
        arrays = [pyarrow.array([row[n] for row in rows], types[kind]) for n, kind in enumerate(columns.values())]
    except OverflowError:
        raise StorageError("the run holds a damaged record, with a number too large for a table") from None
    return pyarrow.table(arrays, names=list(columns))
