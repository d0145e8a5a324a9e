"""Cross-validating the models on the same folds, and measuring the fidelity of their explanations."""

import hashlib
import os
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit

from llm_explainer.core.errors import InputError
from llm_explainer.core.progress import Progress, silent
from llm_explainer.icu.data.cohort import Cohort, Outcome
from llm_explainer.icu.explainers import importances
from llm_explainer.icu.fidelity import Trial
from llm_explainer.icu.models.baselines import BASELINES, BaselineModel
from llm_explainer.icu.models.preparation import Preparation
from llm_explainer.icu.models.presets import PRESETS
from llm_explainer.icu.models.risk import RiskModel, lesson_of, train
from llm_explainer.icu.results import PLAN_FILE, Fold, MeasuredMethod, Plan, Results, fold_file, read_plan, store

DEFAULT_MODELS = ("attention", *BASELINES)


def study(
    cohort: Cohort,
    out: str | os.PathLike[str],
    outcome: Outcome = "hospital",
    models: Sequence[str] = DEFAULT_MODELS,
    *,
    folds: int = 10,
    fidelity_stays: int = 200,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> Results:
    """Run the study into the folder `out`. The same call resumes, and more models can be added to it."""
    if unknown := [name for name in models if name not in (*PRESETS, *BASELINES)]:
        raise InputError(f"unknown model {unknown[0]!r}; give some of {', '.join([*PRESETS, *BASELINES])}")
    if folds < 2 or fidelity_stays < 0 or fidelity_stays == 1:
        raise InputError("a study needs at least two folds, and for fidelity either none or at least two stays")
    cohort, folder = cohort.labelled(outcome), Path(out)
    fold_of, died = cohort.folds(outcome, folds, seed), cohort.outcomes[outcome]
    plan = Plan(
        cohort=hashlib.sha256(b"".join(a.tobytes() for a in (cohort.values, died, fold_of))).hexdigest()[:16],
        **{"outcome": outcome, "folds": folds, "seed": seed, "fidelity_stays": fidelity_stays},
        **{"stays": len(cohort), "deaths": int(died.sum()), "synthetic": cohort.synthetic, "notes": cohort.notes},
    )
    if (folder / PLAN_FILE).exists() and read_plan(folder) != plan:
        raise InputError(f"{folder} holds a study of other data or with other options; use another --out")
    store(folder / PLAN_FILE, plan)
    for number in range(folds):
        split = _Split(cohort.take(fold_of != number), cohort.take(fold_of == number), plan, device)
        for name in models:
            if not (file := fold_file(folder, name, number)).exists():
                stage = f"fold {number + 1} of {folds}, {name}"
                store(file, split.run(name, number, lambda message, stage=stage: progress(f"{stage}: {message}")))  # type: ignore[misc]
    return Results.read(folder)


class _Split:
    def __init__(self, training: Cohort, testing: Cohort, plan: Plan, device: str | None) -> None:
        self._training, self._testing, self._plan, self._device = training, testing, plan, device
        self._prepared = cache(lambda preset: Preparation.fitted(training, PRESETS[preset], plan.seed))

    def run(self, name: str, number: int, progress: Progress) -> Fold:
        plan, start = self._plan, time.perf_counter()
        progress("starting")
        preparation = self._prepared("paper" if name.startswith("paper") else "attention")
        model: RiskModel | BaselineModel
        if name in PRESETS:
            model = train(
                self._training,
                plan.outcome,
                name,
                seed=plan.seed,
                device=self._device,
                progress=progress,
                preparation=preparation,
            )
        else:
            model = BASELINES[name](
                lesson_of(self._training, plan.outcome, preparation, plan.seed, self._device, progress)
            )
        seconds, risks = time.perf_counter() - start, expit(model.log_odds(preparation(self._testing)))
        explainers = self._explain(model, preparation, progress) if number == 0 and plan.fidelity_stays else ()
        died = tuple(map(int, self._testing.outcomes[plan.outcome]))
        return Fold(model=name, number=number, seconds=seconds, died=died, risks=tuple(risks), explainers=explainers)

    def _explain(
        self, model: RiskModel | BaselineModel, preparation: Preparation, progress: Progress
    ) -> tuple[MeasuredMethod, ...]:
        """On as many deaths as survivors, like the paper's cohort, as far as the fold has them."""
        plan, died = self._plan, self._testing.outcomes[self._plan.outcome]
        shuffled = np.random.default_rng(plan.seed).permutation(len(died))
        deaths = shuffled[died[shuffled] == 1][: plan.fidelity_stays // 2]
        chosen = np.concatenate([deaths, shuffled[died[shuffled] == 0][: plan.fidelity_stays - len(deaths)]])
        rows = preparation(self._testing.take(chosen))
        trial = Trial(model.log_odds, preparation, rows, self._training.outcomes[plan.outcome].mean(), plan.seed)
        return tuple(
            MeasuredMethod(name=name, seconds=seconds, fidelities=tuple(trial.fidelities(importance, died[chosen])))
            for name, importance, seconds in importances(model, preparation, rows, trial, plan.seed, progress)
        )
