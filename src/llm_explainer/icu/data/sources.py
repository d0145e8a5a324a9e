"""Choosing the reader for a cohort."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llm_explainer.core.errors import InputError
from llm_explainer.icu.data import mimic, physionet, synthetic
from llm_explainer.icu.data.cohort import Cohort
from llm_explainer.icu.data.events import gathering
from llm_explainer.icu.data.long_table import read_long_table
from llm_explainer.icu.data.variables import Variables, load_variables
from llm_explainer.runs.readers.sources import Source, describe

SYNTHETIC = "synthetic"


def read_cohort(
    data: Source,
    outcomes: Source | None = None,
    *,
    variables: Variables | str | os.PathLike[str] | None = None,
    diagnoses: Sequence[str] | None = None,
    encoding: str = "utf-8",
    seed: int = 0,
) -> Cohort:
    """Read MIMIC-III's folder, PhysioNet 2012's files, a long table (a file or a DataFrame), or "synthetic".

    `diagnoses` are the ICD-9 codes of a MIMIC-III cohort, or ["all"]; by default, the paper's strokes.
    """
    name, path = describe(data), Path(data) if isinstance(data, str | os.PathLike) else None
    is_mimic = path is not None and "icustays" in mimic.tables_in(path)
    if diagnoses and not is_mimic:
        raise InputError("--diagnoses chooses a cohort from MIMIC-III's tables, and these are none")
    if outcomes is not None and (is_mimic or name == SYNTHETIC):
        raise InputError(f"{name} has outcomes of its own; leave out --outcomes")
    with gathering(variables if isinstance(variables, dict) else load_variables(variables), name) as events:
        if isinstance(data, str) and data == SYNTHETIC:
            synthetic.make_up(events, seed)
            return replace(events.cohort(name), synthetic=True)
        if path and is_mimic:
            mimic.read_mimic(path, diagnoses or mimic.STROKE, events)
        elif path and physionet.parts_of(path):
            physionet.read_physionet(path, None if outcomes is None else Path(describe(outcomes)), events)
        elif path and path.is_dir():
            table = _named(path, "events")
            if table is None:
                raise InputError(f"{path} holds neither MIMIC-III's tables, PhysioNet 2012's files, nor events.csv")
            read_long_table(table, _named(path, "outcomes") if outcomes is None else outcomes, encoding, events)
        else:
            read_long_table(data, outcomes, encoding, events)
        return events.cohort(name)


def _named(folder: Path, stem: str) -> Path | None:
    files = [file for file in sorted(folder.iterdir()) if file.name.lower().partition(".")[0] == stem]
    if len(files) > 1:
        raise InputError(f"{folder} has both {files[0].name} and {files[1].name}; name the files instead of the folder")
    return files[0] if files else None
