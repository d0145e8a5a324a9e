import re
import sys

import numpy as np
import pytest
import shap
import tiny
import torch
import transformers as hf
from captum.attr import LayerIntegratedGradients

from llm_explainer import explain, explain_each
from llm_explainer.explainers.registry import ALGORITHMS

MEASURED = ["rank-search", "shap", "ig", "occlusion", "lime"]


@pytest.mark.parametrize("unit", ["token", "word"])
@pytest.mark.parametrize(
    ("kind", "method"), [("bert", m) for m in MEASURED] + [("function", m) for m in MEASURED if m != "ig"]
)
def test_planted_words_are_found_with_their_signs(planted, kind, method, unit):
    model = planted if kind == "bert" else tiny.sentiment
    result = explain(tiny.TEXT, model, method, unit=unit, target=1, score=False)
    scores = {word: [u.score for u in result.units if u.text == word] for word in tiny.TEXT.split()}
    good, bad = scores.pop("good"), scores.pop("bad")
    noise = np.abs(np.concatenate(list(scores.values()))).max()
    assert min(good) > 10 * noise
    assert max(bad) < -10 * noise


@pytest.mark.parametrize("method", MEASURED)
def test_the_two_labels_get_opposite_scores(saved, method):
    first, second = (explain(tiny.TEXT, saved(), method, target=t, score=False).scores for t in (0, 1))
    assert first == pytest.approx([-score for score in second], abs=1e-5)


def test_shap_agrees_with_the_stock_text_explainer(saved):
    text = "the plot was bad , but the acting is good ."
    pipeline = hf.pipeline("text-classification", saved(), top_k=None)
    stock = shap.Explainer(shap.models.TransformersPipeline(pipeline, rescale_to_logits=True))([text], silent=True)
    ours = explain(text, saved(), "shap", target=1, score=False)
    assert ours.scores == pytest.approx(stock.values[0, 1:-1, 1], abs=1e-4)


def test_shap_agrees_with_the_library_when_its_budget_runs_out():
    words = [f"w{number}" for number in range(40)]
    weights = dict(zip(words, np.random.default_rng(1).normal(size=40), strict=True))

    def log_odds(texts):
        return np.array([3 * np.sin(sum(weights[word] for word in re.findall(r"w\d+", text))) for text in texts])

    np.random.seed(0)
    stock = shap.PartitionExplainer(log_odds, shap.maskers.Text(r"\s+"))([" ".join(words)], max_evals=100, silent=True)
    # A sixteenth of the budget goes to the function's set-up.
    ours = explain(" ".join(words), lambda t: 1 / (1 + np.exp(-log_odds(t))), "shap", target=1, max_calls=106)
    assert ours.scores == pytest.approx(stock.values[0], abs=1e-6)


@pytest.mark.parametrize("change", ["a module has moved", "a function no longer runs as Python"])
def test_shap_runs_as_it_is_when_its_private_code_has_changed(monkeypatch, change):
    private = shap.explainers._partition
    plain = private.lower_credit.py_func

    def compiled(*arguments):
        return plain(*arguments)

    compiled.py_func = lambda *arguments: 1 / 0
    monkeypatch.setattr(private, "lower_credit", compiled)
    if change == "a module has moved":
        monkeypatch.delitem(sys.modules, private.__name__)
    assert explain("good plot bad", tiny.sentiment, "shap", target=1).scores == pytest.approx([2, 0, -1.5])
    assert private.lower_credit is compiled


def test_shap_adds_up_on_a_text_clustered_in_parts():
    result = explain("the " * 1300 + "good", tiny.sentiment, "shap", target=1, score=False)
    assert sum(result.scores) == pytest.approx(2)
    assert result.scores[1300] == pytest.approx(max(result.scores))


def test_ig_agrees_with_captum_on_the_word_embeddings(saved):
    model = hf.AutoModelForSequenceClassification.from_pretrained(saved())
    ids = hf.AutoTokenizer.from_pretrained(saved())(tiny.TEXT, return_tensors="pt")["input_ids"]
    padded = ids.clone()
    padded[:, 1:-1] = model.config.pad_token_id
    captum = LayerIntegratedGradients(lambda ids: model(ids).logits.diff()[:, 0], model.get_input_embeddings())
    values, delta = captum.attribute(ids, padded, n_steps=30, return_convergence_delta=True)
    ours = explain(tiny.TEXT, saved(), "ig", target=1, score=False)
    assert ours.scores == pytest.approx(values.sum(2)[0, 1:-1].tolist(), abs=1e-4)
    assert ours.details["convergence_delta"] == pytest.approx(delta.item(), abs=1e-4)
    assert ours.details["baseline_probability"] == pytest.approx(model(padded).logits.softmax(1)[0, 1].item(), abs=1e-5)


def test_ig_takes_more_steps_when_asked_to_converge(saved, monkeypatch):
    monkeypatch.setattr("llm_explainer.explainers.baselines.integrated_gradients._FIRST_STEPS", 2)
    assert not explain(tiny.TEXT, saved(), "ig", ig_steps=2).details["converged"]
    assert explain(tiny.TEXT, saved(), "ig", ig_steps="auto").details["converged"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_ig_works_where_the_caller_switched_gradients_off(saved, mode):
    expected = explain(tiny.TEXT, saved(), "ig").scores
    with mode():
        assert explain(tiny.TEXT, saved(), "ig").scores == expected


def test_methods_are_seeded_share_units_and_leave_the_random_state_alone(planted):
    np.random.seed(5)
    first = explain_each(tiny.TEXT, planted, list(ALGORITHMS), max_calls=30)
    assert np.random.random() == np.random.RandomState(5).random()
    again = explain_each(tiny.TEXT, planted, list(ALGORITHMS)[::-1], max_calls=30)[::-1]
    for one, other in zip(first, again, strict=True):
        assert one.scores == pytest.approx(other.scores, abs=1e-5)
        assert one.classifier_calls == other.classifier_calls
        assert [u.text for u in one.units] == tiny.TEXT.split()
    assert explain(tiny.TEXT, planted, "random", seed=1).scores != first[list(ALGORITHMS).index("random")].scores
