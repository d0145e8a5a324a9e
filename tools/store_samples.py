"""Stores a small sample of each format in a new folder of tests/stored, which every later release must open.

Run it when a format's version rises, and never on a folder that exists.
"""

import argparse
import json

import trivial
from mock_openai import MockOpenAI
from provenance import ROOT

from llm_explainer import explain_each, icu, run
from llm_explainer.icu.models.presets import PRESETS

TEXTS = ["A good random trial.", "A review of trials, none of them good or random, by two authors in one journal."]
METHODS = ["grounded", "shap"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the release")
    (folder := ROOT / "tests/stored" / parser.parse_args().name).mkdir(parents=True)
    with MockOpenAI() as server:
        llm = {"llm": "mock", "base_url": server.url, "price": "1,2", "context": 32_000}
        done = run(TEXTS, folder / "run", trivial.predict, METHODS, max_cost=1, cache_dir=folder / "cache", **llm)
        recorded = explain_each(TEXTS[1], trivial.predict, METHODS, record=folder / "cassette.json", cache=False, **llm)
    cohort = icu.read_cohort("synthetic").take(slice(0, 200))
    model = icu.train(cohort, preset=PRESETS["attention"].model_copy(update={"members": 1, "width": 4}))
    model.save(folder / "icu.model")
    study = icu.study(cohort, folder / "icu-study", models=["logistic"], folds=2, fidelity_stays=0)
    expected = {
        "call": {"texts": TEXTS, "methods": METHODS, "llm": llm},
        "run": [[name, result.scores] for name, result in done.results()],
        "usd": done.usd,
        "cassette": [result.scores for result in recorded],
        "risks": model.predict(cohort.take(slice(0, 5))).tolist(),
        "study": study.folds["logistic"][0].risks[:5],
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    for helper in [*folder.glob("run/*.lock"), *folder.glob("run/*.sqlite-*")]:
        helper.unlink()


if __name__ == "__main__":
    main()
