"""What users of other explainers report, for each method and for the default scheme."""

import gc
import logging
import random
import sys

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from scipy.special import expit

from llm_explainer import explain
from llm_explainer.explainers.registry import ALGORITHMS

EVERY = [*ALGORITHMS, "grounded", "paper-token"]
UNSIGNED = ("attention", "random")
WORDS = ["Unblinded", "double-blind", "p<0.05", "don't", "👩‍🔬", "好", "سلام", "ﬁlm"]


@pytest.fixture(params=EVERY)
def method(request, converse):
    def run(text, model, **options):
        return converse(text, request.param, model, max_calls=60, **options)

    run.name = request.param
    return run


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_units_are_the_users_words_and_slice_the_text(method, saved, family):
    text = "  ".join(WORDS)
    assert [text[unit.start : unit.end] for unit in method(text, saved(family), unit="word").units] == WORDS


def test_sentences_survive_abbreviations_and_decimals(method, saved):
    sentences = ["A drug, e.g. this, vs. 0.5 mg.", "It is good."]
    assert [unit.text for unit in method(" ".join(sentences), saved(), unit="sentence").units] == sentences


def test_a_pairs_texts_are_attributed_apart(method, planted):
    result = method("the film", planted, pair="is good", target=1)
    assert [(unit.segment, unit.start) for unit in result.units] == [(0, 0), (0, 4), (1, 0), (1, 3)]
    assert method.name in UNSIGNED or np.argmax(result.scores) == 3


def test_two_labels_get_opposite_scores(method, saved):
    first, second = (np.array(method(f"{tiny.TEXT} and the film is bad", saved(), target=t).scores) for t in (0, 1))
    assert first.any()
    assert first == pytest.approx(second if method.name in UNSIGNED else -second, abs=2e-4)


def test_a_multi_label_model_is_read_through_its_sigmoid(method, saved):
    folder = saved(num_labels=3, problem_type="multi_label_classification")
    inputs = hf.AutoTokenizer.from_pretrained(folder)("good film", return_tensors="pt")
    logit = hf.AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits[0, 2].item()
    assert method("good film", folder, target=2).probability == pytest.approx(expit(logit), abs=1e-5)


def test_a_seed_decides_all_and_the_caller_is_left_as_found(method, saved):
    pipeline, text = hf.pipeline("text-classification", saved()), f"{tiny.TEXT} and the film is bad"
    pipeline.model.train()

    def state():
        parameters = [(p.requires_grad, p.grad, p.sum().item()) for p in pipeline.model.parameters()]
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        logs = logging.root.level, list(logging.root.handlers), hf.logging.get_verbosity()
        return pipeline.model.training, parameters, generators, logs

    before, first = state(), method(text, pipeline, seed=5, cache=False)
    assert state() == before
    np.random.seed(1), torch.manual_seed(1), random.seed(1), explain("bad plot", pipeline, "lime")
    assert method(text, pipeline, seed=5, cache=False).scores == first.scores


def test_a_thousand_explanations_leave_nothing_behind(converse, planted, server):
    def held_after(numbers):
        for number in numbers:
            converse(
                f"good {number}", EVERY[number % len(EVERY)], planted, max_calls=8, ig_steps=2, score=number % 5 < 1
            )
        server.requests.clear(), server.headers.clear(), server._count.cache_clear(), gc.collect()
        return np.array([len(gc.get_objects()), sys.getallocatedblocks()])

    # Fewer than one for each explanation of any one method, once the bounded caches have filled.
    objects, blocks = -held_after(range(280)) + held_after(range(280, 1000))
    assert objects < 80
    assert blocks < 720
