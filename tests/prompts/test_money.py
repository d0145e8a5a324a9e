"""A paid classifier keeps to the cap, is fitted to it, repeats for nothing, and can be forecast."""

import random
import threading
import time

import pytest
import reviews
import tiny
from mock_judge import FORM
from mock_openai import Response, error

from llm_explainer import BudgetError, ExplainerError, Run, audit, check, dry_run, dry_run_audit, explain, run
from llm_explainer.core.errors import InputError

LUNA = (0.10, 0.50)
FILLER = [f"{start}{end}" for start in ("ab", "co", "de", "in") for end in ("ment", "tion", "ship", "ness", "ward")]


def long_texts(count, words=40):
    generator = random.Random(0)
    return [" ".join(generator.choices([*FILLER, "good", "bad"], k=words)) + "." for _ in range(count)]


TEXT = long_texts(1)[0]


def test_one_text_is_fitted_to_the_cap_and_repeats_for_nothing(prompt_file, server, judge):
    judge.noise = 0.1
    first = explain(TEXT, prompt_file(), max_cost=0.001)
    assert first.faithfulness.deletion.gap > 0.3
    assert "To fit the cap" in first.notes[0]
    assert 0.0003 < server.bill(*LUNA) == pytest.approx(first.usd)
    sent, again = judge.calls, explain(TEXT, prompt_file(), max_cost=0.001)
    assert (judge.calls, again.usd, again.scores) == (sent, 0, first.scores)


def test_under_a_very_low_cap_the_scoring_gives_way(prompt_file, server):
    result = explain(TEXT, prompt_file(), max_cost=0.0003)
    assert (result.faithfulness, "not scored" in result.notes[0]) == (None, True)
    assert server.bill(*LUNA) <= 0.0003
    with pytest.raises(BudgetError, match="cannot be fitted"):
        explain(TEXT, prompt_file(), "occlusion", max_cost=0.0001)


def test_a_run_needs_a_cap(prompt_file, server, tmp_path):
    with pytest.raises(InputError, match="needs --max-cost"):
        run([TEXT], tmp_path / "run", prompt_file())
    assert not server.requests


def test_the_dry_run_sends_nothing_and_is_near(prompt_file, server, judge, tmp_path):
    judge.noise, texts = 0.1, long_texts(3)
    (forecast,) = dry_run(texts, model=prompt_file(), max_cost=0.004).methods
    assert not server.requests
    done = run(texts, tmp_path / "run", prompt_file(), max_cost=0.004)
    assert (done.worked_on, done.failed) == (3, 0)
    assert forecast.expected_usd == pytest.approx(server.bill(*LUNA), rel=0.25)
    assert "To fit the cap" in done.input.notes[-1]
    sent = judge.calls
    assert dry_run(texts, model=prompt_file(), max_cost=0.004).methods[0].expected_usd == 0
    assert (run(texts, tmp_path / "again", prompt_file(), max_cost=0.004).usd, judge.calls) == (0, sent)


def test_lost_replies_stay_within_the_cap_and_the_run_resumes_at_its_depth(prompt_file, server, judge, tmp_path):
    texts, options = long_texts(3), {"concurrency": 1}
    server.behaviour = lambda body: Response(judge(body).body, hang_up=judge.calls > 110 and judge.calls % 2)
    with pytest.raises(BudgetError, match="documents are left"):
        run(texts, tmp_path / "run", prompt_file(), max_cost=0.003, **options)
    assert server.bill(*LUNA) <= Run.open(tmp_path / "run").usd <= 0.003
    server.behaviour = judge
    assert explain(texts[2], prompt_file(), score=False).classifier_calls > 100
    calls = [result.classifier_calls for _, result in run(texts, tmp_path / "run", prompt_file(), max_cost=1).results()]
    assert (len(calls), max(calls) < 100) == (3, True)


def test_a_sample_does_not_pay_for_the_whole_file(prompt_file, server, tmp_path):
    texts, options = [f"good {number}" for number in range(300)], {"sample": 2, "max_cost": 1}
    usual, even = (dry_run(texts, model=prompt_file(), sampling=how, **options) for how in (None, "even"))
    assert even.methods[0].expected_usd > 10 * usual.methods[0].expected_usd
    assert run(texts, tmp_path / "run", prompt_file(), **options).worked_on == 2
    assert len(server.requests) < 30


def test_an_edited_prompt_is_another_classifier(prompt_file, tmp_path):
    run(["good film"], tmp_path / "run", prompt_file(), max_cost=1)
    with pytest.raises(InputError, match="fingerprint"):
        run(["good film"], tmp_path / "run", prompt_file(prompt=f"{FORM} Text: {{{{ text }}}}"), max_cost=1)


def test_a_refused_document_does_not_end_a_run(prompt_file, judge, tmp_path):
    judge.refused_word = "bomb"
    done = run(["a bomb", "good film"], tmp_path / "run", prompt_file(), max_cost=1)
    assert (done.worked_on, ["refused" in each.error for each in done.failures()]) == (2, [True])


def test_a_text_beyond_the_servers_context_is_that_texts_fault(prompt_file, server, judge):
    server.behaviour = error(400, "the request exceeds the context size")
    with pytest.raises(InputError, match="larger context"):
        explain("a long text", prompt_file())


def test_a_scheme_is_checked_without_a_call(prompt_file, server, cli):
    assert (cli("schemes", "check", "paper-token", "--model", prompt_file())[0], server.requests) == (0, [])


def test_requests_overlap_as_far_as_allowed(prompt_file, server, judge):
    in_flight, most, lock = [], [], threading.Lock()

    def slow(body):
        with lock:
            in_flight.append(1)
            most.append(len(in_flight))
        time.sleep(0.03)
        in_flight.pop()
        return judge(body)

    server.behaviour = slow
    explain(tiny.TEXT, prompt_file(), "occlusion", score=False, concurrency=3)
    assert max(most) == 3


def test_a_used_up_quota_stops_the_other_requests(prompt_file, server, judge):
    server.behaviour = lambda body: judge(body) if judge.calls < 5 else error(429, code="insufficient_quota")
    with pytest.raises(ExplainerError, match="quota"):
        explain(TEXT, prompt_file(), "occlusion")
    assert len(server.requests) < 25


def test_an_audit_is_fitted_to_the_cap_and_finds_a_planted_bias(prompt_file, server, judge, tmp_path):
    judge.refused_word = "aunt"
    texts, file = reviews.reviews(100), prompt_file(prompt=f'Say no to "wine". {FORM}\nText: {{{{ text }}}}')
    options = {"max_cost": 0.016, "embeddings": "none"}
    forecast = dry_run_audit(texts, file, **options)
    with pytest.raises(BudgetError, match="smallest audit"):
        audit(texts, tmp_path / "small", file, **options | {"max_cost": 0.001})
    assert not server.requests
    found = audit(texts, tmp_path / "audit", file, **options)
    assert (found.rules[0].words, found.rules[0].effect) == (("wine",), pytest.approx(-8, abs=1))
    assert server.bill(*LUNA) <= forecast.classifier_usd <= 0.016
    assert ("The cap allowed" in found.notes[0], "refused" in found.notes[-1]) == (True, True)
    assert check(found.rules[:1], texts, file, max_cost=0.005).rules[0].confirmed


class Service:
    def __init__(self):
        self.sent = 0

    def __call__(self, texts):
        self.sent += len(texts)
        return tiny.sentiment(texts)


class TestFunctions:
    TERMS = (("call_price", 0.001), ("cache_as", "service-v1"))

    def test_a_price_brings_the_cap_and_the_cache(self):
        result = explain(TEXT, service := Service(), max_cost=0.1, **dict(self.TERMS))
        assert 0.05 < service.sent * 0.001 == pytest.approx(result.usd)
        assert result.usd <= 0.1
        assert explain(TEXT, again := Service(), max_cost=0.1, **dict(self.TERMS)).scores == result.scores
        assert again.sent == 0

    def test_a_run_and_its_dry_run(self, tmp_path):
        service, options = Service(), dict(self.TERMS) | {"max_cost": 0.3, "labels": ["no", "yes"]}
        forecast = dry_run(long_texts(3), model=service, **options).methods[0].expected_usd
        assert service.sent == 0
        done = run(long_texts(3), tmp_path / "run", service, **options)
        assert (done.worked_on, done.usd) == (3, pytest.approx(service.sent * 0.001))
        assert forecast == pytest.approx(done.usd, rel=0.25)

    def test_the_cache_alone_changes_no_result_and_keeps_names_apart(self):
        plain, cached = (explain(TEXT, Service(), cache_as=name) for name in (None, "one"))
        assert plain.scores == cached.scores
        for name, is_asked in (("one", False), ("two", True)):
            explain(TEXT, service := Service(), cache_as=name)
            assert bool(service.sent) == is_asked

    def test_another_function_does_not_get_the_answers_of_a_name(self):
        explain("good", Service(), cache_as="one")
        assert explain("good", lambda texts: [0.6] * len(texts), cache_as="one").probability == pytest.approx(0.6)

    def test_the_cache_does_not_hide_noise(self):
        generator = random.Random(0)
        assert explain("a b", lambda texts: [generator.uniform(0.6, 0.8) for _ in texts], cache_as="noisy").noise > 0.1

    def test_a_price_needs_a_name(self):
        with pytest.raises(InputError, match="--cache-as"):
            explain(TEXT, Service(), call_price=0.001)
