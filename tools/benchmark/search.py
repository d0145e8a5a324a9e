"""How faithful rank-search and grounded are, beside the baselines on the same texts."""

import random

import numpy as np
from mock_openai import MockOpenAI, hypotheses, hypothesis

from benchmark.common import free_llm, mean_with_margin, read_texts
from llm_explainer import explain, load_classifier
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.example import TextInput

BLACK_BOX, RANDOM_PHRASES = "rank-search, 250 calls, no gradients", "grounded, random phrases"
BUDGETS = {f"rank-search, {calls} calls": calls for calls in (100, 140, 1000)} | {BLACK_BOX: 250}
BASELINES = ["shap", "ig", "occlusion"]
# A row's name begins with its method.
ROWS = ["random", *BASELINES, "rank-search", "grounded", RANDOM_PHRASES, *BUDGETS]
METRICS = ["AOPC", "gap", "gap, deleting"]


class Remembering(Classifier):
    """Runs each mask once for all the rows of a text, and can hide the classifier's gradients."""

    def __init__(self, classifier):
        self._classifier, self._answers, self.hides_gradients = classifier, {}, False

    def encode(self, source):
        example = self._classifier.encode(source)
        black_box = example.classifier.model_copy(update={"abilities": ()})
        return example.model_copy(update={"classifier": black_box}) if self.hides_gradients else example

    def logits(self, example, masks, removal):
        known = self._answers.setdefault((example.source.text, removal), {})
        if new := [mask for mask in masks if mask.tobytes() not in known]:
            answers = self._classifier.logits(example, np.array(new), removal)
            known.update(zip([mask.tobytes() for mask in new], answers, strict=True))
        return np.array([known[mask.tobytes()] for mask in masks])

    def blend(self, example, keep, baseline, target):
        return self._classifier.blend(example, keep, baseline, target)


def random_hypotheses(example):
    """A behaviour for the mock. Like the embedded LLM, it states two hypotheses a round, on up to three words each."""
    generator, words = random.Random(0), [unit.text.casefold() for unit in example.units]
    runs = [words[first : first + length] for first in range(len(words)) for length in (1, 2, 3)]
    phrases = list(dict.fromkeys(" ".join(run) for run in runs if all(word[0].isalnum() for word in run)))

    def stated():
        phrase = phrases.pop(generator.randrange(len(phrases)))
        return hypothesis(phrase, direction=generator.choice(["supports", "opposes"]))

    return lambda _request: hypotheses(stated(), stated())


def figures_of(name, classifier, text):
    classifier.hides_gradients = name == BLACK_BOX
    with MockOpenAI() as server:
        server.behaviour = random_hypotheses(classifier.encode(TextInput(text=text)))
        options = free_llm(server) if name == RANDOM_PHRASES else {"max_calls": BUDGETS.get(name)}
        result = explain(text, classifier, name.partition(",")[0], target=1, cache=False, **options)
    masking, deletion = result.faithfulness.masking, result.faithfulness.deletion
    return dict(zip(METRICS, [masking.aopc, masking.gap, deletion.gap], strict=True)) | {
        "calls": result.classifier_calls,
        "confident": max(result.probability, 1 - result.probability) >= 0.9,
        "flip": masking.flip or len(result.units),
        "dropped": result.findings.dropped if result.findings else 0,
    }


def paired_differences(column):
    """Both methods against the best baseline by each metric, and the other budgets against SHAP."""
    best = {metric: max(BASELINES, key=lambda name: column(name, metric).mean()) for metric in METRICS}
    pairs = [(name, best[metric], metric) for name in ("rank-search", "grounded") for metric in METRICS]
    for a, b, metric in [*pairs, *((name, "shap", "gap") for name in BUDGETS), ("grounded", RANDOM_PHRASES, "gap")]:
        difference = mean_with_margin(column(a, metric) - column(b, metric))
        yield {"A": a, "B": b, "measure": metric, "A minus B, paired": difference}


def measure_search(work, model, texts, *, count=16, precision="fp32"):
    """The faithfulness of rank-search and grounded, beside the baselines.

    It takes --count texts in a seeded random order. The classifier needs gradients and a mask token.
    """
    classifier = load_classifier(model, precision=precision)
    texts, found = read_texts(texts), []
    for number, text in enumerate(random.Random(0).sample(texts, len(texts))[:count]):
        shared = Remembering(classifier)
        found.append({name: work.piece(f"text {number}, {name}", figures_of, name, shared, text) for name in ROWS})

    def column(name, figure):
        return np.array([text[name][figure] for text in found])

    confident = column("random", "confident")
    yield [
        {f"{len(found)} texts": name, "calls": round(column(name, "calls").mean())}
        | {metric: mean_with_margin(column(name, metric)) for metric in METRICS}
        | {f"flips, {confident.sum()} texts": int(column(name, "flip")[confident].sum())}
        for name in ROWS
    ]
    yield list(paired_differences(column))
    dropped = " and ".join(str(column(name, "dropped").sum()) for name in ("grounded", RANDOM_PHRASES))
    yield f"Of at most {4 * len(found)} hypotheses each, the LLM and the random phrases had {dropped} dropped."
