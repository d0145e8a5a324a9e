"""The quality gate: `rank-search` must not get worse on long texts, with gradients or without.

It explains seeded texts at fixed budgets of classifier calls, and holds the means to recorded levels. Only results are
judged, so the gate suits any search. Nothing is timed.

To set the levels and margins again, run this file (about five minutes) and paste what it prints over RECORDED:

    ./run python tests/test_search_quality.py

Do so after improving the search, so that the gain is kept, or after changing the classifiers or texts below.
"""

import functools
import math
import tempfile
from collections import Counter
from statistics import fmean, geometric_mean, stdev

import numpy as np
import pytest
import torch
import transformers as hf
from counting import Counting, CountingRelevance

from llm_explainer import explain, load_classifier

# For each classifier and budget: the level of each measure, and the margin by which it may be worse (see `record`).
RECORDED = {
    ("transformer", 100): {
        "gap": (0.791, 0.036),  # from 0.780 to 0.803
        "words to flip": (4.353, 0.872),  # from 4.112 to 4.703
        "prediction": (0.675, 0.151),  # from 0.627 to 0.743
        "gap under masking": (0.724, 0.051),  # from 0.708 to 0.740
    },
    ("transformer", 500): {
        "gap": (0.817, 0.026),  # from 0.806 to 0.824
        "words to flip": (4.032, 0.454),  # from 3.889 to 4.160
        "prediction": (0.739, 0.228),  # from 0.648 to 0.801
        "gap under masking": (0.726, 0.082),  # from 0.704 to 0.754
    },
    ("negation", 100): {
        "gap": (0.772, 0.030),  # from 0.767 to 0.784
        "words to flip": (3.658, 0.409),  # from 3.511 to 3.774
        "prediction": (0.714, 0.094),  # from 0.677 to 0.740
        "share found": (0.738, 0.024),  # from 0.730 to 0.745
    },
    ("negation", 500): {
        "gap": (0.846, 0.033),  # from 0.837 to 0.859
        "words to flip": (2.667, 0.193),  # from 2.612 to 2.733
        "prediction": (0.824, 0.083),  # from 0.802 to 0.851
        "share found": (0.855, 0.036),  # from 0.844 to 0.868
    },
    ("redundancy", 500): {
        "gap": (0.810, 0.097),  # from 0.768 to 0.844
        "words to flip": (2.591, 0.130),  # from 2.587 to 2.618
        "prediction": (0.730, 0.164),  # from 0.693 to 0.804
        "share found": (0.983, 0.036),  # from 0.974 to 0.993
    },
}
TEXTS = {  # how many are explained
    ("transformer", 100): 32,
    ("transformer", 500): 16,
    ("negation", 100): 120,
    ("negation", 500): 40,
    ("redundancy", 500): 24,
}

WORDS = [f"w{number}" for number in range(200)]
LENGTHS = [24, 40, 64, 100]
TOPIC = {word: number // 5 for number, word in enumerate(WORDS[:80])}  # 16 topics of 5 words; the rest mean nothing
WEIGHTS = (-0.87) ** np.arange(16)  # of the topics: for and against in turn, each weaker than the last


def exact(shape):
    """Factors for a classifier's weights that leave them as they are. `record` gives noisy ones instead."""
    return np.ones(shape)


def negation(factors):
    """Without gradients. A topic counts about once however often it comes up, and "not" reverses the next word."""
    weights = (4 * WEIGHTS * factors(len(WEIGHTS))).tolist()

    def log_odds(words):
        mentions = Counter()
        for before, word in zip(["", *words], words, strict=False):
            if word in TOPIC:
                mentions[TOPIC[word]] += -1 if before == "not" else 1
        return 0.1 + sum(weights[topic] * math.tanh(1.5 * count) for topic, count in mentions.items())

    return from_log_odds(log_odds)


def redundancy(factors):
    """Without gradients. Only the strongest word on each side counts, so it hides the others until it is removed."""
    weights = (6 * WEIGHTS * factors(len(WEIGHTS))).tolist()

    def log_odds(words):
        evidence = [0, *(weights[TOPIC[word]] for word in words if word in TOPIC)]
        return 0.1 + max(evidence) + min(evidence)

    return from_log_odds(log_odds)


def from_log_odds(log_odds):
    return load_classifier(lambda texts: [1 / (1 + math.exp(-log_odds(text.split()))) for text in texts])


@torch.no_grad()
def transformer(factors):
    """With gradients: a BERT with random weights, large enough to make it far from additive.

    It is not trained, since training would turn rounding errors into another model on each CPU. The weights come from
    RandomState, whose numbers stay the same from release to release.
    """
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "not", *WORDS]
    size = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = hf.BertForSequenceClassification(hf.BertConfig(vocab_size=len(vocabulary), **size))
    generator = np.random.RandomState(0)
    for name, weights in sorted(model.named_parameters()):
        if name.endswith(".weight") and "LayerNorm" not in name:
            # Places count for little, so that deleting a word is much like masking it.
            deviation = 0.03 if "position" in name or "token_type" in name else 0.3
            weights.copy_(torch.tensor(generator.normal(0, deviation, weights.shape) * factors(weights.shape)))
    # On random texts, the log-odds now have a mean near 0 and a deviation near 3.
    model.classifier.weight *= 6.4
    model.classifier.bias[1] = 1.9
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        hf.BertTokenizer(vocab={word: number for number, word in enumerate(vocabulary)}).save_pretrained(folder)
        return load_classifier(folder, device="cpu", precision="fp32")


@functools.cache
def classifier(name, factors=exact):
    return {"transformer": transformer, "negation": negation, "redundancy": redundancy}[name](factors)


def texts(model, count):
    """Both labels at each length. Each text is the surest of ten, since one word would flip a doubtful one."""
    generator = np.random.RandomState(0)
    for number in range(count):
        label, length = number % 2, LENGTHS[number // 2 % len(LENGTHS)]
        drawn = [" ".join(generator.choice(WORDS + ["not"] * 12, length)) for _ in range(10)]
        results = [explain(text, model, "random", target=label, score=False) for text in drawn]
        yield max(results, key=lambda result: result.probability).text


def share_found(result):
    """If the text has k topic words: their share of the k largest scores, of either sign."""
    topical = np.array([unit.text in TOPIC for unit in result.units])
    return topical[np.argsort(-np.abs(result.scores), kind="stable")[: topical.sum()]].mean()


def search(name, budget, run=0, factors=exact):
    """Always for label 1, so that the target wins in half of the texts and loses in the others."""
    model = classifier(name, factors)
    return [
        explain(text, model, "rank-search", target=1, max_calls=budget, seed=1000 * run + number)
        for number, text in enumerate(texts(model, TEXTS[name, budget]))
    ]


def measures(name, results):
    means = {
        "gap": fmean(result.faithfulness.deletion.gap for result in results),
        # A decision that never flips counts as all the words. A plain mean would follow those few texts.
        "words to flip": geometric_mean(result.faithfulness.deletion.flip or len(result.units) for result in results),
    }
    # And those that the search does not optimise.
    means["prediction"] = fmean(result.faithfulness.prediction or 0 for result in results)
    if name == "transformer":
        return means | {"gap under masking": fmean(result.faithfulness.masking.gap for result in results)}
    return means | {"share found": fmean(map(share_found, results))}


@pytest.mark.parametrize("names", [["transformer"], ["negation", "redundancy"]], ids=["gradients", "no gradients"])
def test_the_search_is_no_worse_than_recorded(names):
    losses, lines = [], []  # a loss of 1 is the whole margin, and a negative one is a gain
    for name, budget in (case for case in TEXTS if case[0] in names):
        results = search(name, budget)
        assert min(len(result.units) for result in results) >= 24
        assert 0.4 <= fmean(result.probability > 0.5 for result in results) <= 0.6
        assert max(result.classifier_calls for result in results) <= budget
        for measure, value in measures(name, results).items():
            level, margin = RECORDED[name, budget][measure]
            losses.append((value - level if measure == "words to flip" else level - value) / margin)
            lines.append(f"{name}, {budget} calls, {measure}: {value:.3f} against {level}, loss {losses[-1]:.2f}")
    table = "\n".join(lines)
    assert max(losses) <= 1, f"a measure is worse by more than its margin:\n{table}"
    # Chance seldom moves all the measures the same way: their mean loss has a standard deviation of 0.15 or less.
    assert fmean(losses) <= 0.5, f"the measures are worse by more than half their margins on average:\n{table}"


@pytest.mark.parametrize(("budget", "least_gap"), [(16, 0.48), (32, 0.65)])
def test_far_fewer_calls_than_words_find_the_words_that_matter(budget, least_gap):
    """It reaches 0.55 and 0.74. Removing sentences and halving the strongest would reach 0.40 and 0.56."""
    model = classifier("negation")
    results = [explain(text, model, "rank-search", target=1, max_calls=budget) for text in texts(model, 40)]
    assert fmean(result.faithfulness.deletion.gap for result in results) > least_gap


@pytest.mark.parametrize("wrapper", [Counting, CountingRelevance])
@pytest.mark.parametrize(("name", "budget"), TEXTS)
def test_no_call_goes_uncounted(name, budget, wrapper):
    for text in texts(classifier(name), 3):
        model = wrapper(classifier(name))
        result = explain(text, model, "rank-search", max_calls=budget, score=False)
        assert 0 < model.passes <= result.classifier_calls <= budget


def noisy(run):
    """Factors that differ from 1 by about 1e-7 to 1e-4: another CPU's rounding, and far more."""
    generator = np.random.RandomState(run)
    return lambda shape: generator.normal(1, 10.0 ** (run % 4 - 7), shape)


def record():
    """A level is the mean of 12 runs, each with its own seeds and noise, and its margin is 5 standard deviations.

    Two margins have a floor, for events that are too rare for 12 runs to show. Words to flip get 5%, since they move
    in whole words. The gap without gradients gets 0.03, since now and then one text loses 0.3 or more.
    """
    hf.logging.disable_progress_bar()
    print("RECORDED = {")
    for name, budget in TEXTS:
        runs = [measures(name, search(name, budget, run, noisy(run))) for run in range(1, 13)]
        print(f'    ("{name}", {budget}): {{')
        for measure in runs[0]:
            values = [run[measure] for run in runs]
            level = fmean(values)
            floors = {"words to flip": 0.05 * level, "gap": 0 if name == "transformer" else 0.03}
            margin = max(5 * stdev(values), floors.get(measure, 0))
            print(f'        "{measure}": ({level:.3f}, {margin:.3f}),  # from {min(values):.3f} to {max(values):.3f}')
        print("    },")
    print("}")


if __name__ == "__main__":
    record()
