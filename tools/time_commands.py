"""Times each command in a new process, and its Python twin in a warm one, on a small and a large input.

Run it on a quiet machine, with the models already downloaded.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import command
import trivial
from corpus import read_texts
from provenance import ROOT, fill_in, save_baseline, table

import llm_explainer as le
from llm_explainer import icu
from llm_explainer.api.workbench import check_scheme

SHORT = "Cold soup, and a waiter who could not have cared less."


def text_jobs(text, model):
    options = {"cache": False}
    yield "explain", ["explain", text, "--model", model, "--no-cache"], lambda: le.explain_each(text, model, **options)
    yield "schemes check", ["schemes", "check", "grounded", "--text", text], lambda: check_scheme("grounded", text)


def run_jobs(texts, folder):
    with (source := folder / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "text"], *enumerate(texts)])
    out, table_file, methods = folder / "run", folder / "units.parquet", ["rank-search", "occlusion"]
    shared = ["--model", "trivial:predict", "--method", ",".join(methods)]
    yield (
        "run --dry-run",
        ["run", source, "--dry-run", *shared],
        lambda: le.dry_run(source, None, trivial.predict, methods),
    )
    yield (
        "run",
        ["run", source, "--out", out, *shared],
        lambda: le.run(source, folder / "twin", trivial.predict, methods),
    )
    yield (
        "compare",
        ["compare", source, "--out", out, "--normalise", *shared],
        lambda: le.compare(source, out, trivial.predict, methods, normalise=True),
    )
    yield "report", ["report", out], lambda: le.write_report(out)
    yield (
        "export",
        ["export", out, "--out", table_file, "--per", "unit"],
        lambda: le.Run.open(out).export(table_file, "unit"),
    )
    yield "ledger", ["ledger", out], lambda: le.Run.open(out).spending()


def icu_jobs(data, folder):
    model, stay = folder / "model", icu.read_cohort(data).stays[0]
    yield "icu train", ["icu", "train", data, "--out", model], lambda: icu.train(icu.read_cohort(data))
    yield (
        "icu predict",
        ["icu", "predict", model, data, "--out", folder / "risks.csv"],
        lambda: icu.RiskModel.load(model).predict(icu.read_cohort(data)),
    )
    yield (
        "icu explain",
        ["icu", "explain", model, data, "--stay", stay],
        lambda: icu.explain_stay(icu.RiskModel.load(model), icu.read_cohort(data), stay),
    )


def timed(jobs):
    for name, arguments, twin in jobs:
        done = command.measured(arguments)
        assert done.code == 0, name
        start = time.perf_counter()
        twin()
        yield name, [round(done.seconds, 1), round(time.perf_counter() - start, 1)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("abstracts")
    parser.add_argument("reviews")
    parser.add_argument("physionet", type=Path, help="one set's archive")
    given = parser.parse_args()
    model, reviews, cassette = str(given.model.resolve()), read_texts(given.reviews), ROOT / "cassettes/grounded.json"
    le.explain_each("Warming up.", model, cache=False)
    found = {"--help": [f"{command.measured(['--help']).seconds:.2f}", "-"]}
    found |= timed([("replay", ["replay", cassette], lambda: le.replay(cassette))])
    sizes = [(SHORT, reviews[:10], "synthetic"), (read_texts(given.abstracts)[0], reviews, given.physionet.resolve())]
    for text, texts, data in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, seconds in timed(
                [*text_jobs(text, model), *run_jobs(texts, Path(folder)), *icu_jobs(data, Path(folder))]
            ):
                found.setdefault(name, []).extend(seconds)
                print(name, seconds, flush=True)
    header = ["seconds", "small: command", "Python, warm", "large: command", "Python, warm"]
    rows = [[f"`{name}`", *(*seconds, "-", "-")[:4]] for name, seconds in found.items()]
    fill_in("performance.md", "commands", table(header, rows), save_baseline("commands", found))


if __name__ == "__main__":
    main()
