import numpy as np
import pytest
import tiny
from scipy.special import expit
from scipy.stats import spearmanr

from llm_explainer import explain, explain_each

FILLER = [f"w{number}" for number in range(120)]


def redundant(texts):
    """Any one of three words is enough, so masking one alone shows nothing."""
    return [expit(6 * bool({"w7", "w50", "w51"} & set(text.split())) - 3 - ("w90" in text.split())) for text in texts]


def additive(texts):
    weights = dict(zip(FILLER, np.random.default_rng(0).standard_t(2, 120) / 5, strict=True))
    return [expit(sum(weights[word] for word in text.split())) for text in texts]


@pytest.mark.parametrize("calls", [4, 9, 30, 100, 299, 300, 500])
@pytest.mark.parametrize("words", [1, 2, 8, 40])
@pytest.mark.parametrize("gradients", [True, False])
def test_the_budget_is_never_passed(saved, gradients, words, calls):
    text = " ".join((tiny.WORDS * 3)[:words])
    result = explain(text, saved() if gradients else tiny.sentiment, "rank-search", max_calls=calls, score=False)
    assert result.classifier_calls <= calls
    assert result.signs.missing == 0


def test_a_short_text_gets_the_best_order_there_is():
    def tangled(texts):
        return [expit(3 * np.sin(sum(int(word[1:]) ** 2 for word in text.split()))) for text in texts]

    result, *rivals = explain_each(
        " ".join(FILLER[1:7]), tangled, ["rank-search", "shap", "occlusion", "lime"], target=1
    )
    assert all(result.faithfulness.main.gap > rival.faithfulness.main.gap for rival in rivals)


def test_words_that_stand_in_for_each_other_are_found_without_gradients():
    result = explain(" ".join(FILLER), redundant, "rank-search", target=1)
    assert {result.units[n].text for n in np.argsort(result.scores)[-3:]} == {"w7", "w50", "w51"}
    assert result.units[np.argmin(result.scores)].text == "w90"
    assert result.faithfulness.main.flip == 3
    assert [span.text for span in result.findings.flip.spans] == ["w7", "w50 w51"]
    assert len(result.findings.enough.spans) == 1


def test_the_scores_are_effects_in_log_odds():
    weights = np.random.default_rng(0).standard_t(2, 120) / 5
    assert explain(" ".join(FILLER), additive, "rank-search", target=1).scores == pytest.approx(list(weights), abs=0.02)


def test_a_few_words_get_their_own_weights():
    scores = explain("good plot bad", tiny.sentiment, "rank-search", target=1).scores
    assert scores == pytest.approx([2, 0, -1.5], abs=0.01)


def test_seeds_agree():
    first, second = (explain(" ".join(FILLER), additive, "rank-search", seed=n, score=False).scores for n in (0, 1))
    assert spearmanr(first, second)[0] > 0.9


def test_a_classifier_that_ignores_the_text_gets_zeros_and_no_claims():
    result = explain(" ".join(FILLER[:30]), lambda texts: [0.7] * len(texts), "rank-search")
    assert set(result.scores) == {0}
    assert (result.findings.claims, result.findings.flip) == ((), None)


def test_every_finding_is_true_of_the_classifier(planted):
    findings = explain(tiny.TEXT, tiny.sentiment, "rank-search", target=1).findings
    assert [(c.spans[0].text, len(c.spans), c.direction) for c in findings.claims] == [
        ("good", 2, "supports"),
        ("bad", 1, "opposes"),
    ]
    assert [claim.effect for claim in findings.claims] == pytest.approx([4, -1.5])
    assert (findings.flip.predicted, findings.flip.probability) == ("0", pytest.approx(expit(-1.5)))
    assert findings.enough.probability == pytest.approx(expit(2))
    assert "from 0.92 to 0.18" in findings.summary[0]
