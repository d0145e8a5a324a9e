"""Colour stays off what is within the noise."""

import numpy as np
import pytest
from scipy.special import expit

from llm_explainer import explain
from llm_explainer.core.explanation import Attribution
from llm_explainer.explainers.baselines.simple import Occlusion
from llm_explainer.report import wording

TEXT = "a good but slow film"


def good(texts):
    return [0.88 if "good" in text.split() else 0.12 for text in texts]


def coloured(result):
    return [part.text for part in wording.stretches(result) if part.colour]


@pytest.fixture
def with_noise(monkeypatch):
    found = Attribution(scores=[0.1, 2, -0.05, -0.5, 0], score_noise=0.1)
    monkeypatch.setattr(Occlusion, "attribute", lambda *_: found)


@pytest.mark.usefixtures("with_noise")
def test_a_methods_own_noise_is_neither_coloured_nor_listed_but_keeps_its_score():
    result = explain(TEXT, good, "occlusion")
    facts = dict(wording.facts(result))
    assert (coloured(result), result._repr_html_().count("background")) == (["good", "slow"], 2)
    assert (facts["for"], facts["against"]) == ('"good" +2', '"slow" -0.5')
    assert facts["noise"] == "up to 0.1, which leaves 2 words without colour"
    assert result.scores[0] == 0.1


def test_a_noisy_classifiers_noise_is_not_coloured_for_any_method():
    generator = np.random.default_rng(1)

    def noisy(texts):
        return [expit(generator.normal(4 * ("good" in text) - 2, 0.1)) for text in texts]

    for method in ("occlusion", "lime", "shap"):
        results = [explain(TEXT, noisy, method, score=False) for _ in range(25)]
        assert all(all(result.scores) and "good" in coloured(result) for result in results)
        assert sum(len(coloured(result)) - 1 for result in results) <= 5  # of 100; the noise is itself an estimate
    assert "noise" not in dict(wording.facts(explain(TEXT, good, "lime")))
