"""Times each command in a new process, and its Python twin in a warm one, on a small and a large input.

Run it on a quiet machine, with the models already downloaded.
"""

import argparse
import csv
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from timeit import timeit

import command
import httpx2
import trivial
from corpus import read_texts
from provenance import fill_in, save_baseline, table

import llm_explainer as le
from llm_explainer import icu
from llm_explainer.api.workbench import check_scheme, copy_scheme, list_schemes

SHORT = "Cold soup, and a waiter who could not have cared less."
FEW, MANY = 10, 300  # documents


def text_jobs(text, model, address, folder):
    tape, explain = folder / "cassette.json", ["explain", text, "--model"]
    yield "explain", [*explain, model, "--no-cache"], lambda: le.explain_each(text, model, cache=False)
    for name, source in (("explain --method rank-search", model), ("the same through serve", address)):
        yield name, [*explain, source, "--method", "rank-search"], lambda s=source: le.explain(text, s, "rank-search")
    le.explain_each(text, model, cache=False, record=tape)
    yield "replay", ["replay", tape], lambda: le.replay(tape)
    yield "schemes check", ["schemes", "check", "grounded", "--text", text], lambda: check_scheme("grounded", text)


def run_jobs(texts, folder):
    with (source := folder / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "text"], *enumerate(texts)])
    out, twin, units, pair = folder / "run", folder / "twin", folder / "units.csv", ["shap", "occlusion"]
    given, predict = [source, "--model", "trivial:predict"], trivial.predict
    yield "run --dry-run", ["run", *given, "--dry-run"], lambda: le.dry_run(source, None, predict)
    for name in ("run", "run, finished before"):
        yield name, ["run", *given, "--out", out], lambda: le.run(source, twin, predict)
    compare = ["compare", *given, "--out", folder / "a", "--method", ",".join(pair)]
    yield "compare", compare, lambda: le.compare(source, folder / "b", predict, pair)
    yield "report", ["report", out], lambda: le.write_report(out)
    yield (
        "export --per unit",
        ["export", out, "--out", units, "--per", "unit"],
        lambda: le.Run(out).export(units, "unit"),
    )
    yield "ledger", ["ledger", out], lambda: le.Run.open(out).spending()


def icu_jobs(data, folder):
    path, stay, study = folder / "model", icu.read_cohort(data).stays[0], folder / "study"

    def opened():
        return icu.RiskModel.load(path), icu.read_cohort(data)

    yield "icu train", ["icu", "train", data, "--out", path], lambda: icu.train(icu.read_cohort(data))
    yield (
        "icu predict",
        ["icu", "predict", path, data, "--out", folder / "r.csv"],
        lambda: icu.RiskModel.predict(*opened()),
    )
    yield "icu explain", ["icu", "explain", path, data, "--stay", stay], lambda: icu.explain_stay(*opened(), stay)
    yield (
        "icu study --folds 2 --fidelity-stays 10",
        ["icu", "study", data, "--out", study, "--folds", 2, "--fidelity-stays", 10],
        lambda: icu.study(icu.read_cohort(data), folder / "other", folds=2, fidelity_stays=10),
    )
    yield "icu report", ["icu", "report", study], lambda: icu.write_study_report(study)


def sizeless_jobs(folder):
    yield "--help", ["--help"], None
    yield "schemes list", ["schemes", "list"], list_schemes
    yield (
        "schemes copy",
        ["schemes", "copy", "grounded", folder / "own"],
        lambda: copy_scheme("grounded", folder / "own"),
    )


def timed(jobs):
    for name, arguments, twin in jobs:
        done = command.measured(arguments)
        assert done.code == 0, name
        seconds = [done.seconds, twin and timeit(twin, "gc.enable()", number=1)]
        print(name, seconds, flush=True)
        yield name, seconds


def shown(seconds):
    return "" if seconds is None else f"{seconds:.{2 if seconds < 1 else 1}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("abstracts")
    parser.add_argument("reviews")
    parser.add_argument("physionet", type=Path, help="one set's archive")
    given = parser.parse_args()
    model, reviews = str(given.model.resolve()), read_texts(given.reviews)
    abstract = sorted(abstracts := read_texts(given.abstracts), key=len)[len(abstracts) // 2]
    sizes = [(SHORT, FEW, "synthetic"), (abstract, MANY, given.physionet.resolve())]
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch, command.serving(model) as (address, _):
        httpx2.get(f"{address}/health", timeout=60, trust_env=False).raise_for_status()
        ready = time.perf_counter() - start

        def jobs(text, count, data):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            yield from text_jobs(text, model, address, folder)
            yield from run_jobs(islice(cycle(reviews), count), folder)
            yield from icu_jobs(data, folder)

        list(timed(jobs("Warming up the imports.", 2, "synthetic")))
        found = dict(timed(sizeless_jobs(Path(scratch)))) | {"serve, until it answers": [ready, None]}
        for size in sizes:
            for name, seconds in timed(jobs(*size)):
                found.setdefault(name, []).extend(seconds)
    header = ["seconds", "small, cold", "small, warm", "large, cold", "large, warm"]
    rows = [[name, *(shown(s) for s in (*seconds, None, None)[:4])] for name, seconds in found.items()]
    fill_in("performance.md", "commands", table(header, rows), save_baseline("commands", [header, *rows]))


if __name__ == "__main__":
    main()
