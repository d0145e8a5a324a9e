"""SetFit models and CrossEncoders. Each expected figure comes from the library's own call."""

import json
import shutil

import joblib
import numpy as np
import pytest
import tiny
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier

from llm_explainer import explain, load_classifier
from llm_explainer.core.classifier import probability
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import TextInput

LONG = " ".join([tiny.TEXT] * 3)
CLASSES = np.arange(len(tiny.WORDS)) % 3
SEVERAL = np.column_stack([CLASSES == 0, CLASSES < 2, np.arange(len(CLASSES)) % 2]).astype(int)


@pytest.fixture(scope="module")
def library():
    return pytest.importorskip("sentence_transformers")


@pytest.fixture(scope="module")
def body(library, saved):
    body = library.SentenceTransformer(saved(), device="cpu")
    body.max_seq_length = 20
    return body


@pytest.fixture
def save(body, tmp_path):
    """Writes what `SetFitModel.save_pretrained` writes, since setfit brings heavy packages with it."""

    def write(head, **settings):
        body.save(str(tmp_path), create_model_card=False)
        joblib.dump(head, tmp_path / "model_head.pkl")
        (tmp_path / "config_setfit.json").write_text(json.dumps(settings))
        return tmp_path

    return write


def answers(classifier, source):
    info, logits = classifier.encode(source).classifier, classifier.predict(source)
    return [probability(info, logits, label) for label in range(len(info.labels))]


@pytest.mark.parametrize(
    ("head", "targets", "labels", "has_gradients"),
    [
        (LogisticRegression(), CLASSES % 2, "xy", True),
        (LogisticRegression(), np.array(["c", "a", "b"], dtype=object)[CLASSES], "abc", True),
        (OneVsRestClassifier(LogisticRegression()), SEVERAL, "xyz", True),
        (MultiOutputClassifier(LogisticRegression()), SEVERAL, "xyz", True),
        (ClassifierChain(LogisticRegression()), SEVERAL, "xyz", False),
    ],
)
def test_a_setfit_folder_gives_its_heads_probabilities(body, save, head, targets, labels, has_gradients):
    normalises = len(labels) == 2
    head.fit(body.encode(tiny.WORDS, normalize_embeddings=normalises), targets)
    classifier = load_classifier(save(head, labels=list("xyz"[: len(labels)]), normalize_embeddings=normalises))
    own = np.array(head.predict_proba(body.encode([LONG], normalize_embeddings=normalises)))
    assert answers(classifier, TextInput(text=LONG)) == pytest.approx(
        own[:, 0, 1] if own.ndim == 3 else own[0], abs=1e-5
    )
    result = explain(LONG, classifier, "ig" if has_gradients else "occlusion", score=False)
    assert (result.classifier.labels, bool(result.unread)) == (tuple(labels), has_gradients)
    assert ("relevance" in result.classifier.abilities) == has_gradients
    assert (result.classifier.activation == "sigmoid") == (targets is SEVERAL)


def test_its_own_labels_in_another_order_are_matched_by_name(body, save):
    folder = save(LogisticRegression().fit(body.encode(tiny.WORDS), CLASSES), labels=list("xyz"))
    usual, turned = (answers(load_classifier(folder, labels=list(n)), TextInput(text="good")) for n in ("xyz", "zyx"))
    assert turned == pytest.approx(usual[::-1])


@pytest.mark.parametrize("in_an_array", [False, True])
def test_a_head_that_would_run_code_is_refused(save, tmp_path, in_an_array):
    class Copies:
        def __reduce__(self):
            return shutil.copy, (tmp_path / "modules.json", tmp_path / "ran")

    head = LogisticRegression()
    head.classes_ = np.array([Copies()], dtype=object) if in_an_array else Copies()
    with pytest.raises(ClassifierError, match=r"names shutil\.copy.* if you trust it"):
        load_classifier(save(head))
    assert not (tmp_path / "ran").exists()


def test_a_body_with_its_own_code_is_refused(save):
    (folder := save(LogisticRegression())).joinpath("modules.json").write_text('[{"type": "mine.Pooling"}]')
    with pytest.raises(ClassifierError, match=r"needs its own code \(mine\.Pooling\)"):
        load_classifier(folder)


@pytest.mark.parametrize("head", ["logistic", "torch", "torch, multi-label"])
def test_a_setfit_model_and_the_folder_that_it_saves(body, tmp_path, head):
    setfit = pytest.importorskip("setfit")
    if head == "logistic":
        fitted = LogisticRegression().fit(body.encode(tiny.WORDS), CLASSES)
    else:
        fitted = setfit.SetFitHead(16, 3, temperature=0.5, device="cpu", multitarget="multi" in head)
    model = setfit.SetFitModel(body, fitted, labels=list("xyz"))
    model.save_pretrained(tmp_path)
    for given in (model, tmp_path):
        result = explain(LONG, given, "ig", target="z", score=False)
        assert result.probability == pytest.approx(float(model.predict_proba(LONG)[2]), abs=1e-5)
    assert all(weights.requires_grad for weights in body.parameters())


@pytest.mark.parametrize(
    ("outputs", "settings", "has_gradients"),
    [
        (1, {}, True),
        (1, {"activation_fn": torch.nn.Identity()}, True),
        (3, {}, True),
        (1, {"activation_fn": torch.nn.Tanh()}, False),
        (1, {"prompts": {"own": "bad "}, "default_prompt_name": "own"}, False),
    ],
)
def test_a_cross_encoder_gives_what_it_predicts(library, saved, outputs, settings, has_gradients):
    encoder = library.CrossEncoder(saved(num_labels=outputs), device="cpu", max_length=30, **settings)
    classifier, own = load_classifier(encoder), encoder.predict([("good film", LONG)], apply_softmax=outputs > 1)
    ours = answers(classifier, TextInput(text="good film", pair=LONG))
    assert ours[-outputs:] == pytest.approx(own.ravel(), abs=1e-5)
    result = explain("good film", classifier, "ig" if has_gradients else "occlusion", pair="bad", score=False)
    assert result.classifier.gives_probabilities == ("activation_fn" not in settings)
    with pytest.raises(InputError, match="scores two texts"):
        explain("good film", classifier, "random")
