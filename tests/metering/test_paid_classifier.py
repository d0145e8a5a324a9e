"""A classifier that charges through the meter, as docs/architecture.md shows."""

from functools import partial

import pytest
import tiny

import llm_explainer
from llm_explainer import BudgetError, Run, dry_run, explain, explain_each, run
from llm_explainer.core.errors import InputError, Transient
from llm_explainer.metering.ledger import Bill
from llm_explainer.metering.meter import current_meter

PRICE = 0.001
TEXTS = [f"good film {number} but bad" for number in range(8)]


class Service:
    def __init__(self):
        self.sent, self.failures = [], []

    def __call__(self, texts):
        return [self.answer(text) for text in texts]

    def answer(self, text):
        meter, key = current_meter(), ["service", text]
        if (answer := meter.cache.get(key)) is None:
            answer, _ = meter.pay("service", PRICE, partial(self.send, text))
            meter.cache.put(key, answer)
        return answer

    def send(self, text):
        if self.failures:
            raise self.failures.pop()
        self.sent.append(text)
        return tiny.sentiment([text])[0], Bill(PRICE)

    @property
    def bill(self):
        return len(self.sent) * PRICE


@pytest.fixture
def service():
    return Service()


def test_one_text_stops_at_the_cap_and_pays_for_no_answer_twice(service):
    with pytest.raises(BudgetError, match="cap of"):
        explain(tiny.TEXT, service, "occlusion", max_cost=0.0205)
    assert len(service.sent) == 20
    result = explain(tiny.TEXT, service, "occlusion")
    assert result.usd == pytest.approx(service.bill - 20 * PRICE)
    assert result.scores == explain(tiny.TEXT, tiny.sentiment, "occlusion").scores
    assert explain(tiny.TEXT, service, "occlusion", max_cost=0).usd == 0
    assert len(service.sent) == len(set(service.sent))


@pytest.mark.parametrize("cap", [0, 0.0105, 0.06], ids=["at the first call", "while preparing", "in the work"])
def test_a_run_stops_at_the_cap_and_resumes_for_nothing(service, tmp_path, cap):
    go = partial(run, TEXTS, model=service, methods=["occlusion"], concurrency=3)
    with pytest.raises(BudgetError):
        go(out=tmp_path / "run", max_cost=cap)
    stopped = Run.open(tmp_path / "run")
    assert cap - 2 * PRICE < stopped.usd == pytest.approx(service.bill)
    assert (service.bill <= cap + 1e-12, stopped.failures()) == (True, [])
    done = go(out=tmp_path / "run", max_cost=1)
    assert (len(list(done.results())), done.usd) == (len(TEXTS), pytest.approx(service.bill))
    by_method = {line.method: line.usd for line in done.spending()}
    assert sum(result.usd for _, result in done.results()) == pytest.approx(by_method["occlusion"])
    assert go(out=tmp_path / "again", max_cost=0).usd == 0
    assert len(service.sent) == len(set(service.sent))


def test_the_llm_and_the_classifier_share_one_cap_and_a_replay_shows_both(service, server, remote, tmp_path):
    results = explain_each("good film", service, ["grounded", "shap"], record=tmp_path / "tape.json", **remote)
    assert sum(result.usd for result in results) == pytest.approx(service.bill + server.bill())
    assert llm_explainer.replay(tmp_path / "tape.json") == results


def test_nothing_is_paid_where_no_cap_applies(service, tmp_path):
    for call, cause in [
        (partial(run, TEXTS, tmp_path, service), "a run needs --max-cost"),
        (partial(dry_run, TEXTS, None, service, max_cost=1), "a dry run, which spends nothing"),
        (partial(service, TEXTS), "no cap applies here"),
    ]:
        with pytest.raises(InputError, match=f"service is paid for, .*{cause}"):
            call()
    assert not service.sent


def test_a_failed_attempt_is_retried_and_charged_if_it_may_have_been_billed(service, waits):
    service.failures = [Transient("lost", maybe_billed=True), Transient("busy", maybe_billed=False, wait=7)]
    assert explain("good", service, "occlusion").usd == pytest.approx(service.bill + PRICE)
    assert (waits[0], len(waits)) == (7, 2)


@pytest.mark.parametrize("method", ["rank-search", "shap", "lime"])
@pytest.mark.parametrize("allowed", [0, 3, 25])
def test_a_budget_error_in_a_users_function_stops_the_work(tmp_path, method, allowed):
    calls = []

    def thrifty(texts):
        calls.append(texts)
        if len(calls) > allowed:
            raise BudgetError("my own allowance is used up")
        return tiny.sentiment(texts)

    with pytest.raises(BudgetError, match="my own allowance"):
        run(TEXTS, tmp_path, thrifty, [method])
    assert (len(calls), Run.open(tmp_path).failures()) == (allowed + 1, [])
    with pytest.raises(BudgetError, match="my own allowance"):
        explain("good film", thrifty, method)
