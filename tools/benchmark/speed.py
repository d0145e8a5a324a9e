"""Our time beside that of stock shap and captum, on the same texts in one warm process."""

from functools import partial
from itertools import product
from statistics import median

import numpy as np
import shap
import torch
import transformers
from captum.attr import FeatureAblation, LayerIntegratedGradients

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
        our_scores(classifier, "grounded", text, llm="gpt-4o", base_url=server.url, max_calls=100)
    return (
        f"With a mock LLM that states all 12 hypotheses, `grounded` read {server.input_tokens:,} tokens and wrote "
        f"{server.output_tokens:,}: ${server.bill():.3f} at GPT-4o's prices."
    )


def measure_search_cost(work, model, texts, *, tokens=400, count=2):
    """The time and price of rank-search and grounded.

    It times --count texts of about --tokens beside stock SHAP and IG, and needs a quiet machine.
    """
    classifier, peers = load_classifier(model), Peers(model)
    ways = {"stock SHAP": peers.shap, "stock IG": peers.ig}
    for calls in (100, 140):
        ways[f"rank-search, {calls} calls"] = partial(our_scores, classifier, "rank-search", max_calls=calls)
    ways["grounded, embedded LLM"] = partial(our_scores, classifier, "grounded")

    def time_each_way(text):
        return {name: timed(way, text)[0] for name, way in ways.items()}

    time_each_way(WARM_UP)
    chosen = [example.source.text for example in nearest(classifier, texts, tokens, count)]
    times = [work.piece(f"text {number}", time_each_way, text) for number, text in enumerate(chosen)]
    yield [
        {f"{count} texts of about {tokens} tokens": name, "seconds": f"{median(t[name] for t in times):.1f}"}
        | {f"of {peer}'s": f"{median(t[name] / t[f'stock {peer}'] for t in times):.2f}" for peer in ("SHAP", "IG")}
        for name in ways
    ]
    yield work.piece("the price", price_of_grounded, classifier, chosen[0])
