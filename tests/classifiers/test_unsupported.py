"""What cannot be explained says so, and what to do instead."""

import json

import pytest
import tiny
import transformers as hf

from llm_explainer import load_classifier
from llm_explainer.classifiers.neural import adapter, setfit
from llm_explainer.core.errors import InputError


@pytest.mark.parametrize(
    ("kind", "task", "message"),
    [
        (hf.BertForQuestionAnswering, None, "question-answering model.* probability of one answer"),
        (hf.BertForTokenClassification, "ner", "token-classification model.* probability of one entity"),
        (hf.BertForMaskedLM, "fill-mask", "masked language model without a classification head"),
        (hf.BertLMHeadModel, "text-generation", "generative language model.* prompt file"),
    ],
)
def test_a_model_for_another_task_is_refused_in_each_form(tmp_path, kind, task, message):
    folder, (model, tokenizer) = tiny.save_classifier(tmp_path, kind=kind), tiny.classifier_and_tokenizer(kind=kind)
    pipelines = [hf.pipeline(task, model=model, tokenizer=tokenizer)] if task else []
    for given in [folder, model, (model, tokenizer), *pipelines]:
        with pytest.raises(InputError, match=message):
            load_classifier(given)


def test_a_bare_encoder_and_its_pipeline_are_refused():
    model, tokenizer = tiny.classifier_and_tokenizer(kind=hf.BertModel)
    with pytest.raises(InputError, match="without a classification head"):
        load_classifier((model, tokenizer))
    with pytest.raises(InputError, match=r"cannot explain a FeatureExtractionPipeline.* pass a function"):
        load_classifier(hf.pipeline("feature-extraction", model=model, tokenizer=tokenizer))


@pytest.mark.parametrize("file", ["model.pkl", "model.joblib", "model.pt"])
def test_a_pickle_is_not_opened(tmp_path, cli, file):
    (tmp_path / file).write_bytes(b"\x80\x04N.")
    code, _, message = cli("explain", "good", "--model", tmp_path / file)
    assert (code, "runs the code" in message, "module:name" in message) == (2, True, True)


@pytest.mark.parametrize(
    ("module", "file", "extra"), [(adapter, "adapter_config.json", "peft"), (setfit, "model_head.pkl", "setfit")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, file, extra):
    (tmp_path / file).write_text(json.dumps({"task_type": "SEQ_CLS"}))
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=rf"pip install 'llm-explainer\[{extra}\]'"):
        load_classifier(tmp_path)
