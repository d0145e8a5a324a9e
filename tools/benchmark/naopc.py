"""Measures on the texts that Edin et al. published, each with a classifier's logits under every mask."""

import gzip
import json

import numpy as np

from benchmark.common import faithfulness_of, mean_with_margin
from llm_explainer import explain
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.example import ClassifierInfo, Example, Span

INFO = ClassifierInfo(name="naopc", labels=("negative", "positive"), activation="softmax", mask_token="[MASK]")


class Table(Classifier):
    """A classifier that looks its answers up. Each letter of the text stands for one word."""

    def __init__(self, logits):
        self._logits = np.array(logits)

    def encode(self, source):
        units = tuple(Span(text=letter, start=n, end=n + 1) for n, letter in enumerate(source.text))
        return Example(classifier=INFO, source=source, units=units, spellings=tuple(source.text))

    def logits(self, example, masks, removal):
        return self._logits[masks @ (1 << np.arange(masks.shape[1]))]


def errors_on(published):
    text, table = "x" * published["n_units"], Table(published["logits"])
    limits = explain(text, table, "random", target=1, normalise=True).faithfulness.limits
    errors = {f"{end} limit": [abs(getattr(limits, end) - published[f"{end}_limit"])] for end in ("upper", "lower")}
    errors |= {"comprehensiveness": [], "sufficiency": []}  # some texts were published with no explanation
    for theirs in published["explanations"]:
        # Those that were published without scores were measured in the order of the text.
        values = range(len(text), 0, -1) if np.isnan(theirs["values"]).all() else theirs["values"]
        ours = faithfulness_of(values, text, table)
        for name in ("comprehensiveness", "sufficiency"):
            errors[name].append(abs(getattr(ours, name) - theirs[name]))
    return errors


def measure_published_metrics(work, data):
    """Our metrics against those that Edin et al. published."""
    with gzip.open(data, "rt") as lines:
        found = [work.piece(f"text {number}", errors_on, json.loads(line)) for number, line in enumerate(lines)]
    errors = {name: [error for text in found for error in text[name]] for name in found[0]}
    work.check(all(error <= 1e-5 for each in errors.values() for error in each), "every error is within 1e-5")
    yield [{"metric": name, "compared": len(e), "largest error": f"{max(e):.1e}"} for name, e in errors.items()]


def regrets_on(published):
    """How far each order's gap falls short of the best there is: ours, and then the published ones."""
    best, size = published["upper_limit"] - published["lower_limit"], published["n_units"]
    ours = explain("x" * size, Table(published["logits"]), "rank-search", target=1, max_calls=4 * size)
    theirs = [each for each in published["explanations"] if not np.isnan(each["values"]).all()]
    gaps = {each["method"]: each["comprehensiveness"] - each["sufficiency"] for each in theirs}
    return {method: best - gap for method, gap in {"rank-search": ours.faithfulness.main.gap, **gaps}.items()}


def measure_black_box(work, data, *, first_line=1):
    """The regret of rank-search with no gradients and four calls a word.

    It takes every second line. Tune with --first-line 0, and report the others.
    """
    with gzip.open(data, "rt") as lines:
        texts = [json.loads(line) for line in lines][first_line::2]
    found = [work.piece(f"text {number}", regrets_on, text) for number, text in enumerate(texts)]
    regrets = {name: [text[name] for text in found if name in text] for each in found for name in each}
    best = sorted(regrets, key=lambda name: np.mean(regrets[name]))[:4]
    yield [{"method": name, "texts": len(regrets[name]), "regret": mean_with_margin(regrets[name])} for name in best]
