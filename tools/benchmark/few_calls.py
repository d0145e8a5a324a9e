"""The search on a black box with few calls, beside ContextCite's method with twice as many."""

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

from benchmark.common import faithfulness_of, mean_with_margin
from benchmark.faithfulness import both_labels, fresh_deletions, open_classifier, prediction_of
from llm_explainer import explain, load_classifier
from llm_explainer.core.example import TextInput

PEER_CALLS = (32, 64, 256)
SOURCES = ("sentence", "word")
# Each `max_calls` of ours, and the peer's calls. The findings leave much of their share unused, so 160 sends about 128.
MATCHES = {16: 32, 32: 64, 128: 256, 160: 256}
LABEL_CALLS = 128
FIGURES = ("gap", "prediction")


class BlackBox:
    """A classifier as a plain function of strings, which counts those that it is sent."""

    def __init__(self, classifier, *, labels_only=False):
        self._classifier, self._labels_only, self.sent = classifier, labels_only, 0

    def __call__(self, texts):
        self.sent += len(texts)
        chances = softmax([self._logits(text) for text in texts], axis=1)
        return np.eye(chances.shape[1])[chances.argmax(axis=1)] if self._labels_only else chances

    def _logits(self, text):
        # A blank text is refused as an input, so the classifier gets it by a deletion.
        if text.strip():
            return self._classifier.predict(TextInput(text=text))
        return self._classifier.logits(self._classifier.encode(TextInput(text="a")), np.ones((1, 1), bool), "delete")[0]


def context_cite(model, example, source, calls):
    """Each word's score by the method of Cohen-Wang et al. 2024, with the solver's settings as in their code.

    Each source is kept with probability 1/2, and a Lasso is fitted to the logit of the probability. A sentence's weight
    is shared by its words. A smaller budget gets the first removals of a larger one.
    """
    starts = [unit.start for unit in model.encode(TextInput(text=example.source.text, unit=source)).units]
    source_of = np.searchsorted(starts, [unit.start for unit in example.units], side="right") - 1
    kept = np.random.default_rng([len(example.source.text), 1]).random((calls, len(starts))) < 0.5
    odds = np.diff(model.logits(example, ~kept[:, source_of], "delete")).ravel()
    scaler = StandardScaler().fit(kept)
    weights = Lasso(alpha=0.01).fit(scaler.transform(kept), odds).coef_ / scaler.scale_
    return weights[source_of] / np.bincount(source_of)[source_of]


def judged(model, example, scores, calls):
    """The scorer would take equal scores in the order of the text, from both ends. Here they get one random order."""
    text = example.source.text
    ranks = np.lexsort((np.random.default_rng([len(text), 2]).random(len(scores)), scores)).argsort()
    in_order = (ranks - np.sum(np.less(scores, 0)) + 0.5) / len(scores)
    gap = faithfulness_of(in_order.tolist(), text, model).gap
    return {"calls": calls, "gap": gap, "prediction": prediction_of(scores, *fresh_deletions(model, example))}


def peer_figures(classifier, text):
    model = load_classifier(BlackBox(classifier))
    example = model.encode(TextInput(text=text))
    return {
        peer_name(source, calls): judged(model, example, context_cite(model, example, source, calls), calls)
        for calls in PEER_CALLS
        for source in SOURCES
    }


def own_figures(classifier, text):
    """Each search gets a function that it has not met, and so pays for all its set-up."""
    model = load_classifier(BlackBox(classifier))
    example = model.encode(TextInput(text=text))

    def row(calls, *, labels_only=False):
        box = BlackBox(classifier, labels_only=labels_only)
        result = explain(text, box, "rank-search", target=1, max_calls=calls, score=False, cache=False)
        return judged(model, example, result.scores, box.sent)

    rows = {own_name(calls): row(calls) for calls in MATCHES}
    return rows | {f"{own_name(LABEL_CALLS)}, labels only": row(LABEL_CALLS, labels_only=True)}


def own_name(calls):
    return f"rank-search, at most {calls}"


def peer_name(source, calls):
    return f"ContextCite on {source}s, {calls}"


def measure_few_calls(work, model, texts, *, count=50, train="", answers=""):
    """The search on a black box, beside ContextCite's method with twice the calls.

    MODEL can also be tf-idf or trees, which are fitted to the labelled file --train, or the .toml file of a prompt
    that costs nothing and has two labels. --answers names a file that keeps a model's answers between measurements.
    """
    classifier = open_classifier(model, train, None, answers and f"{answers}.sqlite")
    found = [
        work.piece(f"search {number}", own_figures, classifier, text)
        | work.piece(f"peer {number}", peer_figures, classifier, text)
        for number, text in enumerate(both_labels(texts, count, classifier))
    ]

    def column(name, figure):
        return np.array([text[name][figure] for text in found])

    def lead(calls, figure):
        ours, peers = own_name(calls), [peer_name(source, MATCHES[calls]) for source in SOURCES]
        best = max(peers, key=lambda name: column(name, figure).mean())
        difference = mean_with_margin(column(ours, figure) - column(best, figure))
        return {"measure": figure, "A": ours, "B, the peer's better form": best, "A minus B, paired": difference}

    yield [
        {f"{len(found)} texts": name, "calls sent": round(column(name, "calls").mean())}
        | {figure: mean_with_margin(column(name, figure)) for figure in FIGURES}
        for name in found[0]
    ]
    yield [lead(calls, figure) for figure in FIGURES for calls in MATCHES]
