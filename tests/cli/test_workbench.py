import json
from pathlib import Path

import pandas as pd
import pytest
import tiny
from mock_openai import careful_reply, completion, scores
from scipy import stats

from llm_explainer import Run, compare


@pytest.fixture
def bench(cli, server, tmp_path, monkeypatch):
    """Compares in an empty working folder, with an LLM that gets its signs backwards when told to."""

    def behaviour(body):
        reply = careful_reply(body)
        if "Backwards" in body["messages"][-1]["content"] or (
            body["model"] == "gpt-6-luna" and "response_format" in body
        ):
            given = json.loads(reply.body["choices"][0]["message"]["content"])["attributions"]
            return scores((entry["index"], -entry["score"]) for entry in given)
        return reply

    server.behaviour = behaviour
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(tiny.reviews(4)).to_csv("in.csv", index=False)
    usual = ["--model", "tiny:sentiment", "--llm", "gpt-4o", "--base-url", server.url, "--max-cost", 5]
    return lambda *flags: cli("compare", "in.csv", *usual, *flags)


def edit(file, addition):
    Path(file).write_text(Path(file).read_text() + addition)


def test_copy_list_and_check(cli, bench, server):
    assert "--method mine@1" in cli("schemes", "copy", "paper-token", "mine")[1]
    assert "--method mine@2" in cli("schemes", "copy", "mine", "mine")[1]
    listed = cli("schemes", "list")[1].splitlines()[-10::2]
    assert listed == ["paper-token@1", "whole-words@1", "mine@1", "mine@2", "audit@1"]
    edit("mine/v2/define.j2", "There are {{ count }}. [red]")
    code, out, _ = cli("schemes", "check", "mine")
    assert code == 0
    assert all(
        part in " ".join(out.split())
        for part in ("There are 11. [red]", "14 requests", "gpt-6-luna would cost about $0.00")
    )
    edit("mine/v2/define.j2", "{% if criteria %}{{ critera }}{% endif %}")
    assert "define.j2: 'critera' is undefined" in cli("schemes", "check", "mine")[2]
    assert cli("schemes", "check", "mine@1")[0] == 0
    assert "another folder" in cli("schemes", "copy", "mine@1", "paper-token")[2]
    assert not server.requests


def test_an_edit_is_judged_shown_gated_and_paid_for_from_its_step_on(cli, bench, server):
    cli("schemes", "copy", "paper-token", "mine")
    assert json.loads(bench("--method", "paper-token,mine", "--dry-run", "--json")[1])["records"] == 4
    code, out, _ = bench("--method", "paper-token,mine", "--max-drop", 0.01)
    assert (code, len(server.requests), "mine@1 is level with paper-token@1" in out) == (0, 4 * 14, True)

    edit("mine/v1/attribute.j2", "Backwards, please.")
    code, out, err = bench("--method", "paper-token,mine", "--max-drop", 0.01)
    assert (code, len(server.requests)) == (6, 4 * 14 + 4)
    out = " ".join(out.split())
    assert all(
        part in out for part in ("the gap changes by -", "at least 6 documents", "+Backwards, please.", "moved most")
    )
    assert "regression: mine@1 lowers the gap" in err
    assert bench("--method", "mine,paper-token", "--max-drop", 0.01)[0] == 0


def test_a_scheme_cannot_pass_the_gate_by_failing(cli, bench, server):
    cli("schemes", "copy", "paper-token", "mine")
    edit("mine/v1/redefine.j2", "Refuse.")
    refusals = [completion(refusal="No.")]
    server.behaviour = lambda body: refusals.pop() if refusals and "Refuse" in str(body) else careful_reply(body)
    code, _, err = bench("--method", "paper-token,mine", "--max-drop", 1, "--concurrency", 1)
    assert (code, "no gap on 1 documents" in err) == (6, True)


def test_llms_are_compared_with_repeats_under_one_cap(bench, server):
    options = {"base_url": server.url, "max_cost": 5, "repeats": 2, "metric": "aopc"}
    result = compare("in.csv", "out", tiny.sentiment, ["paper-token"], llms=["gpt-4o", "gpt-6-luna"], **options)
    first, second = result.standings
    assert (len(server.requests), second.repeat_spread, second.correction_rate) == (4 * 2 * 2 * 14, 0, 0)
    assert result.usd == pytest.approx(8 * (first.usd_per_document + second.usd_per_document))
    frame = Run.open("out").to_dataframe()
    by_llm = frame.groupby([frame["method"].str.contains("luna"), "id"])["deletion_aopc"].mean()
    expected = stats.ttest_rel(by_llm[True], by_llm[False]).confidence_interval()
    assert second.difference[1:3] == pytest.approx(tuple(expected))
    assert bench("--method", "paper-token", "--llm", "gpt-4o,gpt-6-luna", "--repeat", 5, "--max-cost", 0.01)[0] == 3


def test_one_method_is_no_comparison(bench):
    assert "two different methods" in bench("--method", "paper-token,paper-token@1")[2]
