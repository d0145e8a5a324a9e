"""Measures batch runs through the command, against the mock server on loopback: the cap, estimates and speed."""

import argparse
import csv
import json
import random
import tempfile
import time
from pathlib import Path

import command
import tiktoken
from corpus import read_texts
from mock_openai import MockOpenAI, Response, careful_reply, error
from provenance import fill_in, save_baseline, table

from llm_explainer import Run

AT_THE_CAP = 3


class Job:
    """One input and its folder, with a cache of its own."""

    def __init__(self, texts, *flags):
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        with (self.folder / "in.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["id", "text"], *enumerate(texts)])
        self._command = ["run", self.folder / "in.csv", "--json"]
        self._command += ["--out", self.folder / "run", "--cache-dir", self.folder / "cache"]
        self._command += ["--model", "trivial:predict", *flags]

    def start(self, *flags):
        return command.start([*self._command, *flags])

    def finish(self, *flags):
        output, _, self.code, self.megabytes, self.seconds = command.measured([*self._command, *flags])
        return json.loads(output or "null")

    def results(self):
        return [(name, e.scores, e.faithfulness) for name, e in Run.open(self.folder / "run").results()]


def mock():
    vocabulary = tiktoken.get_encoding("o200k_base")
    return MockOpenAI(lambda text: len(vocabulary.encode_ordinary(text)), keep_requests=False)


def paid(server, concurrency=16):
    return ["--method", "paper-token", "--llm", "gpt-4o", "--base-url", server.url, "--concurrency", concurrency]


def short_texts(count):
    return [f"a good trial, number {n}, was random and small" for n in range(count)]


def kills(_texts):
    generator, texts, cap = random.Random(0), short_texts(64), 8

    def unreliable(body):
        time.sleep(generator.uniform(0, 0.3))
        faults = [error(429, retry_after_ms="200"), error(500), Response(careful_reply(body).body, hang_up=True)]
        return generator.choice(faults) if generator.random() < 0.06 else careful_reply(body)

    with mock() as server:
        unbroken = Job(texts, *paid(server), "--max-cost", 100)
        unbroken.finish()
        whole = server.bill()
    with mock() as server:
        server.behaviour, job, killed = unreliable, Job(texts, *paid(server)), 0
        for _ in range(20):
            before, process = server.input_tokens, job.start("--max-cost", cap)
            while server.input_tokens == before and process.poll() is None:  # a kill while starting proves little
                time.sleep(0.01)
            time.sleep(generator.uniform(0, 0.5))
            killed += process.poll() is None
            process.kill()
            process.communicate()
        job.finish("--max-cost", cap)
        stopped, bill, ledger = job.code, server.bill(), Run.open(job.folder / "run").usd
        job.finish("--max-cost", 100)
    equal = job.results() == unbroken.results()
    assert bill <= ledger <= cap and stopped == AT_THE_CAP and equal, (bill, ledger, stopped, equal)
    return (
        f"a ${whole:.2f} job under a cap of ${cap}: 16 conversations, 6% of requests failing, {killed} kills",
        f"bill ${bill:.2f}, ledger ${ledger:.2f}; resumed under a higher cap, all results equal an unbroken run's",
    )


def estimates(texts):
    found = []
    for discounts in (False, True):
        with mock() as server:
            server.discounts_prefixes = discounts
            job = Job(texts[:12], *paid(server), "--max-cost", 100, "--no-score")
            profile = f"prompt_cache = {str(discounts).lower()}\ncontext = 128000\nencoding = 'o200k_base'"
            (job.folder / "llms.toml").write_text(f"[gpt-4o]\n{profile}\nprice = {{input=2.5, cached=1.25, output=10}}")
            (forecast,) = job.finish("--dry-run", "--profiles", job.folder / "llms.toml")["methods"]
            job.finish("--profiles", job.folder / "llms.toml")
        expected, worst = forecast["expected_usd"], forecast["worst_usd"]
        found.append(f"expected ${expected:.2f}, billed ${server.bill():.2f}, worst case ${worst:.0f}")
    return "dry run on 12 abstracts, without and with a prompt cache at the server", "; ".join(found)


def concurrency(_texts):
    seconds = {}
    for at_once in (1, 16):
        with mock() as server:
            server.behaviour = lambda body: time.sleep(1) or careful_reply(body)
            job = Job(short_texts(16), *paid(server, at_once), "--max-cost", 100)
            job.finish()
        assert job.code == 0
        seconds[at_once] = job.seconds
    return (
        "16 conversations with 1 s of latency per call, one at a time and all at once",
        f"{seconds[1]:.0f} s and {seconds[16]:.1f} s: {seconds[1] / seconds[16]:.1f}x",
    )


def scale(_texts):
    found = []
    for count in (6000, 60_000):
        job = Job(short_texts(count), "--method", "occlusion", "--no-score")
        assert job.finish()["averages"][0]["documents"] == count
        found.append((job.seconds, job.megabytes))
    job.finish()
    (small, small_memory), (large, large_memory) = found
    return (
        "6,000 and 60,000 short documents, trivial classifier, `occlusion --no-score`",
        f"{small:.1f} s and {large:.1f} s ({large / small:.1f}x), {small_memory:.0f} MB and {large_memory:.0f} MB; "
        f"resuming the finished 60,000 takes {job.seconds:.1f} s",
    )


def main():
    checks = {check.__name__: check for check in (scale, kills, estimates, concurrency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", help="a CSV file of abstracts, with a column `text`")
    parser.add_argument("--only", nargs="+", choices=checks, help="print these, and store nothing")
    given = parser.parse_args()
    rows = []
    for name in given.only or checks:
        rows.append(checks[name](read_texts(given.texts)))
        print(*rows[-1], sep=": ", flush=True)
    if not given.only:
        fill_in("performance.md", "runs", table(["check", "result"], rows), save_baseline("runs", dict(rows)))


if __name__ == "__main__":
    main()
