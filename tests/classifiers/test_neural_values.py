"""Outputs of a neural model that are no probabilities."""

import numpy as np
import pytest
import tiny
import torch
import transformers as hf

from llm_explainer import explain, load_classifier
from llm_explainer.core.example import TextInput

SOURCE = TextInput(text=tiny.TEXT, pair="good film")


def raw(folder):
    inputs = hf.AutoTokenizer.from_pretrained(folder)(*SOURCE.segments, return_tensors="pt")
    return hf.AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits[0].detach()


def each_form(folder):
    pipeline = hf.pipeline("text-classification", folder)
    return folder, pipeline, (pipeline.model, pipeline.tokenizer)


@pytest.mark.parametrize(
    ("config", "output", "labels"),
    [
        ({"num_labels": 1, "problem_type": "regression"}, None, ("score",)),
        ({"num_labels": 3, "problem_type": "regression"}, None, ("LABEL_0", "LABEL_1", "LABEL_2")),
        ({"num_labels": 1}, "value", ("score",)),
    ],
)
def test_the_logits_are_the_raw_outputs(saved, config, output, labels):
    expected = raw(saved(**config)).tolist()
    for given in each_form(saved(**config)):
        classifier = load_classifier(given, output=output)
        info, example = classifier.info, classifier.encode(SOURCE)
        assert (info.activation, info.output, info.labels) == ("identity", "value", labels)
        assert "relevance" in example.classifier.abilities
        assert classifier.predict(SOURCE) == pytest.approx(expected, abs=1e-4)
        assert classifier.predict_many([SOURCE])[0] == pytest.approx(expected, abs=1e-4)
        assert classifier.blend(example, np.ones((1, len(example.units))), "pad", 0)[0][0] == pytest.approx(
            expected, abs=1e-4
        )
    result = explain(SOURCE.text, classifier, "ig", pair=SOURCE.pair, target=0, ig_steps=200, score=False)
    assert result.details["convergence_delta"] == pytest.approx(0, abs=0.02)


def test_a_pipeline_without_a_function_gives_values(saved):
    class Doubled(hf.TextClassificationPipeline):
        def postprocess(self, model_outputs, **options):
            return super().postprocess({"logits": model_outputs["logits"] * 2}, **options)

    folder = saved(num_labels=1)
    for steps, factor in [(hf.TextClassificationPipeline, 1), (Doubled, 2)]:
        pipeline = hf.pipeline("text-classification", folder, pipeline_class=steps, function_to_apply="none")
        classifier = load_classifier(pipeline)
        assert classifier.predict(SOURCE) == pytest.approx((raw(folder) * factor).tolist(), abs=1e-4)
        assert explain(tiny.TEXT, classifier, "occlusion").classifier.labels == ("score",)


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_regression_head_can_be_read_as_logits(saved, outputs):
    folder = saved(num_labels=outputs, problem_type="regression")
    expected = (torch.sigmoid(raw(folder)) if outputs == 1 else raw(folder).softmax(0))[-1].item()
    for given in each_form(folder):
        options = {"pair": SOURCE.pair, "target": max(1, outputs - 1), "output": "probability", "score": False}
        assert explain(SOURCE.text, given, "random", **options).probability == pytest.approx(expected, abs=1e-5)
