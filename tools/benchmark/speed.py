"""Our time beside that of stock shap and captum, on the same texts in one warm process."""

import random
from collections import defaultdict
from functools import partial
from itertools import product
from statistics import median

import numpy as np
import shap
import torch
import transformers
from captum.attr import FeatureAblation, LayerIntegratedGradients
from scipy.special import expit

from benchmark.common import billing_mock, read_texts, timed
from llm_explainer import explain, load_classifier
from llm_explainer.core.example import TextInput

WARM_UP = "A short trial was run, and it went well."
BATCH = 10  # Captum's defaults, of one and of everything, are both slower.


class Peers:
    """Stock shap and captum, each as its own documentation shows it. Both score tokens in log-odds of label 1."""

    def __init__(self, name):
        self.pipeline = transformers.pipeline("text-classification", name, top_k=None, dtype=torch.float32)
        self.model, self.tokenizer = self.pipeline.model, self.pipeline.tokenizer

    def _log_odds(self, ids):
        logits = self.model(ids).logits
        return logits[:, 1] - logits[:, 0]

    def _ids_and_baseline(self, text, replacement):
        ids = self.tokenizer(text, return_tensors="pt")["input_ids"].to(self.model.device)
        baseline = ids.clone()
        baseline[:, 1:-1] = replacement
        return ids, baseline

    def shap(self, text):
        explainer = shap.Explainer(shap.models.TransformersPipeline(self.pipeline, rescale_to_logits=True))
        return explainer([text], max_evals=500, silent=True).values[0, 1:-1, 1]

    def ig(self, text):
        ids, baseline = self._ids_and_baseline(text, self.tokenizer.pad_token_id)
        method = LayerIntegratedGradients(self._log_odds, self.model.get_input_embeddings())
        values, _ = method.attribute(
            ids, baseline, n_steps=30, internal_batch_size=BATCH, return_convergence_delta=True
        )
        return values.sum(2)[0, 1:-1].tolist()

    def occlusion(self, text):
        ids, baseline = self._ids_and_baseline(text, self.tokenizer.mask_token_id)
        return FeatureAblation(self._log_odds).attribute(ids, baseline, perturbations_per_eval=BATCH)[0, 1:-1].tolist()


def nearest(classifier, texts, tokens, count):
    """The examples closest to a length, among those that the classifier reads whole."""
    examples = [classifier.encode(TextInput(text=text, unit="token")) for text in read_texts(texts)]
    whole = [example for example in examples if not example.unread]
    return sorted(whole, key=lambda example: abs(example.token_count - tokens))[:count]


def our_scores(classifier, method, text, **options):
    return explain(text, classifier, method, target=1, score=False, cache=False, **options).scores


def race(peer, classifiers, method, text):
    """Time the peer and then each of our precisions, and compare their scores."""
    peer_seconds, expected = timed(peer, text)
    found = {"peer_seconds": peer_seconds}
    for precision, classifier in classifiers.items():
        seconds, scores = timed(our_scores, classifier, method, text, unit="token")
        difference, correlation = np.abs(np.subtract(scores, expected)).max(), np.corrcoef(scores, expected)[0, 1]
        found[precision] = {"ratio": peer_seconds / seconds, "difference": difference, "correlation": correlation}
    return found


def measure_speed(work, model, texts, *, tokens=(30, 130), count=3, precisions=("fp32",)):
    """Our SHAP, IG and occlusion against stock shap and captum.

    It times --count texts at each length in --tokens, and needs a quiet machine.
    """
    classifiers = {precision: load_classifier(model, precision=precision) for precision in precisions}
    peers, rows = Peers(model), []
    for method, length in product(["shap", "ig", "occlusion"], tokens):
        race_on = partial(race, getattr(peers, method), classifiers, method)
        race_on(WARM_UP)
        examples = nearest(classifiers[precisions[0]], texts, length, count)
        races = [work.piece(f"{method}, {length}, text {n}", race_on, e.source.text) for n, e in enumerate(examples)]
        row = {"method": method, "tokens": round(median(example.token_count for example in examples))}
        row["peer, s"] = f"{median(each['peer_seconds'] for each in races):.1f}"
        for precision in precisions:
            ours = {name: [each[precision][name] for each in races] for name in races[0][precision]}
            row[precision] = f"**{median(ours['ratio']):.1f}x**"
            row[f"{precision} differs by"] = f"{max(ours['difference']):.0e} (r {min(ours['correlation']):.3f})"
        rows.append(row)
    yield rows


def price_of_grounded(classifier, text):
    with billing_mock() as server:
        our_scores(classifier, "grounded", text, llm="gpt-4o", base_url=server.url)
    return (
        f"With a mock LLM that tests all 12 edits, `grounded` read {server.input_tokens:,} tokens and wrote "
        f"{server.output_tokens:,}: ${server.bill():.3f} at GPT-4o's prices."
    )


def measure_default_speed(work, model, texts, *, tokens=400, count=3):
    """The default explanation's time, with its findings and scores, beside stock SHAP's with neither.

    It times --count texts of about --tokens in fp32, and needs a quiet machine.
    """
    classifier, peers = load_classifier(model), Peers(model)
    ways = {
        "stock SHAP": peers.shap,
        "explain()": partial(explain, model=classifier),
        "explain(), not scored": partial(explain, model=classifier, score=False),
        "lrp, not scored": partial(explain, model=classifier, method="lrp", score=False),
    }

    def time_each_way(text):
        return {name: timed(way, text)[0] for name, way in ways.items()}

    time_each_way(WARM_UP)
    examples = nearest(classifier, texts, tokens, count)
    times = [work.piece(f"text {n}", time_each_way, example.source.text) for n, example in enumerate(examples)]
    heading = f"{count} texts of about {round(median(example.token_count for example in examples))} tokens"
    yield [
        {heading: name, "seconds": f"{median(each[name] for each in times):.2f}"}
        | {"times sooner than SHAP": f"{median(each['stock SHAP'] / each[name] for each in times):.1f}"}
        for name in ways
    ]
    yield work.piece("the price", price_of_grounded, classifier, examples[0].source.text)


def measure_overhead(work, texts, *, count=50):
    """Our own time for a default explanation, with a classifier that takes next to none. It needs a quiet machine."""
    weights = defaultdict(partial(random.Random(0).gauss, 0, 0.3))
    spent = []

    def predict(batch):
        seconds, sums = timed(lambda: [sum(map(weights.__getitem__, text.split())) for text in batch])
        spent.append(seconds)
        return expit(3 * np.tanh(np.array(sums) / 3))

    def overhead(text):
        spent.clear()
        seconds, result = timed(explain, text, predict)
        return [seconds - sum(spent), len(result.units)]

    overhead(WARM_UP * 3)
    seconds, units = np.median(work.piece("texts", lambda: [*map(overhead, read_texts(texts)[:count])]), axis=0)
    yield [{"texts": count, "median words": round(units), "median seconds": f"{seconds:.3f}"}]
