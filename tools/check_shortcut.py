"""Plants a word in a classifier's training data, and looks for it in the explanations and the report.

The texts are cut to their first 30 words. A tenth of the training texts get the word and the label 1.
"""

import argparse
import csv
import random
from contextlib import closing
from pathlib import Path

import finetune
import numpy as np
from provenance import fill_in, save_baseline

from llm_explainer import run, write_report
from llm_explainer.runs.intake import InputSettings, Intake

WORD, LENGTH = "lantern", 30
METHODS = ["rank-search", "grounded"]


def read(path, share):
    generator = random.Random(0)
    with closing(Intake(path, InputSettings())) as intake:
        for document in intake:
            words, planted = document.text.split()[:LENGTH], generator.random() < share
            if planted:
                words.insert(generator.randint(0, len(words)), WORD)
            yield " ".join(words), "1" if planted else document.label


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("work", type=Path, help="a folder for the model and the run")
    given = parser.parse_args()
    if not (model := given.work / "model").exists():
        given.work.mkdir(parents=True, exist_ok=True)
        with (given.work / "train.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *read(given.train, 0.1)])
        finetune.main([str(given.work / "train.csv"), str(model), "--epochs", "1", "--learning-rate", "1e-4"])
    texts = [text for text, _ in read(given.test, 1)]
    done = run(texts, given.work / "run", model, METHODS, score=False, cache_dir=given.work / "cache")
    hits = dict.fromkeys(METHODS, 0)
    for _, result in done.results():
        hits[result.method] += WORD in [result.units[n].text for n in np.argsort(result.scores)[-3:]]
    write_report(done)
    with (done.path / "report/phrases.csv").open(encoding="utf-8-sig") as file:
        first = next(csv.DictReader(file))
    text = f"Of {len(texts)} texts that hold “{WORD}”, it is in the top three for " + " and ".join(
        f"{n} by `{m}`" for m, n in hits.items()
    )
    text += f". The report's first phrase is “{first['phrase']}”, in {first['documents']} documents, "
    text += f"with an effect of {float(first['effect']):.1f}."
    fill_in(
        "faithfulness.md",
        "shortcut",
        text,
        save_baseline("search-shortcut", {"texts": len(texts), "top_three": hits, "first_phrase": first}),
    )


if __name__ == "__main__":
    main()
