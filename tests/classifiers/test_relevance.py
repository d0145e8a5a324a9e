from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import tiny
import torch
import transformers as hf

from llm_explainer import explain, explain_each, load_classifier
from llm_explainer.classifiers.neural import relevance
from llm_explainer.classifiers.neural.encoder import Encoder
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.core.classifier import log_odds_slope
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe

WITH_SDPA = ["bert", "distilbert", "roberta", "albert", "gpt2", "llama", "modernbert", "bart", "t5"]
FAMILIES = [*WITH_SDPA, "deberta-v2", "xlnet", "longformer", "big_bird"]


def built(family="bert", change=lambda model: None, **settings):
    model, tokenizer = tiny.classifier_and_tokenizer(family, **settings)
    with torch.no_grad():
        change(model)
    return HuggingFaceClassifier(family, model, tokenizer, "cpu", "fp32")


def probe_of(classifier, text=tiny.TEXT, **source):
    return Probe(classifier, classifier.encode(TextInput(text=text, **source)), target=1)


def deletions(probe):
    """From nothing to everything, with one mask twice."""
    return np.random.default_rng(0).random(probe.size) < np.array([[0], [0.3], [0.3], [0.6], [1]])


@pytest.mark.parametrize("family", FAMILIES)
def test_each_architecture_keeps_its_logits_and_gives_deleted_units_nothing(family):
    probe = probe_of(built(family, attn_implementation="eager"))
    masks = deletions(probe)
    logits, shares = probe.classifier.relevance(probe.example, masks, 1)
    assert logits == pytest.approx(probe.logits(masks, "delete"), abs=1e-4)
    assert ((shares == 0) == masks).all()
    if family in WITH_SDPA:
        fused = probe_of(built(family, attn_implementation="sdpa"))
        assert fused.relevance(masks)[1] == pytest.approx(shares, abs=1e-3)


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
def test_a_deletion_gives_the_relevance_of_the_shorter_text(family):
    classifier = built(family)
    probe, shorter = probe_of(classifier, "the plot was bad but good"), probe_of(classifier, "the was bad good")
    shares = probe.relevance(probe.masks([(), (1, 4)]))[1][1]
    assert shares[[0, 2, 3, 5]] == pytest.approx(shorter.relevance(shorter.masks([()]))[1][0], abs=1e-4)


WITHOUT_BIASES = {
    "gpt2": lambda: built("gpt2", lambda model: model.transformer.wpe.weight.zero_()),
    "torch's own norm": lambda: built("llama", lambda model: setattr(model.model, "norm", torch.nn.RMSNorm(16))),
    **{name: partial(built, "llama", hidden_act=name) for name in ("silu", "gelu_python", "relu2", "quick_gelu")},
}


@pytest.mark.parametrize("case", WITHOUT_BIASES)
def test_without_biases_the_scores_add_up_to_the_log_odds(case):
    """These have no special tokens either, and no padding token, so their baseline is zero."""
    probe = probe_of(WITHOUT_BIASES[case]())
    logits, shares = probe.relevance(deletions(probe)[:-1])
    assert shares.sum(axis=1) == pytest.approx(probe.log_odds(logits), abs=1e-4)


def test_planted_words_get_their_signs_even_where_they_cancel(planted):
    scores = explain("the good plot was bad", planted, "lrp", target="fine", score=False).scores
    assert scores[1] > 1
    assert scores == pytest.approx([0, scores[1], 0, 0, -scores[1]], abs=1e-4)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_the_fast_encoder_gives_the_plain_relevance_in_any_batches(family):
    def with_biases(model):
        for name, weights in model.named_parameters():
            if name.endswith("bias"):
                weights.normal_(std=0.2)

    fast, plain = (probe_of(built(family, with_biases), "the plot is good " * 20, pair="bad film") for _ in range(2))
    plain.classifier.network.propagation, plain.classifier.network.tokens_per_batch = plain.classifier.network.plain, 99
    assert fast.relevance(deletions(fast))[1] == pytest.approx(plain.relevance(deletions(fast))[1], abs=1e-3)
    assert type(fast.classifier.network.propagation) is Encoder


def test_windows_share_out_the_log_odds_of_their_mean():
    classifier, halves = built(num_labels=3), ["good film " * 30, "bad plot " * 30]
    whole = probe_of(classifier, "".join(halves), by_windows=True)
    logits, shares = whole.relevance(whole.masks([()]))
    slope = log_odds_slope(classifier.info, logits, 1)
    rows = [np.array([window.ids, window.type_ids]) for window in whole.example.windows]
    _, apart = classifier.network.relevance(rows, tiny.word_piece()["[MASK]"], lambda *_: slope.repeat(2, axis=0))
    assert logits[0] == pytest.approx(
        np.mean([classifier.predict(TextInput(text=h)) for h in halves], axis=0), abs=1e-5
    )
    assert shares[0] == pytest.approx(apart[:, 1:-1].ravel() / 2, abs=1e-5)


@pytest.mark.parametrize("rule", ["softmax", "scaled_dot_product_attention", "rsqrt", "silu", "mul", "layer_norm"])
def test_the_check_notices_any_rule_that_is_missing(rule, monkeypatch):
    monkeypatch.delitem(relevance._RULES, rule)
    attention = "eager" if rule == "softmax" else "sdpa"
    classifier = built("bert" if rule == "layer_norm" else "llama", attn_implementation=attention)
    assert classifier.info.abilities == ("gradients", "attention")


def test_the_check_notices_a_rule_that_changes_values(monkeypatch):
    monkeypatch.setitem(relevance._RULES, "tanh", lambda function, inputs: inputs)
    assert "relevance" not in built().info.abilities


def test_a_model_that_the_rules_do_not_cover_is_refused_by_name():
    classifier = built(change=lambda model: setattr(model.bert.pooler, "activation", torch.nn.Softsign()))
    for model in (classifier, tiny.sentiment):
        with pytest.raises(InputError, match="lrp needs relevance"):
            explain(tiny.TEXT, model, "lrp")
    with pytest.raises(InputError, match="bert cannot propagate relevance"):
        probe_of(classifier).relevance(np.zeros((1, 11), dtype=bool))


def test_a_row_costs_two_calls_and_its_logits_no_more(monkeypatch):
    probe = probe_of(built())
    masks = probe.masks([(), (1, 2)])
    monkeypatch.setattr(probe.classifier, "logits", None)
    logits, _ = probe.relevance(masks)
    assert (probe.logits(masks, "delete") == logits).all()
    assert (probe.original() == logits[0]).all()
    assert probe.calls == 4
    probe.relevance(masks[:1])
    assert probe.calls == 6


def test_a_cassette_holds_the_logits_that_came_with_the_relevance(saved, tmp_path):
    options = {"methods": ["lrp", "occlusion"], "target": 1}
    recorded = explain_each(tiny.TEXT, saved("gpt2"), record=tmp_path / "tape.json", **options)
    assert explain_each(tiny.TEXT, replay=tmp_path / "tape.json", **options) == recorded
    assert (recorded[0].classifier_calls, recorded[0].scores) == (
        2,
        explain(tiny.TEXT, saved("gpt2"), "lrp", target=1).scores,
    )


def test_threads_pipelines_and_callers_without_gradients_get_the_same_scores(saved):
    def scores(model):
        with torch.inference_mode():
            return explain(tiny.TEXT, model, "lrp", score=False).scores

    models = [load_classifier(saved()).for_threads()] * 3 + [hf.pipeline("text-classification", saved())]
    expected = explain(tiny.TEXT, saved(), "lrp", score=False).scores
    with ThreadPoolExecutor(4) as pool:
        assert all(found == pytest.approx(expected, abs=1e-5) for found in pool.map(scores, models))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("family", ["bert", "llama"])
def test_a_lower_precision_is_close(saved, family, precision):
    exact, rough = (explain(tiny.TEXT, saved(family), "lrp", precision=p, target=0).scores for p in (None, precision))
    assert rough != exact
    assert np.corrcoef(rough, exact)[0, 1] > 0.99
