import numpy as np
import pytest
import tiny
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from llm_explainer import explain, explain_each, load_classifier
from llm_explainer.core.errors import ClassifierError, InputError


def test_a_scikit_learn_pipeline_gives_its_coefficients_and_label_names():
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["good film", "bad film"], ["up", "down"])
    result = explain("good,film", pipeline, "occlusion")
    weights = dict(zip(pipeline[0].get_feature_names_out(), pipeline[1].coef_[0], strict=True))
    assert result.target == "up"
    assert result.scores == pytest.approx([weights["good"], 0, weights["film"]])


def test_the_function_sees_the_untouched_text_and_clean_deletions():
    seen = []
    explain(" Good,  film\n好吃 ", lambda texts: seen.extend(texts) or [0.5] * len(texts), "occlusion", score=False)
    expected = [" Good,  film\n好吃 ", " ,  film\n好吃 ", " Good  film\n好吃 ", " Good,\n好吃 ", " Good,  film\n "]
    assert set(expected) <= set(seen)


def test_one_probability_pairs_and_multi_label():
    def same(pairs):
        return [0.9 if "good" in first and "good" in second else 0.1 for first, second in pairs]

    paired = explain("good film", same, "occlusion", pair="so good", labels=["no", "yes"])
    assert (paired.target, np.sign(paired.scores).tolist()) == ("yes", [1, 0, 0, 1])
    tags = explain("a b", lambda texts: [[0.9, 0.8 if "b" in text else 0.2] for text in texts], "occlusion", target=1)
    assert (tags.classifier.activation, tags.probability) == ("sigmoid", pytest.approx(0.8))


def test_certain_answers_have_finite_scores():
    result = explain("a b", lambda texts: [float("b" in text) for text in texts], "shap")
    assert result.scores[0] == 0 < result.scores[1] < 100


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda texts: 1 / 0, "raised ZeroDivisionError"),
        (lambda texts: ["yes"] * len(texts), "other than numbers"),
        (lambda texts: [[2.5, -2.5]] * len(texts), "2.5, which is not between 0 and 1"),
        (lambda texts: [float("nan")] * len(texts), "nan"),
        (lambda texts: [0.5] * 99, "shape"),
    ],
)
def test_a_bad_function_is_named(function, cause):
    with pytest.raises(ClassifierError, match=cause):
        explain("a b", function, "occlusion")


def test_a_method_that_needs_gradients_is_refused_before_any_spending(server, remote):
    with pytest.raises(InputError, match="ig needs gradients"):
        explain_each(tiny.TEXT, tiny.sentiment, ["paper-token", "ig"], **remote)
    assert not server.requests
    assert [e.method for e in explain_each("good", tiny.sentiment, **remote)] == ["grounded", "shap", "occlusion"]


def test_a_loaded_functions_labels_may_be_numbers():
    classifier = load_classifier(lambda texts: [0.7] * len(texts), labels=np.array([-1, 1]))
    assert explain("good", classifier, "random").classifier.labels == ("-1", "1")
