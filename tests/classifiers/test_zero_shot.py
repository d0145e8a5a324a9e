"""Each expected figure comes from transformers' own zero-shot pipeline."""

import numpy as np
import pytest
import tiny
import transformers as hf

from llm_explainer import explain, explain_each, load_classifier
from llm_explainer.core.classifier import probability
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import TextInput

CANDIDATES = ["good", "bad film", "trial"]


def nli(family="bert", names=("contradiction", "neutral", "entailment"), steps=None, **options):
    labels = {"id2label": dict(enumerate(names)), "label2id": {name: n for n, name in enumerate(names)}}
    model, tokenizer = tiny.classifier_and_tokenizer(family, **labels)
    tokenizer.model_max_length = tiny.LIMIT
    return (steps or hf.ZeroShotClassificationPipeline)(model=model, tokenizer=tokenizer, device="cpu", **options)


def own(pipeline, text, candidates, **options):
    answer = pipeline(text, candidate_labels=candidates, **options)
    return [answer["scores"][answer["labels"].index(candidate)] for candidate in candidates]


def ours(classifier, text):
    info, logits = classifier.encode(TextInput(text=text)).classifier, classifier.predict(TextInput(text=text))
    return [probability(info, logits, label) for label in range(len(info.labels))]


@pytest.mark.parametrize(
    ("family", "names", "candidates", "multi_label"),
    [
        ("bert", ("contradiction", "neutral", "entailment"), CANDIDATES, False),
        ("bart", ("contradiction", "neutral", "entailment"), CANDIDATES, True),
        ("roberta", ("ENTAILMENT", "not_entailment"), CANDIDATES[:1], None),
    ],
)
def test_the_probabilities_are_the_pipelines_own(family, names, candidates, multi_label):
    pipeline = nli(family, names)
    classifier = load_classifier(pipeline, labels=candidates, multi_label=multi_label)
    for text in (tiny.TEXT, " ".join([tiny.TEXT] * 10)):
        expected = own(pipeline, text, candidates, multi_label=bool(multi_label))
        assert ours(classifier, text) == ours(classifier.for_threads(), text) == pytest.approx(expected, abs=1e-5)
    assert explain(text, classifier, "ig", ig_steps=2, score=False).unread
    result = explain("good film but bad", classifier, "ig", ig_steps=100, score=False)
    assert sum(result.scores) == pytest.approx(result.details["log_odds_change"], abs=0.02)


def test_a_pipelines_own_settings_count():
    pipeline = nli(candidate_labels="good, bad", hypothesis_template="the film is {}", multi_label=True)
    for result in explain_each(tiny.TEXT, pipeline, ["rank-search", "lrp"], target="bad", max_calls=40):
        assert result.probability == pytest.approx(own(pipeline, tiny.TEXT, ["good", "bad"])[1], abs=1e-5)
        assert result.classifier.abilities == ("gradients", "relevance")


def test_a_pipeline_with_its_own_steps_is_called():
    class Prefixed(hf.ZeroShotClassificationPipeline):
        def preprocess(self, inputs, **options):
            return super().preprocess(f"bad {inputs}", **options)

    pipeline = nli(steps=Prefixed)
    result = explain("good film", pipeline, "occlusion", labels=CANDIDATES, target="trial", score=False)
    assert result.probability == pytest.approx(own(pipeline, "good film", CANDIDATES)[2], abs=1e-5)


def test_an_nli_folder_with_labels_is_zero_shot(tmp_path, cli):
    (pipeline := nli()).save_pretrained(tmp_path)
    classifier = load_classifier(tmp_path, labels=CANDIDATES)
    assert ours(classifier, tiny.TEXT) == pytest.approx(own(pipeline, tiny.TEXT, CANDIDATES), abs=1e-5)
    assert load_classifier(tmp_path).info.labels == ("contradiction", "neutral", "entailment")
    assert load_classifier(tmp_path, labels=CANDIDATES[::-1]).info.fingerprint != classifier.info.fingerprint
    example = classifier.encode(TextInput(text="good film"))
    emptied = classifier.logits(example, np.ones((1, 2), bool), "delete")
    assert np.isfinite(emptied).all()
    assert cli("explain", "good film", "--model", tmp_path, "--labels", "good,bad", "--method", "occlusion")[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs candidates"),
        ({"labels": ["good", "good"]}, "only once"),
        ({"labels": ["good", "bad " * 100]}, "leaves no room"),
        ({"labels": CANDIDATES, "pair": "good"}, "leave out the pair"),
    ],
)
def test_what_cannot_work_is_named(options, message):
    with pytest.raises(InputError, match=message):
        explain("good", nli(), "random", **options)
