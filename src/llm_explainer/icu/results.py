"""A study's folder: what it was run on, and a file for each model and fold."""

from pathlib import Path
from typing import Literal

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import InputError
from llm_explainer.core.records import Record, read_json, replacing
from llm_explainer.icu.data.cohort import Outcome
from llm_explainer.icu.fidelity import Fidelity

PLAN_FILE = "study.json"
_MAX_BYTES = 500_000_000


class Plan(Record):
    format: Literal[1] = 1
    cohort: str  # a digest of its values and outcomes
    outcome: Outcome
    folds: int
    seed: int
    fidelity_stays: int
    stays: int
    deaths: int
    synthetic: bool
    notes: tuple[str, ...]


class MeasuredMethod(Record):
    name: str
    seconds: float
    fidelities: tuple[Fidelity, ...]


class Fold(Record):
    """One model's risks for the stays that it did not learn from. Only the first fold has `explainers`."""

    model: str
    number: int
    seconds: float
    died: tuple[int, ...]
    risks: tuple[float, ...]
    explainers: tuple[MeasuredMethod, ...] = ()

    @property
    def arrays(self) -> tuple[Floats, Floats]:
        return np.array(self.died, dtype=float), np.array(self.risks)


class Results(Record):
    plan: Plan
    folds: dict[str, tuple[Fold, ...]]  # of the models that have finished all of them

    def pooled(self, model: str) -> tuple[Floats, Floats]:
        """The outcomes and risks of all its folds together."""
        died, risks = np.hstack([fold.arrays for fold in self.folds[model]])
        return died, risks

    @classmethod
    def read(cls, folder: Path) -> "Results":
        plan = read_plan(folder)
        models: dict[str, list[Fold]] = {}
        for file in sorted(folder.glob("folds/*.json")):
            fold = Fold.checked(read_json(file, _MAX_BYTES), str(file))
            models.setdefault(fold.model, []).append(fold)
        whole = {
            name: tuple(sorted(folds, key=lambda f: f.number))
            for name, folds in models.items()
            if len(folds) == plan.folds
        }
        if not whole:
            raise InputError(f"no model in {folder} has finished its folds; repeat icu study to go on")
        return cls(plan=plan, folds=whole)


def read_plan(folder: Path) -> Plan:
    if not (folder / PLAN_FILE).is_file():
        raise InputError(f"{folder} holds no ICU study")
    return Plan.checked(read_json(folder / PLAN_FILE, _MAX_BYTES), str(folder / PLAN_FILE))


def fold_file(folder: Path, model: str, number: int) -> Path:
    return folder / "folds" / f"{model}.{number}.json"


def store(path: Path, record: Record) -> None:
    with replacing(path) as unfinished:
        unfinished.write_text(record.model_dump_json(), encoding="utf-8")
