"""The paper's tables 1 and 2, and what stands beside them."""

from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING

import numpy as np

from llm_explainer.core.explanation import Explanation
from llm_explainer.faithfulness.discrimination import auprc, auroc
from llm_explainer.faithfulness.significance import relation_to_zero
from llm_explainer.faithfulness.statistics import interval_of
from llm_explainer.icu.data.cohort import Cohort
from llm_explainer.icu.fidelity import HEADLINE, SIDES, Fidelity, Trial
from llm_explainer.icu.results import MeasuredMethod, Results
from llm_explainer.report.study.gather import FLOOR
from llm_explainer.report.study.tables import Table
from llm_explainer.report.wording import COMPARED, with_interval

if TYPE_CHECKING:
    from llm_explainer.icu.models.risk import RiskModel

TOP = 20
_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "probability": "probability"}


def _aurocs(results: Results) -> dict[str, np.ndarray]:
    """By model, the best first."""
    found = {name: np.array([auroc(*fold.arrays) for fold in folds]) for name, folds in results.folds.items()}
    return dict(sorted(found.items(), key=lambda item: -item[1].mean()))


def performance(results: Results) -> Table:
    aurocs, rows = _aurocs(results), []
    reference = "attention" if "attention" in aurocs else next(iter(aurocs))
    for name, own in aurocs.items():
        folds = results.folds[name]
        died, risks = results.pooled(name)
        lead = interval_of([] if name == reference else own - aurocs[reference])
        rows.append(
            [
                *(name, interval_of(own), lead, interval_of(float(auprc(*fold.arrays)) for fold in folds)),
                *(died.mean(), risks.mean(), ((risks - died) ** 2).mean(), median(fold.seconds for fold in folds)),
            ]
        )
    header = [
        "model",
        "AUROC",
        f"minus {reference}",
        "AUPRC",
        "prevalence",
        "mean risk",
        "Brier score",
        "seconds a fold",
    ]
    note = (
        f"Means over {results.plan.folds} folds, with 95% intervals; folds share training stays, so these are somewhat "
        "narrow. AUPRC is for deaths, and chance gives the prevalence."
    )
    return Table("table-1", "Prediction (the paper's table 1)", header, rows, note)


def at(explainer: MeasuredMethod, side: str, count: int = HEADLINE) -> Fidelity:
    return next(found for found in explainer.fidelities if (found.side, found.count) == (side, count))


def fidelity(results: Results) -> Table:
    rows = [
        [
            name,
            explainer.name,
            *(getattr(at(explainer, side), metric) for side in SIDES for metric in _METRICS),
            explainer.seconds,
        ]
        for name in _aurocs(results)
        for explainer in results.folds[name][0].explainers
    ]
    header = [
        "model",
        "explanation",
        *(f"Fidelity{side} {name}" for side in SIDES for name in _METRICS.values()),
        "seconds a stay",
    ]
    note = (
        f"The change when the {HEADLINE} most (+) or least (-) important attributes take random values from their own "
        "distributions, on unseen stays of the first fold, up to half of them deaths. Fidelity+ is better lower, and "
        "Fidelity- higher. The probability is that of the model's decision, on a scale where the prevalence is 0.5."
    )
    return Table("table-2", "Fidelity of the explanations (the paper's table 2)", header, rows, note)


def fidelity_points(results: Results) -> Table:
    rows = [
        [name, explainer.name, f"Fidelity{found.side}", found.count, *(getattr(found, metric) for metric in _METRICS)]
        for name, folds in results.folds.items()
        for explainer in folds[0].explainers
        for found in explainer.fidelities
    ]
    return Table("fidelity-curves", "", ["model", "explanation", "measure", "k", *_METRICS.values()], rows)


def answer(results: Results) -> list[str]:
    (best, own), *others = _aurocs(results).items()
    differences = {name: interval_of(theirs - own) for name, theirs in others}
    relations = {name: relation_to_zero(d, len(others) * (len(others) + 1)) for name, d in differences.items()}
    score = f"an AUROC of {with_interval(interval_of(own))}"
    if not others:
        lines = [f"The {best} model has {score}."]
    elif set(relations.values()) == {"below"}:
        lines = [f"The {best} model predicts best, with {score}."]
    else:
        lines = [f"No one model is shown to predict best. The {best} model has {score}."]
    for name, difference in differences.items():
        lines.append(f"{name} {COMPARED[relations[name]]} {best}: the difference is {with_interval(difference)}.")
    return lines + _about_explanations(results)


def _about_explanations(results: Results) -> list[str]:
    leads = {}
    for model, folds in results.folds.items():
        found = {explainer.name: np.array(at(explainer, "+").by_stay) for explainer in folds[0].explainers}
        for name, rival in (("attention", "shap"), ("attention", "shap, unsigned"), ("rank-search", "shap")):
            if name in found:
                leads[model, name, rival] = interval_of(found[rival] - found[name])
    return [
        f"In explaining the {model} model, {name} {COMPARED[relation_to_zero(lead, 2 * len(leads))]} {rival}: "
        f"its lead in Fidelity+ is {with_interval(lead)}."
        for (model, name, rival), lead in leads.items()
    ]


def ranked(explanation: Explanation) -> np.ndarray:
    """Importance for the decision: a signed score counts by its support for it."""
    scores = np.array(explanation.scores, dtype=float)
    return scores if not explanation.signed or explanation.predicted == explanation.target else -scores


def top_attributes(explanation: Explanation) -> Table:
    units = [explanation.units[n] for n in np.argsort(-ranked(explanation), kind="stable")[:TOP]]
    rows = [[*unit.text.rsplit(": ", 1), unit.score] for unit in units]
    note = "A positive score speaks for death." if explanation.signed else "These scores have no sign."
    return Table(
        "top", f"The top {TOP} attributes by {explanation.method}", ["attribute", "value", "score"], rows, note
    )


def stay_fidelity(model: "RiskModel", one: Cohort, explanations: Sequence[Explanation]) -> Table:
    rows, seed = model.preparation(one), explanations[0].seed
    trial = Trial(model.log_odds, model.preparation, rows, model.about.prevalence, seed)
    found = {explanation.method: ranked(explanation) for explanation in explanations}
    found[FLOOR] = np.random.default_rng(seed).random(rows.shape)[0]
    changes = [
        [name, *(trial.falls(scores[None], side, HEADLINE)[1][0] for side in SIDES)] for name, scores in found.items()
    ]
    note = f"The change in the decision's probability when the top (+) or bottom (-) {HEADLINE} take random values."
    return Table("fidelity", "Fidelity on this stay", ["method", "Fidelity+", "Fidelity-"], changes, note)
