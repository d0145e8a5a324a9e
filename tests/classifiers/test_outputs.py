"""Values, margins and bare labels; all labels at once; and other names for them."""

import numpy as np
import pytest
import reviews
import tiny
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from llm_explainer import audit, explain, explain_each, replay, run, write_report
from llm_explainer.core.errors import ExplainerError, InputError

ROWS = tiny.reviews(40)
TEXTS, LONG = [row["text"] for row in ROWS], f"{tiny.TEXT} and the film was a trial in a mask"


def fitted(estimator, targets):
    return make_pipeline(CountVectorizer(), estimator).fit(TEXTS, targets)


def price(texts, scale=1000.0):
    return [scale * (50 + 2 * text.split().count("good") - 3 * text.split().count("bad")) for text in texts]


def test_a_regressor_is_explained_in_its_own_units():
    model = fitted(Ridge(), price(TEXTS))
    result = explain(tiny.TEXT, model, "occlusion")
    weights = dict(zip(model[0].get_feature_names_out(), model[1].coef_, strict=True))
    assert (result.target, result.probability) == ("score", pytest.approx(model.predict([tiny.TEXT])[0]))
    assert result.scores == pytest.approx([weights.get(word, 0) for word in tiny.TEXT.split()], abs=1e-6)


@pytest.mark.parametrize("text", [tiny.TEXT, LONG])
@pytest.mark.parametrize("scale", [1e-4, 1000])
def test_the_search_does_not_depend_on_the_scale(text, scale):
    result = explain(text, lambda texts: price(texts, scale), output="value")
    truth = [scale * {"good": 2, "bad": -3}.get(word, 0) for word in text.split()]
    assert result.scores == pytest.approx(truth, abs=0.1 * scale)
    assert [claim.effect / scale for claim in result.findings.claims] == pytest.approx([4, -3])
    assert (result.findings.flip, result.faithfulness.deletion.flip) == (None, None)
    assert 1 < result.faithfulness.deletion.gap / scale < 7
    assert "takes the value from" in result.findings.summary[0]


def test_a_threshold_makes_a_decision_of_a_value(tmp_path):
    result = explain(tiny.TEXT, price, output="value", threshold=50_000, record=tmp_path / "tape.json")
    assert (result.predicted, result.findings.flip.predicted) == ("score at least 50000", "score below 50000")
    assert [span.text for span in result.findings.flip.spans] == ["good"]
    assert replay(tmp_path / "tape.json") == [result]
    assert explain("bad", lambda texts: [-len(t) for t in texts], output="value", threshold=0).findings.flip


@pytest.mark.parametrize("classes", [2, 3])
def test_an_svm_is_explained_by_its_margin(classes):
    model = fitted(
        LinearSVC(),
        [["poor", "fine", "superb"][text.count("good") // 2 if n % 7 else classes - 1] for n, text in enumerate(TEXTS)],
    )
    margins, result = np.ravel(model.decision_function([tiny.TEXT])), explain(tiny.TEXT, model)
    assert (result.classifier.output, result.target) == ("margin", model.predict([tiny.TEXT])[0])
    assert result.probability == pytest.approx(abs(margins[0]) if classes == 2 else margins.max())
    assert model.predict([result.findings.flip.text])[0] == result.findings.flip.predicted != result.predicted


def test_bare_labels():
    def judge(texts):
        return ["unsure" if "film" not in text else "Yes" if "good" in text else "no" for text in texts]

    result = explain("a good film", judge, "occlusion", labels=["no", "yes"], score=False)
    assert (result.target, result.probability, result.scores) == ("yes", 1, [0, 1, 0.5])
    assert result.irregular_answers["off_label"] >= 1
    with pytest.raises(InputError, match="--labels"):
        explain("a good film", judge)
    with pytest.raises(InputError, match="none of the labels"):
        explain("a good plot", judge, labels=["no", "yes"])


def test_an_estimators_bare_labels_can_be_renamed():
    model = fitted(NearestCentroid(), [10 * (text.count("good") > 1) for text in TEXTS])
    result = explain("good good good bad bad", model, "occlusion", output="label", labels=["poor", "fine"])
    assert (model.predict([result.text])[0], result.predicted, result.probability) == (10, "fine", 1)


def test_other_numbers_are_not_taken_for_probabilities():
    with pytest.raises(ExplainerError, match="--output value"):
        explain("good", price)
    with pytest.raises(InputError, match="tells its LLM of probabilities"):
        explain("good", price, "paper-token", output="value")


def test_a_run_its_report_and_an_audit_of_values(tmp_path):
    def stars(texts):
        return [3 + reviews.opinion(text) for text in texts]

    rows = reviews.labelled_reviews(80)
    for count in (3, 4):  # the second call resumes
        assert run(rows[:count], tmp_path / "run", stars, output="value").failed == 0
    with pytest.raises(InputError, match="no longer gives"):
        run(rows[:5], tmp_path / "run", lambda texts: np.add(stars(texts), 2), output="value")
    assert "fall in value" in write_report(tmp_path / "run").read_text()
    found = audit(rows, tmp_path / "audit", stars, output="value", embeddings="none", call_limit=2500)
    assert abs(found.rules[0].effect) == pytest.approx(1, abs=0.3)
    assert "takes the value of" in (tmp_path / "audit/audit.html").read_text()


class Topics:
    WORDS = ("good", "film", "trial", "bad", "mask")

    def __init__(self):
        self.sent = 0

    def __call__(self, texts):
        self.sent += len(texts)
        return expit([[3 * (word in text.split()) - 1 for word in self.WORDS] for text in texts])


def test_all_labels_come_from_one_set_of_calls(cli, planted):
    options = {"labels": Topics.WORDS, "score": False, "max_calls": None}
    text = LONG + "".join(f" word{n}" for n in range(100))
    explain(text, one := Topics(), **options)
    results = explain_each(text, every := Topics(), target="all", **options)
    assert {result.target for result in results} == set(Topics.WORDS)
    assert all(max(result.units, key=lambda unit: unit.score).text == result.target for result in results)
    assert every.sent < 1.6 * one.sent
    explain_each(text, occluded := Topics(), ["occlusion"], target="all", **options)
    assert occluded.sent < len(text.split()) + 20
    assert cli("explain", "good", "--model", planted, "--target", "all")[1].count("Target:") == 2


def test_a_label_can_be_called_all():
    assert explain("good", tiny.sentiment, "occlusion", labels=["all", "some"], target="all").target == "all"
    with pytest.raises(InputError, match="call explain_each"):
        explain("good", tiny.sentiment, target="all")


def test_a_later_label_is_not_fitted_to_the_deletions_that_score_it():
    scored, unscored = (explain_each(LONG, Topics(), target="all", score=score) for score in (True, False))
    assert [result.scores for result in scored] == [result.scores for result in unscored]


def test_names_for_label_0(saved):
    plain, named = (explain(tiny.TEXT, saved(), "ig", target=1, labels=labels) for labels in (None, ["poor", "fine"]))
    assert (plain.target, named.target, named.scores) == ("LABEL_1", "fine", plain.scores)
    for labels, cause in ((["poor"], "1 labels were given"), (["LABEL_1", "LABEL_0"], "classifier's order")):
        with pytest.raises(InputError, match=cause):
            explain(tiny.TEXT, saved(), labels=labels)
