import inspect
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import tiny
from mock_openai import Response, careful_reply, error

from llm_explainer import BudgetError, Run, dry_run, run
from llm_explainer.core.errors import AccountError, InputError
from llm_explainer.metering.pacing import Pace

TEXTS = [f"good film {number} but bad" for number in range(12)]


@pytest.fixture
def paid(tmp_path, remote):
    def call(function=run, texts=TEXTS, out="run", **options):
        return function(texts, tmp_path / out, tiny.sentiment, ["paper-token"], **remote | options)

    return call


def scores(done):
    return [(name, result.scores) for name, result in done.results()]


def test_a_paid_model_needs_a_cap_and_a_price(paid, server):
    with pytest.raises(InputError, match="needs --max-cost"):
        paid(max_cost=None)
    with pytest.raises(InputError, match="--price"):
        paid(llm="unheard-of")
    assert not server.requests
    assert paid(max_cost=None, price=0).failed == 0


def test_the_ledger_is_the_bill_and_the_transcript_is_kept(paid, server):
    done = paid()
    ledger = done.to_dataframe("request")
    assert (len(ledger), set(ledger["state"])) == (len(server.requests), {"billed"})
    assert (ledger["reserved_usd"] > ledger["usd"]).all()
    assert done.usd == pytest.approx(server.bill()) == sum(result.usd for _, result in done.results())
    transcript = done.transcript(next(done.results())[0], "paper-token")
    assert transcript[1].reply.message.tool_calls[0].arguments == '{"masks":[[0],[1],[2],[3],[4]]}'


def test_at_the_cap_documents_are_finished_not_abandoned_and_a_higher_cap_goes_on(paid, server, tmp_path):
    with pytest.raises(BudgetError, match=r"documents are left; to go on, .* higher --max-cost"):
        paid(max_cost=0.15, concurrency=8)
    stopped = Run.open(tmp_path / "run")
    assert 0.08 < server.bill() <= 0.15
    assert set(stopped.to_dataframe("request")["document"]) == {name for name, _ in stopped.results()}
    sent = len(server.requests)
    with pytest.raises(BudgetError):
        paid(max_cost=0.15)
    assert len(server.requests) == sent
    assert len(scores(paid())) == 12
    assert len(server.requests) == 12 * 6


def test_a_lost_reply_keeps_its_reservation(paid, server):
    server.script += [Response(hang_up=True), error(429)]
    done = paid(texts=TEXTS[:1])
    states = {line.state: line for line in done.spending()}
    assert (states["unconfirmed"].requests, states["not billed"].usd) == (1, 0)
    assert done.usd == pytest.approx(server.bill() + states["unconfirmed"].usd) == next(done.results())[1].usd


@pytest.mark.parametrize("failure", [error(401), error(429, code="insufficient_quota"), error(404)])
def test_an_account_fault_stops_the_run_at_once(paid, server, failure, tmp_path):
    server.behaviour = failure
    with pytest.raises(AccountError):
        paid(concurrency=2)
    assert len(server.requests) <= 3
    assert Run.open(tmp_path / "run").failures() == []


def test_flex_is_asked_for_and_settled_at_half_price(paid, server):
    server.behaviour = lambda body: Response(careful_reply(body).body | {"service_tier": body["service_tier"]})
    assert paid(llm="gpt-6-luna", flex=True).usd == pytest.approx(server.bill(0.05, 0.25))
    assert paid(llm="gpt-6-luna", out="again").usd == 0
    with pytest.raises(InputError, match="no Flex price"):
        paid(flex=True, out="other")


def test_the_dry_run_is_near_the_bill_and_never_under_it(paid, server):
    texts = [" ".join([tiny.TEXT] * (1 + n % 3) + [str(n)]) for n in range(5)]
    (forecast,) = paid(dry_run, texts, max_cost=None).methods
    assert not server.requests
    paid(texts=texts)
    assert forecast.expected_usd == pytest.approx(server.bill(), rel=0.25)
    assert forecast.worst_usd > server.bill()
    assert forecast.worst_seconds > forecast.expected_seconds > 0


def test_conversations_overlap_up_to_the_concurrency(paid, server):
    together, lock, open_now, most = threading.Barrier(4), threading.Lock(), [0], [0]

    def meet(body):
        with lock:
            open_now[0] += 1
            most[0] = max(most[0], open_now[0])
        if len(body["messages"]) == 3:
            together.wait(10)
        with lock:
            open_now[0] -= 1
        return careful_reply(body)

    server.behaviour = meet
    assert (paid(concurrency=4).failed, most) == (0, [4])


def test_the_pace_keeps_to_the_stricter_limit_and_to_a_hold(monkeypatch):
    clock, pace = [100.0], Pace(requests_per_minute=60, tokens_per_minute=6000)
    monkeypatch.setattr("llm_explainer.metering.pacing.monotonic", lambda: clock[0])
    monkeypatch.setattr(pace.stop, "wait", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    turns = []
    for tokens, hold in [(10, 0), (500, 0), (10, 30), (10, 0)]:
        pace.take_turn(tokens)
        turns.append(clock[0] - 100)
        pace.hold(hold)
    assert turns == [0, 1, 6, 36]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_or_interrupted_run_resumes_to_the_same_results(paid, server, tmp_path, ending):
    (tmp_path / "in.csv").write_text("\n".join(["text", *TEXTS]))
    (tmp_path / "light.py").write_text("import math\n" + inspect.getsource(tiny.sentiment))
    command = [sys.executable, "-m", "llm_explainer", "run", "in.csv", "--out", "run", "--model", "light:sentiment"]
    command += ["--method", "paper-token", "--llm", "gpt-4o-2024-11-20", "--base-url", server.url, "--max-cost", "5"]
    profile = tmp_path / "llms.toml"  # without an encoding, so that nothing is downloaded
    profile.write_text('["gpt-4o-2024-11-20"]\ncontext = 128000\nprice = {input = 2.5, output = 10}')

    def end_it(body):
        os.kill(process.pid, ending)
        time.sleep(0.5)
        return careful_reply(body)

    server.script += [None] * 30 + [end_it]
    with subprocess.Popen([*command, "--profiles", profile], cwd=tmp_path, stderr=subprocess.PIPE) as process:
        assert process.wait(60) == (130 if ending == signal.SIGINT else -ending)
    resumed = paid(profiles=profile)
    unconfirmed = sum(line.requests for line in resumed.spending() if line.state == "unconfirmed")
    assert resumed.usd >= server.bill() - 1e-9
    if ending == signal.SIGINT:
        assert (unconfirmed, len(server.requests)) == (0, 12 * 6)
    else:
        assert unconfirmed >= 1
        assert len(server.requests) <= 12 * 6 + 8
    assert scores(resumed) == scores(paid(out="unbroken", repeat=1))
