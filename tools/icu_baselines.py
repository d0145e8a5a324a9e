"""Runs the ICU studies on PhysioNet 2012, and writes them to baselines/ and docs/icu-results.md. It resumes."""

import argparse
from pathlib import Path

from provenance import fill_in, save_baseline, table

from llm_explainer import icu
from llm_explainer.faithfulness.statistics import Interval
from llm_explainer.icu.cross_validation import DEFAULT_MODELS
from llm_explainer.icu.report import tables

ABLATIONS = ["attention", "attention-no-pretraining", "paper", "paper-no-pretraining"]
STUDIES = {
    "hospital": ("hospital", DEFAULT_MODELS, 10, 200),
    "days-2-7": ("days-2-7", DEFAULT_MODELS, 3, 0),
    "ablations": ("hospital", ABLATIONS, 3, 0),
}
PAPER = {
    "cohort": "614 MIMIC-III stroke stays, days 2 to 7",
    "auroc": {"attention": 0.849, "logistic": 0.822, "lstm": 0.817},
}


def shown(cell):
    if isinstance(cell, Interval):
        return "-" if cell.mean is None else f"{cell.mean:z.3f} ± {(cell.high - cell.low) / 2:.3f}"
    return cell if isinstance(cell, str) else f"{cell:.0f}" if cell >= 10 else f"{cell:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with sets A and B and their outcomes")
    parser.add_argument("work", type=Path, help="a folder for the studies")
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=STUDIES)
    given = parser.parse_args()
    cohort = icu.read_cohort(given.data)
    for name in given.only:
        outcome, models, folds, stays = STUDIES[name]
        results = icu.study(cohort, given.work / name, outcome, models, folds=folds, fidelity_stays=stays)
        icu.write_study_report(given.work / name)
        parts = [tables.performance(results), *([tables.fidelity(results)] if stays else [])]
        text = "\n\n".join(table(part.header, [map(shown, row) for row in part.rows]) for part in parts)
        text += "".join(f"\n\n{line}" for line in tables.answer(results) if line.startswith("In explaining"))
        numbers = {part.name: [dict(zip(part.flat()[0], row, strict=True)) for row in part.flat()[1]] for part in parts}
        record = save_baseline(f"icu-{name}", {"plan": results.plan.model_dump(), **numbers, "feng_et_al": PAPER})
        fill_in("icu-results.md", name, text, record)


if __name__ == "__main__":
    main()
