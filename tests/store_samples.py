"""Stores a small sample of each format in a new folder of tests/stored, which every later release must open.

Run it when a format's version rises, and never on a folder that exists. It downloads the default classifier.
"""

import argparse
import gzip
import json
from pathlib import Path

import reviews
import trivial
from mock_openai import MockOpenAI

from llm_explainer import audit, compare, explain_each, icu, run
from llm_explainer.icu.models.presets import PRESETS

TEXTS = ["A good random trial.", "A review of trials, none of them good or random, by two authors in one journal."]
METHODS = ["grounded", "shap"]
REVIEW = "The plot is thin and the jokes fall flat, but the acting is wonderful and the music is lovely."
CASSETTES = {  # with the default classifier, which has gradients and a mask token
    "search": (
        REVIEW,
        ["grounded", "code-edits", "rank-search", "shap", "ig", "occlusion", "lime", "attention", "random"],
    ),
    "paper": ("A clever idea, ruined.", ["paper-token", "paper-index", "given-shap", "whole-words", "llm-partition"]),
}


def store_texts(folder, llm):
    paid = {"max_cost": 1, "cache_dir": folder / "cache", **llm}
    done = run(TEXTS, folder / "run", trivial.predict, METHODS, **paid)
    compare(TEXTS[:1], folder / "comparison", trivial.predict, METHODS, **paid)
    recorded = explain_each(TEXTS[1], trivial.predict, METHODS, record=folder / "cassette.json", cache=False, **llm)
    for name, (text, methods) in CASSETTES.items():
        cassette = folder / f"{name}.json"
        results = explain_each(text, None, methods, record=cassette, cache=False, max_cost=1, **llm)
        both = {"cassette": cassette.read_text(), "results": [result.model_dump(mode="json") for result in results]}
        cassette.with_suffix(".json.gz").write_bytes(gzip.compress(json.dumps(both).encode(), mtime=0))
        cassette.unlink()
    return {
        "call": {"texts": TEXTS, "methods": METHODS, "llm": llm},
        "run": [[name, result.scores] for name, result in done.results()],
        "usd": done.usd,
        "cassette": [result.scores for result in recorded],
    }


def store_audit(folder, llm):
    call = {"criteria": "The wine is organic", "embeddings": "none", "call_limit": 3000, **llm}
    paid = {"max_cost": 1, "cache_dir": folder / "cache"}
    result = audit(reviews.labelled_reviews(60), folder / "audit", reviews.biased, **call, **paid)
    return {"audit": {"rules": [[rule.name, rule.effect] for rule in result.rules], "usd": result.usd}}


def store_icu(folder):
    cohort = icu.read_cohort("synthetic").take(slice(0, 200))
    model = icu.train(cohort, preset=PRESETS["attention"].model_copy(update={"members": 1, "width": 4}))
    model.save(folder / "icu.model")
    study = icu.study(cohort, folder / "icu-study", models=["logistic"], folds=2, fidelity_stays=0)
    return {"risks": model.predict(cohort.take(slice(0, 5))).tolist(), "study": study.folds["logistic"][0].risks[:5]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the release")
    (folder := Path(__file__).parent.parent / "tests/stored" / parser.parse_args().name).mkdir(parents=True)
    with MockOpenAI() as server:
        llm = {"llm": "mock", "base_url": server.url, "price": "1,2", "context": 32_000}
        expected = store_texts(folder, llm | {"junk_filter": "none"}) | store_audit(folder, llm)
    (folder / "expected.json").write_text(json.dumps(expected | store_icu(folder)) + "\n")
    for helper in [*folder.glob("*/*.lock"), *folder.glob("*/*.sqlite-*")]:
        helper.unlink()


if __name__ == "__main__":
    main()
