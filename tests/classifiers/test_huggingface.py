import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers as hf

from llm_explainer import explain, load_classifier
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import TextInput


def direct(folder, *texts):
    model = hf.AutoModelForSequenceClassification.from_pretrained(folder)
    return model(**hf.AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")).logits[0].detach()


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_masking_and_deleting_equal_the_model_on_the_edited_ids(saved, family):
    classifier = load_classifier(saved(family))
    example = classifier.encode(TextInput(text=tiny.TEXT, pair="good film"))
    masks = np.random.default_rng(0).random((6, len(example.units))) < 0.4
    model = hf.AutoModelForSequenceClassification.from_pretrained(saved(family))
    tokenizer = hf.AutoTokenizer.from_pretrained(saved(family))
    inputs = tokenizer(tiny.TEXT, "good film", return_tensors="pt")
    for removal in example.classifier.removals:
        for mask, logits in zip(masks, classifier.logits(example, masks, removal), strict=True):
            removed = torch.tensor([owner >= 0 and bool(mask[owner]) for owner in example.windows[0].owners])
            if removal == "mask":
                edited = {**inputs, "input_ids": inputs["input_ids"].masked_fill(removed, tokenizer.mask_token_id)}
            else:
                edited = {name: values[:, ~removed] for name, values in inputs.items()}
            assert logits == pytest.approx(model(**edited).logits[0].tolist(), abs=1e-4)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_ig_adds_up_and_attention_is_a_share(saved, family):
    result = explain("good film but bad", saved(family), "ig", ig_steps=300, score=False)
    assert sum(result.scores) == pytest.approx(result.details["log_odds_change"], abs=0.02)
    attention = explain("good film but bad", saved(family), "attention", score=False)
    assert 0 < sum(attention.scores) <= 1.0001


def test_a_model_without_a_mask_token_is_probed_by_deletion(saved):
    result = explain(tiny.TEXT, saved("gpt2"), "occlusion")
    assert result.faithfulness.masking is None
    assert result.faithfulness.deletion.aopc is not None


def test_each_kind_of_head_gives_its_own_probability(saved):
    three, single = saved(num_labels=3), saved(num_labels=1)
    multi = saved(num_labels=3, problem_type="multi_label_classification")
    expected = {
        (three, 2): direct(three, tiny.TEXT).softmax(0)[2],
        (multi, 2): direct(multi, tiny.TEXT).sigmoid()[2],
        (single, "positive"): direct(single, tiny.TEXT).sigmoid()[0],
    }
    for (folder, target), probability in expected.items():
        result = explain(tiny.TEXT, folder, "ig", target=target, ig_steps=200, score=False)
        assert result.probability == pytest.approx(float(probability), abs=1e-5)
        assert result.details["convergence_delta"] == pytest.approx(0, abs=0.02)


def test_ig_adds_up_over_windows_with_three_labels(saved):
    result = explain("good film " * 60, saved(num_labels=3), "ig", windows=True, ig_steps=200, score=False)
    assert result.details["convergence_delta"] == pytest.approx(0, abs=0.02)


def test_the_target_is_the_prediction_unless_named(planted):
    assert explain("bad film", planted, "random").target == "poor"
    assert [explain("bad film", planted, "random", target=t).target for t in ("FINE", 1, "1")] == ["fine"] * 3
    with pytest.raises(InputError, match=r"unknown label 'great'; the labels are 0 \(poor\), 1 \(fine\)"):
        explain("bad film", planted, "random", target="great")


def test_a_pairs_texts_have_their_own_offsets(planted):
    result = explain("bad plot", planted, "occlusion", pair="the good", target="fine")
    assert [(u.segment, u.start, np.sign(round(u.score, 4))) for u in result.units] == [
        (0, 0, -1),
        (0, 4, 0),
        (1, 0, 0),
        (1, 4, 1),
    ]


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "gpt2"])
def test_a_folder_without_tokenizer_files_is_refused(saved, family, tmp_path):
    shutil.copytree(saved(family), tmp_path / "bare", ignore=shutil.ignore_patterns("tok*", "vocab*", "merges*"))
    with pytest.raises(ClassifierError, match="no usable tokenizer files"):
        load_classifier(tmp_path / "bare")


def test_an_untrained_head_is_refused(saved, tmp_path):
    hf.AutoModel.from_pretrained(saved()).save_pretrained(tmp_path)
    tiny.tokenizer_for("bert").save_pretrained(tmp_path)
    with pytest.raises(ClassifierError, match="untrained classification head"):
        load_classifier(tmp_path)


def test_half_precision_weights_run_in_full_precision(saved, tmp_path):
    model = hf.AutoModelForSequenceClassification.from_pretrained(saved()).half()
    model.save_pretrained(tmp_path)
    tokenizer = tiny.tokenizer_for("bert")
    tokenizer.save_pretrained(tmp_path)
    expected = model.float()(**tokenizer(tiny.TEXT, return_tensors="pt")).logits.softmax(1)[0, 1].item()
    assert explain(tiny.TEXT, tmp_path, "random", target=1).probability == pytest.approx(expected, abs=1e-5)


def test_a_model_stays_loaded_until_its_folder_changes(tmp_path):
    folder = tiny.save_classifier(tmp_path)
    first = load_classifier(folder)
    assert load_classifier(Path(folder)) is first
    tiny.save_planted(tmp_path)
    assert load_classifier(folder).info.fingerprint != first.info.fingerprint


def test_a_pipeline_is_explained_and_left_as_it_was(planted):
    pipeline = hf.pipeline("text-classification", planted)
    pipeline.model.train()
    assert explain(tiny.TEXT, pipeline, "ig").scores == explain(tiny.TEXT, planted, "ig").scores
    assert pipeline.model.training
    assert all(weights.requires_grad for weights in pipeline.model.parameters())
