"""On CUDA, each path gives what it gives on the CPU."""

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from benchmark.process import serving

from llm_explainer import audit, explain, explain_each, icu, load_classifier
from llm_explainer.classifiers.neural.pipeline import PipelineClassifier
from llm_explainer.core.example import TextInput
from llm_explainer.icu.models import training
from llm_explainer.llm.prompt_reader import PromptReader

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

GPU = "cuda"
METHODS = ["lrp", "ig", "attention", "occlusion"]
LONG = "the plot was bad but the acting is good " * 25


def assert_same(found, expected):
    for ours, reference in zip(found, expected, strict=True):
        assert ours.classifier.device == GPU
        assert ours.classifier.model_copy(update={"device": "cpu"}) == reference.classifier
        assert ours.probability == pytest.approx(reference.probability, abs=1e-4)
        assert ours.scores == pytest.approx(reference.scores, abs=1e-3, rel=1e-3), ours.method


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "modernbert", "llama", "t5", "deberta-v2"])
def test_each_family_gives_the_cpus_scores_by_the_same_shortcuts(saved, family):
    gpu, cpu = load_classifier(saved(family)), load_classifier(saved(family), device="cpu")
    assert_same(*(explain_each(tiny.TEXT, each, METHODS, score=False) for each in (gpu, cpu)))
    for name in ("forward", "differentiable", "propagation"):
        assert type(getattr(gpu.network, name)) is type(getattr(cpu.network, name))


def test_the_search_is_as_faithful(saved):
    gpu, cpu = (explain(tiny.TEXT, saved(), device=device) for device in (GPU, "cpu"))
    assert gpu.faithfulness.deletion.gap == pytest.approx(cpu.faithfulness.deletion.gap, abs=0.02)


def test_windows_and_many_texts(saved):
    gpu, cpu = (load_classifier(saved(), device=device) for device in (GPU, "cpu"))
    assert_same(*(explain_each(LONG, each, METHODS, windows=True, score=False) for each in (gpu, cpu)))
    sources = [TextInput(text=LONG[:length], by_windows=True) for length in range(3, len(LONG), 37)]
    assert gpu.predict_many(sources) == pytest.approx(cpu.predict_many(sources), abs=1e-4)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_a_lower_precision_is_close(saved, family, precision):
    exact, rough = (
        explain_each(tiny.TEXT, saved(family), METHODS, target=0, score=False, **options)
        for options in ({"device": "cpu"}, {"device": GPU, "precision": precision})
    )
    for ours, reference in zip(rough, exact, strict=True):
        assert np.corrcoef(ours.scores, reference.scores)[0, 1] > 0.95, ours.method


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_pipeline_on_the_gpu_is_explained_there_and_left_as_it_is(dtype):
    model, tokenizer = tiny.classifier_and_tokenizer()
    pipeline = hf.pipeline("text-classification", model=model.to(dtype), tokenizer=tokenizer, device=GPU)
    gpu, cpu = load_classifier(pipeline), load_classifier(pipeline, device="cpu")
    assert type(gpu) is type(cpu) is PipelineClassifier
    assert_same(*(explain_each(tiny.TEXT, each, METHODS, score=False) for each in (gpu, cpu)))
    assert (pipeline.device.type, model.device.type, model.dtype) == (GPU, GPU, dtype)


def test_the_server(saved):
    with serving(saved()) as (address, _):
        served = explain_each(tiny.TEXT, address, METHODS, score=False)
    assert_same(served, explain_each(tiny.TEXT, saved(), METHODS, score=False, device="cpu"))


def test_an_audit_finds_the_same_rules(planted, tmp_path):
    gpu, cpu = (
        audit(tiny.reviews(200), tmp_path / str(number), planted, device=device, embeddings="none", call_limit=9000)
        for number, device in enumerate((GPU, "cpu"))
    )
    assert cpu.rules
    assert [rule.effect for rule in gpu.rules] == pytest.approx([rule.effect for rule in cpu.rules], abs=1e-3)


@torch.inference_mode()
def test_a_reused_prompt_gives_the_cpus_logits(tiny_llm):
    gpu, cpu = (hf.AutoModelForCausalLM.from_pretrained(tiny_llm.partition(":")[2]).to(on) for on in (GPU, "cpu"))
    reader, history = PromptReader(gpu), [n % 200 for n in range(600)]
    for ids in (history, [*history, 7], [*history, 5, 6], history[:30]):
        assert reader.next_logits(ids) == pytest.approx(cpu(torch.tensor([ids])).logits[0, -1].numpy(), abs=1e-3)


@pytest.mark.parametrize("method", ["grounded", "paper-token"])
def test_the_embedded_llm_finishes_without_a_fault(tiny_llm, saved, method):
    result = explain("good film", saved(), method, llm=tiny_llm, device=GPU, score=False)
    assert (result.conversation.faults, result.signs.missing) == ({}, 0)


@pytest.mark.parametrize("preset", ["attention", "paper"])
def test_an_icu_model_from_the_gpu_answers_alike_on_the_cpu(preset, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_FEWEST_STEPS", 1)
    cohort = icu.read_cohort("synthetic").take(slice(0, 400))
    gpu = icu.train(cohort, preset=preset, device=GPU)
    gpu.save(tmp_path / "model")
    cpu = icu.RiskModel.load(tmp_path / "model", "cpu")
    assert gpu.predict(cohort) == pytest.approx(cpu.predict(cohort), abs=1e-4)
    found = (icu.explain_stay(model, cohort, cohort.stays[0], ["attention", "ig"]) for model in (gpu, cpu))
    for ours, reference in zip(*found, strict=True):
        assert ours.scores == pytest.approx(reference.scores, abs=1e-3)
