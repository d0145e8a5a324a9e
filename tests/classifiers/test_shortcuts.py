import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
import torch

from llm_explainer import explain, explain_each, load_classifier
from llm_explainer.classifiers.neural import encoder
from llm_explainer.classifiers.neural.checkpoint import open_checkpoint
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.classifiers.neural.passes import FastProducts
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.inference import dense


def fresh(folder, precision="fp32", plain=False):
    model, tokenizer = open_checkpoint(folder)
    torch.manual_seed(0)
    for name, weights in model.named_parameters():
        if name.endswith("bias"):  # they start at zero, which would hide a forgotten one
            torch.nn.init.normal_(weights, std=0.2)
    classifier = HuggingFaceClassifier(folder, model, tokenizer, "cpu", precision)
    if plain:
        classifier.network.forward = classifier.network.differentiable = classifier.network.plain
    return classifier


def answers(classifier, text="the plot is good " * 40):
    example = classifier.encode(TextInput(text=text, pair="bad film"))
    weights = np.random.default_rng(0).random((30, len(example.units)))
    removed = [classifier.logits(example, weights < 0.3, removal) for removal in example.classifier.removals]
    return np.hstack([*removed, *classifier.blend(example, weights, "pad", 1)])


@pytest.mark.parametrize("onednn", [True, False])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_shortcuts_give_the_plain_logits_and_gradients_at_the_longest_input(saved, family, onednn, monkeypatch):
    if not onednn:
        monkeypatch.setattr(dense, "_has_onednn", lambda dtype: False)
    classifier = fresh(saved(family))
    assert answers(classifier) == pytest.approx(answers(fresh(saved(family), plain=True)), abs=2e-4, rel=1e-3)
    kind = FastProducts if family in ("bart", "gpt2") else encoder.Encoder
    assert type(classifier.network.forward) is type(classifier.network.differentiable) is kind


def test_a_shortcut_that_disagrees_is_not_used(saved):
    causal = saved(is_decoder=True)  # looks like BERT, but attends only backwards
    assert type(fresh(causal).network.forward) is FastProducts
    assert answers(fresh(causal)) == pytest.approx(answers(fresh(causal, plain=True)), abs=1e-4)


def test_a_shortcut_with_wrong_gradients_is_used_for_logits_alone(saved, monkeypatch):
    attend = encoder._attend
    monkeypatch.setattr(encoder, "_attend", lambda group: attend(group).detach())
    network = fresh(saved()).network
    assert (type(network.forward), type(network.differentiable)) == (encoder.Encoder, FastProducts)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_lower_precision_is_close_and_recorded(saved, family, precision):
    for method in ("occlusion", "ig"):
        exact, rough = (explain(tiny.TEXT, saved(family), method, precision=p, target=0) for p in (None, precision))
        assert (exact.classifier.precision, rough.classifier.precision) == ("fp32", precision)
        assert rough.scores != exact.scores
        assert np.corrcoef(rough.scores, exact.scores)[0, 1] > 0.98
    with pytest.raises(InputError, match="does not run in"):
        explain(tiny.TEXT, tiny.sentiment, "occlusion", precision=precision)


def test_a_batch_that_runs_out_of_memory_is_halved(saved):
    classifier, room = fresh(saved()), 300
    network, expected = classifier.network, answers(classifier)
    run = network.forward

    def cramped(groups):
        if sum(group[:, 0].numel() for group in groups) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return run(groups)

    network.forward = network.differentiable = cramped
    assert answers(classifier) == pytest.approx(expected, abs=1e-4)
    assert room / 2 <= network.tokens_per_batch < 2 * room
    room = 1
    with pytest.raises(ClassifierError, match="too little memory"):
        answers(classifier)


def test_each_distinct_mask_runs_once_across_methods_and_metrics(saved):
    classifier, seen = fresh(saved()), []
    run = classifier.logits
    classifier.logits = lambda example, masks, removal: (
        seen.extend((removal, mask.tobytes()) for mask in masks) or run(example, masks, removal)
    )
    explain_each(tiny.TEXT, classifier, ["shap", "occlusion", "lime", "random"])
    assert len(seen) == len(set(seen)) > 500


def test_ten_times_the_masks_take_no_more_working_memory(saved):
    classifier = load_classifier(saved())
    example = classifier.encode(TextInput(text="good " * 90))

    def working_bytes(count):
        probe, masks = Probe(classifier, example), np.random.default_rng(0).random((count, 90)) < 0.5
        tracemalloc.start()
        probe.logits(masks)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak - kept

    assert working_bytes(3000) < 1.5 * working_bytes(300)


def test_threads_that_ask_together_share_a_batch_and_get_their_own_answers(saved):
    classifier = fresh(saved())
    shared, run, sizes, go = classifier.for_threads(), classifier.network.logits, [], threading.Event()
    examples = [classifier.encode(TextInput(text="good " * n + "film")) for n in range(8)]
    expected = [Probe(classifier, example).original() for example in examples]
    classifier.network.logits = lambda rows: sizes.append(len(rows)) or (go.wait(10) and run(rows))
    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(Probe(shared, example).original) for example in examples]
        while sum(sizes) + len(shared._runner._waiting) < 8:
            time.sleep(0.001)
        go.set()
    assert np.array([future.result() for future in futures]) == pytest.approx(np.array(expected), abs=1e-5)
    assert len(sizes) <= 2
