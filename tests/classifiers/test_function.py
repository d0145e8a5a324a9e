import re

import numpy as np
import pytest
import tiny
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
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
    expected = [" Good,  film\n好吃 ", " ,  film\n好吃 ", " Good  film\n好吃 ", " Good,\n好吃 ", " Good,  film\n"]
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
        (lambda texts: [{"yes": 1}] * len(texts), "other than numbers"),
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


def test_a_loaded_functions_labels_may_be_numbers():
    classifier = load_classifier(lambda texts: [0.7] * len(texts), labels=np.array([-1, 1]))
    assert explain("good", classifier, "random").classifier.labels == ("-1", "1")


def tagger(estimator):
    texts, tags = ["red big", "red", "big", "plain", "red cup"], [[1, 1], [1, 0], [0, 1], [0, 0], [1, 0]]
    return make_pipeline(CountVectorizer(), estimator).fit(texts, tags)


@pytest.mark.parametrize("estimator", [OneVsRestClassifier(KNeighborsClassifier(1)), KNeighborsClassifier(1)])
def test_a_multi_label_estimator_whose_rows_happen_to_sum_to_1(estimator):
    result = explain("red red", tagger(estimator), "shap", target=0)  # every part of it gives [1, 0], and none [0, 0]
    assert (result.classifier.activation, result.probability, result.predicted) == ("sigmoid", pytest.approx(1), "0")


def test_the_kind_of_a_function_is_found_or_declared():
    def tags(texts):
        return [[0.7, 0.1 if text == "b c" else 0.3] for text in texts]

    assert explain("a a b c", tags, "shap").classifier.activation == "sigmoid"
    with pytest.raises(ClassifierError, match="give --multi-label"):
        explain("a b c", tags, "shap")
    assert explain("a b c", tags, "shap", multi_label=True, target=1).probability == pytest.approx(0.3)


def test_labels_in_another_order_than_the_classes_name_the_right_columns():
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["refund", "thanks"], ["complaint", "other"])
    for given in (model, model.predict_proba):
        result = explain("a refund", given, "occlusion", labels=["Other", "Complaint"])
        assert (result.predicted, result.probability) == (
            "Complaint",
            pytest.approx(model.predict_proba(["refund"])[0, 0]),
        )
    assert explain("a refund", model, "occlusion", labels=["angry", "other"]).predicted == "angry"
    with pytest.raises(InputError, match="which are complaint, other"):
        explain("a refund", model, "occlusion", labels=["other", "angry"])


@pytest.mark.parametrize(("repeats", "wrapped"), [(30, False), (30, True), (500, False)])
def test_tiny_probabilities_keep_their_weights(repeats, wrapped):
    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["trial " * 9 + "drug", "review " * 9], [1, 0])
    weights = dict(zip(model[0].get_feature_names_out(), np.diff(model[1].feature_log_prob_, axis=0)[0], strict=True))
    text = "trial " * repeats + "drug review"
    assert model.predict_proba([text]).min() < 1e-12
    result = explain(text, (lambda texts: model.predict_proba(texts)) if wrapped else model, "occlusion", score=False)
    assert result.scores == pytest.approx([weights[word] for word in text.split()])


@pytest.mark.parametrize("row", [[0.33, 0.33, 0.33], [0.9, 0.11], [0.99, 0.0], [1.0, 0.01, 0.0]])
def test_a_rounded_probability_is_reported_as_it_was_given(row):
    results = [explain("a", lambda texts: [row] * len(texts), "random", target=n) for n in range(len(row))]
    assert [result.probability for result in results] == pytest.approx(row, abs=1e-9)
    assert {result.predicted for result in results} == {"0"}


@pytest.mark.parametrize(
    "needs", [str, str.strip, lambda text: any(map(str.isalpha, text)), re.compile(r"\w\w").search]
)
def test_a_function_that_fails_on_an_empty_text(needs):
    def fussy(texts):
        if not all(map(needs, texts)):
            raise ValueError("there is nothing to classify")
        return [0.88 if "good" in text else 0.12 for text in texts]

    search, shap = explain_each("good, plot", fussy, ["rank-search", "shap"])
    assert shap.scores == pytest.approx([2 * np.log(0.88 / 0.12), 0, 0])
    assert fussy([explain("good", fussy, "rank-search").findings.flip.text]) == [0.12]
    assert search.faithfulness.main.flip == 1


def complaints(model):
    return model.fit(["refund", "thanks", "late", "refund late"], [1, 0, 0, 1])


@pytest.mark.parametrize("options", [{"threshold": 0.3}, {"threshold": 0.95}, {"threshold": 0.8, "pos_label": 0}])
@pytest.mark.parametrize("text", ["so late", "refund now", "thanks thanks"])
def test_an_estimator_decides_by_its_own_threshold(options, text):
    model = complaints(FixedThresholdClassifier(make_pipeline(CountVectorizer(), LogisticRegression()), **options))
    for target in (None, 0, 1):
        result = explain(text, model, target=target)
        for edit in filter(None, [result, result.findings.flip, result.findings.enough]):
            assert edit.predicted == str(model.predict([edit.text])[0])


def test_a_tuned_threshold_is_the_results():
    tuned = TunedThresholdClassifierCV(LogisticRegression(), cv=2)
    model = complaints(make_pipeline(CountVectorizer(), tuned))
    assert explain("so late", model, "random", target=1).threshold == pytest.approx(tuned.best_threshold_)


def test_a_saturated_logistic_regression_keeps_its_weights():
    model = complaints(make_pipeline(CountVectorizer(), LogisticRegression(C=1e4)))
    weights, text = (
        dict(zip(model[0].get_feature_names_out(), model[1].coef_[0], strict=True)),
        "thanks" + " refund" * 5,
    )
    assert model.predict_proba([text]).max() == 1
    assert explain(text, model, "occlusion").scores == pytest.approx([weights[word] for word in text.split()])


def test_numbered_classes_take_other_numbers_as_names():
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["poor", "fair", "fine"], [0, 1, 2])
    assert explain("fine", model, "random", labels=["1", "2", "3"]).predicted == "3"
