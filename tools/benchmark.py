"""Times us and the peers on the same texts in one run, and writes baselines/ and docs/performance.md.

For a binary BERT-like classifier. Run it on a quiet machine.
"""

import argparse
import json
import time
from functools import partial
from statistics import median

import numpy as np
import torch
from corpus import nearest, read_texts
from peers import Peers
from provenance import ROOT, fill_in, save_baseline, table

from llm_explainer import explain, load_classifier
from llm_explainer.classifiers.neural.dense import DTYPES, Dense
from llm_explainer.core.probe import Probe

SAMPLED_MASKS = 48
PEERS = {"masks": "one at a time, padded", "shap": "shap pipeline", "ig": "captum", "occlusion": "captum"}


def timed(function, *arguments):
    start = time.perf_counter()
    answer = np.array(function(*arguments))
    return time.perf_counter() - start, answer


def sampled_masks(size):
    """Half as mask_and_predict gets them, and half from along an AOPC curve."""
    half, order = SAMPLED_MASKS // 2, np.random.default_rng(0).permutation(size)
    return np.vstack([np.eye(size, dtype=bool)[order[:half]], order < np.linspace(2, size, half)[:, None]])


def ours(classifier, work, text, example, masks):
    if work == "masks":
        probe = Probe(classifier, classifier.encode(example.source), target=1)
        return probe.log_odds(probe.logits(masks))
    return explain(text, classifier, work, unit="token", target=1, score=False).scores


def one_text(peers, classifiers, work, example):
    text, masks = example.source.text, sampled_masks(len(example.units))
    peer_seconds, expected = timed(getattr(peers, work), text, *([masks] if work == "masks" else []))
    row = {"tokens": example.token_count, "peer_seconds": peer_seconds}
    for precision, classifier in classifiers.items():
        seconds, answer = timed(ours, classifier, work, text, example, masks)
        row[precision] = {
            "seconds": seconds,
            "largest_difference": float(np.abs(answer - expected).max()),
            "correlation": float(np.corrcoef(answer, expected)[0, 1]),
        }
        if work == "masks":
            row[precision]["gflops"] = len(masks) * flops_per_pass(peers.model, example.token_count) / seconds / 1e9
            row[precision]["peak_gflops"] = peak_flops(precision, classifier.info.device) / 1e9
    return row


def peak_flops(precision, device):
    """The best rate of a large matrix product, by torch's own kernel or the one that we use."""
    inputs, weight = (
        torch.randn(2048, 768, dtype=DTYPES[precision], device=device),
        torch.randn(3072, 768, device=device),
    )
    products = [Dense(weight, None, inputs.dtype), partial(torch.nn.functional.linear, weight=weight.to(inputs.dtype))]
    seconds = min(timed(lambda p=product: p(inputs)[0, 0].item())[0] for product in products for _ in range(10))
    return 2 * 2048 * 768 * 3072 / seconds


def flops_per_pass(model, tokens):
    """What we compute: the matrix products and attention of every layer but the last."""
    layers, width = model.config.num_hidden_layers, model.config.hidden_size
    weights = sum(w.numel() for name, w in model.named_parameters() if ".layer." in name and w.ndim == 2) / layers
    return (layers - 1) * (2 * weights * tokens + 4 * tokens**2 * width)


def as_table(cases, precisions):
    rows = []
    for work, texts in [(name, group) for name in PEERS for group in cases.get(name, ())]:
        row = [work, PEERS[work], median(t["tokens"] for t in texts), f"{median(t['peer_seconds'] for t in texts):.1f}"]
        for precision in precisions:
            own = [t[precision] for t in texts]
            cell = f"**{median(t['peer_seconds'] / t[precision]['seconds'] for t in texts):.1f}x**"
            if work == "masks":
                peak = max(o["peak_gflops"] for o in own)
                cell += f" ({median(o['gflops'] for o in own) / peak:.0%} of {peak:.0f} GFLOPS)"
            row += [
                cell,
                f"{max(o['largest_difference'] for o in own):.0e} (r {min(o['correlation'] for o in own):.3f})",
            ]
        rows.append(row)
    return table(["work", "peer", "tokens", "peer, s", *(h for p in precisions for h in (p, "differs by"))], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the result, such as reviews")
    parser.add_argument("model")
    parser.add_argument("texts", help="a CSV file with a column `text`")
    parser.add_argument("--tokens", type=int, nargs="*", default=[30, 130, 500], help="for shap, ig and occlusion")
    parser.add_argument("--mask-tokens", type=int, nargs="*", default=[64, 400], help="for the masks")
    parser.add_argument("--precisions", nargs="+", default=["fp32"])
    parser.add_argument("--count", type=int, default=3, help="texts at each length")
    parser.add_argument("--only", nargs="+", choices=PEERS, help="measure these again, and keep the other rows")
    given = parser.parse_args()

    classifiers = {precision: load_classifier(given.model, precision=precision) for precision in given.precisions}
    first, texts = classifiers[given.precisions[0]], read_texts(given.texts)
    peers = Peers(given.model, first.info.device)
    warm_up = nearest(first, ["A short trial was run, and it went well."], 0, 1)[0]
    stored = ROOT / "baselines" / f"speed-{given.name}.json"
    cases = json.loads(stored.read_text())["results"] if given.only else {}
    for work in given.only or PEERS:
        one_text(peers, classifiers, work, warm_up)
        lengths = given.mask_tokens if work == "masks" else given.tokens
        cases[work] = [
            [one_text(peers, classifiers, work, e) for e in nearest(first, texts, n, given.count)] for n in lengths
        ]
        record = save_baseline(stored.stem, cases)
    fill_in("performance.md", stored.stem, as_table(cases, given.precisions), record)


if __name__ == "__main__":
    main()
