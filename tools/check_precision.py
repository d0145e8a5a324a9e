"""Would a lower precision change a conclusion? Compares it with fp32 on single-token effects and on AOPC."""

import argparse

import numpy as np
from corpus import read_texts
from provenance import fill_in, save_baseline, table

from llm_explainer import load_classifier
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.faithfulness.metrics import measure
from llm_explainer.methods.settings import MethodSettings
from llm_explainer.methods.simple import occlusion


def compare(classifiers, text):
    probes = [Probe(c, c.encode(TextInput(text=text, unit="token")), target=1) for c in classifiers]
    exact, rough = (np.array(occlusion(probe, MethodSettings()).scores) for probe in probes)
    first, second = (measure(probe, exact.tolist(), "mask", exact=False) for probe in probes)
    return {
        "aopc_error": abs(first.aopc - second.aopc),
        "flip_kept": first.flip == second.flip,
        "signs_kept": float(np.mean(np.sign(exact) == np.sign(rough))),
        "top_ten_kept": set(np.argsort(-abs(exact))[:10]) == set(np.argsort(-abs(rough))[:10]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("model")
    parser.add_argument("texts")
    parser.add_argument("--precision", default="bf16")
    parser.add_argument("--count", type=int, default=15)
    given = parser.parse_args()
    classifiers = [load_classifier(given.model, precision=precision) for precision in ("fp32", given.precision)]
    texts = read_texts(given.texts)
    rows = [compare(classifiers, texts[n]) for n in np.linspace(0, len(texts) - 1, given.count).astype(int)]
    summary = [
        len(rows),
        f"{max(row['aopc_error'] for row in rows):.4f}",
        sum(row["flip_kept"] for row in rows),
        f"{np.mean([row['signs_kept'] for row in rows]):.1%}",
        sum(row["top_ten_kept"] for row in rows),
    ]
    header = [given.name, "largest AOPC error", "same flip", "single-token signs kept", "same top ten"]
    name = f"precision-{given.name}"
    fill_in("performance.md", name, table(header, [summary]), save_baseline(name, rows))


if __name__ == "__main__":
    main()
