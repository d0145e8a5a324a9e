"""Results and cached evidence belong to one classifier, which for a function is known only by its answers."""

import re
from functools import partial

import numpy as np
import pytest
from scipy.special import expit, logit

from llm_explainer import run
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.runs.batch import fingerprint

TEXTS = [f"film{number} was {'good' if number % 2 else 'dull'} and far too long for me" for number in range(60)]
CHANGED = "no longer gives the answers"


def good(texts):
    return np.array([0.88 if "good" in text.split() else 0.12 for text in texts])


def shifted(by, where=lambda text: True):
    return lambda texts: expit(logit(good(texts)) + by * np.array([where(text) for text in texts]))


def noisy(function, deviation, seed):
    generator = np.random.default_rng(seed)
    return lambda texts: expit(logit(function(texts)) + generator.normal(0, deviation, len(texts)))


@pytest.fixture
def go(tmp_path):
    return lambda texts, model, out="run": run(texts, tmp_path / out, model, ["random"], score=False)


@pytest.mark.parametrize(
    "where",
    [lambda text: "film37 " in text, lambda text: text.startswith("film59") and "long" not in text],
    ids=["one later document", "only an edit of a later document"],
)
def test_a_pilot_is_enlarged_and_then_the_function_changes(go, where):
    go(TEXTS[:3], good)
    go(TEXTS, good)
    for texts in (TEXTS[:3], [*TEXTS, "one more"]):
        with pytest.raises(InputError, match=CHANGED):
            go(texts, shifted(0.05, where))
    assert go([*TEXTS, "one more"], good).worked_on == 1


def test_a_change_that_no_result_rests_on_is_no_conflict(go):
    def broken(texts):
        return good(texts) if "film1 " not in "".join(texts) else 1 / 0

    assert go(TEXTS[:2], broken).failed == 1
    assert go(TEXTS[:2], good).failed == 0


def test_the_check_has_a_bounded_cost(go, monkeypatch):
    monkeypatch.setattr(fingerprint, "WHOLE_TEXTS", 5)
    monkeypatch.setattr(fingerprint, "SHORTENED_TEXTS", 6)
    for count in (20, 40, 60):
        go(TEXTS[:count], good)
    asked = set()
    go(TEXTS, lambda texts: asked.update(texts) or good(texts))
    assert len(asked & set(TEXTS)) == 5
    assert TEXTS[-1] in asked
    assert len({text for text in asked - set(TEXTS) if re.match(r"film[1-9]", text)}) == 5


def test_a_function_that_sometimes_raises_resumes(go):
    generator = np.random.default_rng(0)

    def flaky(function, texts):
        return function(texts) if generator.random() > 0.03 else 1 / 0

    rounds = [go(TEXTS, partial(flaky, good)) for _ in range(5)]
    assert (rounds[0].failed > 0, len(list(rounds[-1].results()))) == (True, len(TEXTS))
    with pytest.raises(InputError, match=CHANGED):
        go(TEXTS, partial(flaky, shifted(0.05)))


def test_a_function_that_mostly_raises_is_not_taken_for_the_same(go):
    go(TEXTS[1:], good)
    with pytest.raises(ClassifierError, match=r"cannot confirm .* ZeroDivisionError"):
        go(TEXTS, lambda texts: 1 / 0 if re.search(r"film[1-9]", "".join(texts)) else good(texts))


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize("deviation", [8e-4, 0.01, 0.5])
def test_a_noisy_function_resumes_until_it_changes(go, deviation, count):
    for seed in range(4):
        go(TEXTS[:count], noisy(good, deviation, seed), str(seed))
        assert go(TEXTS[: count + 1], noisy(good, deviation, seed + 10), str(seed)).worked_on == 1
        with pytest.raises(InputError, match=CHANGED):
            go(TEXTS, noisy(shifted(0.01 + 8 * deviation), deviation, seed), str(seed))


def test_a_stray_answer_that_was_stored_is_no_change(go):
    asked = []

    def strays(texts):
        """On the first two requests for one shortened text, and on every twentieth."""
        asked.extend(text for text in texts if text == "film0 dull far long me")
        return shifted(2, lambda text: text in asked and (len(asked) <= 2 or len(asked) % 20 == 0))(texts)

    go(TEXTS[:1], strays)
    assert go(TEXTS[:2], strays).worked_on == 1
    assert len(asked) == 20


def test_a_function_that_has_become_noisy_has_changed(go):
    go(TEXTS[:3], good)
    with pytest.raises(InputError, match=CHANGED):
        go(TEXTS, noisy(good, 1, 0))


def test_answers_that_vary_with_their_batch_are_no_change(tmp_path):
    def padded(texts):
        return shifted(0.03 * (len(texts) > 1))(texts)

    for count in (3, 4):
        run(TEXTS[:count], tmp_path, padded, ["occlusion"])


TEXT = "the good food came late"


def needing(*words):
    """All agree on the whole text, and on every second word of it."""
    return lambda texts: [0.88 if set(words) <= set(text.split()) else 0.12 for text in texts]


@pytest.mark.parametrize(("method", "now"), [("grounded", ["came"]), ("given-shap", ["good", "came"])])
def test_the_llm_is_shown_the_evidence_of_todays_classifier(converse, server, method, now):
    def shown(words, **options):
        server.requests.clear()
        converse(TEXT, method, needing(*words), **options)
        return server.requests[:1]

    before = shown(["good"])
    assert shown(now) == shown(now, cache=False) != before
    assert shown(["good"]) == []


def test_noise_does_not_make_a_conversation_pay_twice(converse):
    for deviation in (1e-5, 0.05):
        first, again = (converse(TEXT, "grounded", noisy(good, deviation, seed), repeat=1) for seed in range(2))
        assert again.conversation.cached_requests == first.conversation.requests
