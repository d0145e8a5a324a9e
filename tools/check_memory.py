"""Measures one process's memory over a thousand explanations of different texts, by every method in turn."""

import argparse
import os
import random
import tempfile
from itertools import cycle
from pathlib import Path

from corpus import read_texts
from mock_openai import MockOpenAI
from provenance import fill_in, save_baseline, table

from llm_explainer import explain
from llm_explainer.methods.registry import METHODS

EMBEDDED_EVERY = 50


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("texts")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--precision", default="fp32")
    given, generator, held = parser.parse_args(), random.Random(0), {}
    texts = [text.split() for text in read_texts(given.texts)]
    with MockOpenAI(keep_requests=False) as server, tempfile.TemporaryDirectory() as cache:
        remote = {"llm": "mock", "base_url": server.url, "price": 0, "context": 100_000}
        for number, method in zip(range(given.count), cycle([*METHODS, "grounded", "paper-token"])):
            text = " ".join(generator.choice(texts)[: generator.randint(5, 30)])
            method, llm = (method, remote) if number % EMBEDDED_EVERY else ("grounded", {})
            explain(text, given.model, method, max_calls=60, precision=given.precision, cache_dir=cache, **llm)
            if (number + 1) % (given.count // 10) == 0:
                held[number + 1] = megabytes()
                print(held, flush=True)
    text = table(["after", *held], [["MB", *held.values()]])
    fill_in("performance.md", "memory", text, save_baseline("memory", held))


if __name__ == "__main__":
    main()
