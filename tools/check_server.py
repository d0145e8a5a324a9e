"""Starts the classifier server on loopback, times it against in-process work, and stresses it."""

import argparse
import json
import random
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx2
import numpy as np
from command import serving
from corpus import nearest, read_texts
from provenance import fill_in, save_baseline, table

from llm_explainer import explain, load_classifier

BAD_BODIES = [b"{", b"[]", b'{"source": {"text": ""}}', b'{"source": {"text": "a"}, "masks": [[7]]}', b" " * 17_000_000]


def speed_ratio(local, url, texts, method):
    """In-process time over the time of eight clients, for the same explanations."""

    def run(model, each):
        start = time.perf_counter()
        list(each(lambda text: explain(text, model, method, unit="token", score=False), texts))
        return time.perf_counter() - start

    with ThreadPoolExecutor(8) as clients:  # the local model stays on this thread, where torch is fastest
        return median(run(local, map) / run(url, clients.map) for _ in range(3))


def stress(local, url, examples, seconds):
    cases = []
    for number, example in enumerate(examples):
        masks = np.random.default_rng(number).random((1 + number % 5, len(example.units))) < 0.3
        removal = ("mask", "delete")[number % 2]
        cases.append((example, masks, removal, local.logits(example, masks, removal)))
    end = time.monotonic() + seconds

    def client(number):
        generator, remote, tally = random.Random(number), load_classifier(url), Counter()
        while time.monotonic() < end:
            example, masks, removal, expected = generator.choice(cases)
            if (kind := generator.random()) < 0.1:
                body, headers = generator.choice(BAD_BODIES), {"content-type": "application/json"}
                status = httpx2.post(f"{url}/v1/logits", content=body, headers=headers, timeout=60).status_code
                tally["refused" if status in (413, 422, 429) else "wrong"] += 1
            elif kind < 0.2:
                hang_up(url, example, generator)
                tally["hung up"] += 1
            else:
                right = np.allclose(remote.logits(example, masks, removal), expected, rtol=0, atol=1e-4)
                tally["right" if right else "wrong"] += 1
        return tally

    with ThreadPoolExecutor(32) as pool:
        return {"wrong": 0, **sum(pool.map(client, range(32)), Counter())}


def hang_up(url, example, generator):
    body = json.dumps({"source": example.source.model_dump(), "masks": [[0], [1], [2]]}).encode()
    head = (
        f"POST /v1/logits HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    )
    with socket.create_connection(("127.0.0.1", httpx2.URL(url).port)) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode() + body[: generator.choice([20, len(body)])])
        time.sleep(generator.random() / 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("texts")
    parser.add_argument("--tokens", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=60)
    given = parser.parse_args()
    with serving(given.model) as (url, logged):
        local = load_classifier(given.model)
        examples = nearest(local, read_texts(given.texts), given.tokens, 40)
        texts = [example.source.text for example in examples[:8]]
        ratios = {method: speed_ratio(local, url, texts, method) for method in ("occlusion", "ig")}
        tally = stress(local, url, examples, given.seconds)
    tally["lines logged"] = len(logged)
    row = [*(f"{ratio:.2f}x" for ratio in ratios.values()), ", ".join(f"{n:,} {kind}" for kind, n in tally.items())]
    header = [*(f"{method}, 8 clients against in-process" for method in ratios), f"32 clients for {given.seconds:g} s"]
    fill_in(
        "performance.md", "server", table(header, [row]), save_baseline("server", {"speed": ratios, "stress": tally})
    )
    raise SystemExit(tally["wrong"] > 0)


if __name__ == "__main__":
    main()
