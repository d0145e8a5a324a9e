"""The explanations that a study compares, for many stays at once. A higher importance is replaced sooner."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.probe import Probe
from llm_explainer.core.progress import Progress
from llm_explainer.explainers.baselines.partition_shap import seeded_globally
from llm_explainer.explainers.search.search import rank_search
from llm_explainer.icu.fidelity import LogOdds, Trial
from llm_explainer.icu.models.baselines import BaselineModel
from llm_explainer.icu.models.preparation import Preparation
from llm_explainer.icu.models.risk import RiskModel
from llm_explainer.icu.stay import DEATH, StayClassifier
from llm_explainer.report.study.gather import FLOOR

SEARCH_CALLS = {"rank-search": 24, "rank-search, 14 calls": 14}
_BACKGROUND = 8


def importances(
    model: RiskModel | BaselineModel,
    preparation: Preparation,
    rows: Floats,
    trial: Trial,
    seed: int,
    progress: Progress,
) -> Iterator[tuple[str, Floats, float]]:
    """Each method's name, importances and median seconds. Signed scores rank by their support for the decision."""

    def each(name: str, explain: Callable[[Floats], Floats]) -> tuple[Floats, float]:
        scores, seconds = [], []
        for number, row in enumerate(rows):
            progress(f"{name}, stay {number + 1} of {len(rows)}")
            start = time.perf_counter()
            scores.append(explain(row))
            seconds.append(time.perf_counter() - start)
        return np.array(scores), float(np.median(seconds))

    if isinstance(model, RiskModel):
        yield "attention", *each("attention", lambda row: model.attention(row[None])[0])
        for name, calls in SEARCH_CALLS.items():
            scores, seconds = each(name, partial(_search, model, calls, seed))
            yield name, scores * trial.sides[:, None], seconds
    elif model.weights is not None:
        yield "weights", np.tile(model.weights, (len(rows), 1)), 0.0
    with seeded_globally(seed):
        scores, seconds = each("shap", _shap(model.log_odds, preparation, seed))
    yield "shap", scores * trial.sides[:, None], seconds
    yield "shap, unsigned", np.abs(scores), seconds
    yield FLOOR, np.random.default_rng(seed).random(rows.shape), 0.0


def _search(model: RiskModel, max_calls: int, seed: int, row: Floats) -> Floats:
    classifier = StayClassifier(model, row, row, seed)
    probe = Probe(classifier, classifier.example, DEATH, model.about.prevalence)
    return np.array(rank_search(probe, max_calls, seed).scores)


def _shap(log_odds: LogOdds, preparation: Preparation, seed: int) -> Callable[[Floats], Floats]:
    """shap's choice for a table this wide, with the fewest evaluations that it allows."""
    import shap

    explainer = shap.PermutationExplainer(log_odds, preparation.substitutes(_BACKGROUND, np.random.default_rng(seed)))
    return lambda row: explainer(
        row[None], max_evals=2 * len(row) + 1, batch_size=2 * len(row) + 1, silent=True
    ).values[0]
