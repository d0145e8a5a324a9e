"""The report of a study, and that of one stay."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_explainer.core.explanation import Explanation
from llm_explainer.icu.data.cohort import Cohort
from llm_explainer.icu.models.presets import PRESETS
from llm_explainer.icu.report import figures, tables
from llm_explainer.icu.results import Results
from llm_explainer.report.study.page import write_page, write_parts

if TYPE_CHECKING:
    from llm_explainer.icu.models.risk import RiskModel

_TEMPLATE = Path(__file__).with_name("page.html.j2")
_OUTCOMES = {"hospital": "death in hospital", "days-2-7": "death on days 2 to 7"}
# The baselines are named here, since importing them would load torch.
_MODELS = "|".join(map(re.escape, [*PRESETS, "logistic", "lstm", "boosting"]))
OPTIONAL_FILES = rf"table-2\.csv|fidelity-({_MODELS})\.svg"


def caution(synthetic: bool) -> str:
    return "For research, not for the care of patients." + (" The data is SYNTHETIC." if synthetic else "")


def write_study_report(folder: str | os.PathLike[str]) -> Path:
    """Write report.html, and each table and figure beside it, from a study's stored results."""
    results, path = Results.read(Path(folder)), Path(folder) / "report.html"
    plan, explained = results.plan, [name for name, folds in results.folds.items() if folds[0].explainers]
    parts: list[Any] = [tables.performance(results), figures.calibration(results)]
    parts += (
        [tables.fidelity(results), *(figures.fidelity_curves(results, name) for name in explained)] if explained else []
    )
    write_parts(
        Path(folder) / "report", [("", part) for part in [*parts, tables.fidelity_points(results)]], OPTIONAL_FILES
    )
    notes = [f"{plan.stays:,} stays, with {plan.deaths:,} deaths. Left out in reading them:", *plan.notes]
    title = f"Predicting {_OUTCOMES[plan.outcome]} from the first 24 hours"
    write_page(
        path,
        _TEMPLATE,
        title=title,
        caution=caution(plan.synthetic),
        lines=tables.answer(results),
        parts=parts,
        notes=notes,
    )
    return path


def stay_lines(model: "RiskModel", explanations: Sequence[Explanation]) -> list[str]:
    risk, about = explanations[0].probability, model.about
    side = "above" if risk >= about.prevalence else "below"
    lines = [
        f"The risk of {_OUTCOMES[about.outcome]} is {risk:.1%}, {side} the training cohort's {about.prevalence:.1%}."
    ]
    lines.append("“Death” and “survival” below mean a risk above and below that.")
    return lines + [line for e in explanations if e.findings for line in (f"{e.method}:", *e.findings.summary)]


def write_stay_report(
    model: "RiskModel",
    cohort: Cohort,
    stay: str | int,
    explanations: Sequence[Explanation],
    path: str | os.PathLike[str],
) -> None:
    """Write one page with the top attributes and the paper's figure 3, for each explanation of the stay."""
    one = cohort.take([cohort.row_of(stay)])
    values = one.columns(model.about.attributes)[0]
    parts: list[Any] = [tables.stay_fidelity(model, one, explanations)]
    parts += [part for e in explanations for part in (tables.top_attributes(e), figures.stay(model, values, e))]
    warning = caution(cohort.synthetic or model.about.synthetic)
    write_page(
        Path(path),
        _TEMPLATE,
        title=f"Stay {stay}",
        caution=warning,
        lines=stay_lines(model, explanations),
        parts=parts,
        notes=[],
    )
