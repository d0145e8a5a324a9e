"""Runs our three reference studies, and writes their numbers to baselines/ and docs/study.md. It resumes."""

import argparse
import csv
import time
from pathlib import Path

from corpus import read_texts
from provenance import fill_in, save_baseline, table

from llm_explainer import Run, run, write_report
from llm_explainer.classifiers.loading import DEFAULT_MODEL
from llm_explainer.classifiers.segmentation import segment

METHODS = ["shap", "ig"]
NUMBERS_ONLY = ["sample", "methods", "faithfulness-masking", "faithfulness-deletion", "paired-differences"]
NUMBERS_ONLY += ["normalised-aopc", "sign-inversion", "correlations", "curves"]
SHOWN = ["AOPC, all", "AOPC, positive", "AOPC, negative", "gap"]


def short_sentences(texts):
    """The first sentence of 8 to 12 words in each text: the embedded model can hold the protocol for these."""
    for text in texts:
        sentences = (text[start:end] for start, end in segment(text, "sentence"))
        yield from [sentence for sentence in sentences if 8 <= len(segment(sentence, "word")) <= 12][:1]


def embedded(texts, folder, minutes):
    """A folder that is already there has had its minutes."""
    sentences, start = list(short_sentences(texts)), time.monotonic()
    for count in range(1, 0 if folder.exists() else len(sentences) + 1):
        run(sentences[:count], folder, methods=["paper-token", *METHODS], cache_dir=folder / "cache", normalise=False)
        if (time.monotonic() - start) * (count + 1) / count > 60 * minutes:
            return


def publish(name, folder):
    write_report(folder)
    tables = {}
    for stem in NUMBERS_ONLY:
        with (folder / "report" / f"{stem}.csv").open(encoding="utf-8-sig", newline="") as file:
            tables[stem] = [{column: _number(cell) for column, cell in row.items()} for row in csv.DictReader(file)]
    rows = [
        [
            masking["method"],
            masking["documents"],
            *(_shown(masking, column) for column in SHOWN),
            _shown(deletion, "gap"),
        ]
        for masking, deletion in zip(tables["faithfulness-masking"], tables["faithfulness-deletion"], strict=True)
    ]
    pearson = ", ".join(f"{row['A']} and {row['B']} {_shown(row, 'Pearson')}" for row in tables["correlations"])
    text = f"{table(['method', 'texts', *SHOWN, 'gap, deleting'], rows)}\n\nPearson's r: {pearson}."
    assert not Run.open(folder).failures()
    fill_in("study.md", f"study-{name}", text, save_baseline(f"study-{name}", tables))


def _number(cell):
    try:
        return int(cell) if cell.isdigit() else float(f"{float(cell):.5g}")
    except ValueError:
        return cell or None


def _shown(row, column):
    if row[column] is None:
        return "-"
    low, high = row.get(f"{column} low"), row.get(f"{column} high")
    return f"{row[column]:z.3f}" + (f" ± {(high - low) / 2:.3f}" if low is not None else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the classifier of the abstracts")
    parser.add_argument("abstracts")
    parser.add_argument("reviews", help="classified by DistilBERT SST-2")
    parser.add_argument("work", type=Path, help="a folder for the runs, which hold the texts")
    parser.add_argument("--abstracts-sample", type=int, help="default: all")
    parser.add_argument("--reviews-step", type=int, default=1, help="take one in so many")
    parser.add_argument("--minutes", type=float, default=20, help="for the embedded model")
    parser.add_argument("--precision", default="fp32", help="for the abstracts and reviews")
    given = parser.parse_args()
    shared = {"unit": "token", "precision": given.precision}
    run(given.abstracts, given.work / "abstracts", given.model, METHODS, sample=given.abstracts_sample, **shared)
    publish("abstracts", given.work / "abstracts")
    with Path(given.reviews).open(encoding="utf-8", newline="") as file:
        reviews = list(csv.DictReader(file))[:: given.reviews_step]
    run(reviews, given.work / "reviews", DEFAULT_MODEL, METHODS, **shared)
    publish("reviews", given.work / "reviews")
    embedded(read_texts(given.reviews), given.work / "sentences", given.minutes)
    publish("sentences", given.work / "sentences")


if __name__ == "__main__":
    main()
