"""Batch runs through the command, against the mock server: the cap under kills, the estimates, and scale."""

import json
import random
import tempfile
import time
from pathlib import Path

import pandas as pd
from mock_openai import Response, careful_reply, error

from benchmark.common import billing_mock, read_texts
from benchmark.process import TRIVIAL, run_command, start_command
from llm_explainer import Run

CAP, EXIT_AT_THE_CAP = 8, 3
PROFILE = "[gpt-4o]\ncontext = 128000\nencoding = 'o200k_base'\nprice = { input = 2.5, cached = 1.25, output = 10 }\n"


def new_run(work, texts, server=None):
    """Return a fresh run's folder and command. With a server, it pays for `paper-token` there."""
    folder = Path(tempfile.mkdtemp(dir=work.folder))
    pd.DataFrame({"text": texts}).to_csv(folder / "in.csv", index_label="id")
    command = ["run", folder / "in.csv", *TRIVIAL, "--out", folder / "run", "--json"]
    if server:
        command += ["--method", "paper-token", "--llm", "gpt-4o", "--base-url", server.url, "--concurrency", 16]
    return folder / "run", [*command, "--cache-dir", folder / "cache"]


def short_texts(count):
    return [f"a good trial, number {number}, was random and small" for number in range(count)]


def results_in(folder):
    return [(name, result.scores, result.faithfulness) for name, result in Run.open(folder).results()]


def unreliable_reply(request):
    time.sleep(random.uniform(0, 0.3))
    faults = [error(429, retry_after_ms="200"), error(500), Response(careful_reply(request).body, hang_up=True)]
    return random.choice(faults) if random.random() < 0.06 else careful_reply(request)


def killed_while_spending(server, command):
    before, process = server.input_tokens, start_command(*command)
    while server.input_tokens == before and process.poll() is None:  # A kill during the start would prove little.
        time.sleep(0.01)
    time.sleep(random.uniform(0, 0.5))
    process.kill()
    return process.wait() < 0


def cap_under_kills(work, kills):
    with billing_mock() as reliable, billing_mock() as server:
        unbroken, command = new_run(work, short_texts(64), reliable)
        run_command(*command, "--max-cost", 100)
        server.behaviour = unreliable_reply
        folder, command = new_run(work, short_texts(64), server)
        killed = sum(killed_while_spending(server, [*command, "--max-cost", CAP]) for _ in range(kills))
        code = run_command(*command, "--max-cost", CAP, may_fail=True)["code"]
        row = {"whole job, $": reliable.bill(), "cap, $": CAP, "kills": killed, "exit code": code}
        row |= {"bill, $": server.bill(), "ledger, $": Run.open(folder).usd}
        run_command(*command, "--max-cost", 100)
    return row | {"resumed under a higher cap, equals an unbroken run": results_in(folder) == results_in(unbroken)}


def estimate(work, texts, prompt_cache):
    (work.folder / "llms.toml").write_text(f"{PROFILE}prompt_cache = {json.dumps(prompt_cache)}")
    with billing_mock() as server:
        server.discounts_prefixes = prompt_cache
        _, command = new_run(work, texts, server)
        command += ["--max-cost", 100, "--no-score", "--profiles", work.folder / "llms.toml"]
        (forecast,) = json.loads(run_command(*command, "--dry-run")["output"])["methods"]
        run_command(*command)
    row = {"dry run on": f"{len(texts)} texts", "prompt cache": prompt_cache, "expected, $": forecast["expected_usd"]}
    return row | {"billed, $": server.bill(), "worst case, $": forecast["worst_usd"]}


def scale(work, count):
    folder, command = new_run(work, short_texts(count))
    first, again = (run_command(*command, "--method", "occlusion", "--no-score") for _ in range(2))
    row = {"short documents": Run.open(folder).averages()[0].documents, "seconds": f"{first['seconds']:.1f}"}
    return row | {"peak MB": first["megabytes"], "resuming when finished, s": f"{again['seconds']:.1f}"}


def measure_runs(work, texts, *, kills=20, count=12, sizes=(6000, 60_000)):
    """Batch runs: the cap under kills, the dry run's estimates, and scale.

    The estimates are for the first --count of TEXTS. The times of the runs of --sizes documents need a quiet machine.
    """
    row = work.piece("the cap under kills", cap_under_kills, work, kills)
    work.check(row["bill, $"] <= row["ledger, $"] <= CAP, "the bill is within the ledger, which is within the cap")
    work.check(row["exit code"] == EXIT_AT_THE_CAP, "the run stops at the cap")
    work.check(row["resumed under a higher cap, equals an unbroken run"], "kills change no result")
    yield [row]
    texts = read_texts(texts)[:count]
    yield [work.piece(f"estimate, prompt cache {cached}", estimate, work, texts, cached) for cached in (False, True)]
    yield [work.piece(f"{size} documents", scale, work, size) for size in sizes]
