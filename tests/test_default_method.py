import json
import shutil
from pathlib import Path

import pytest
import tiny
import trivial

from llm_explainer import Run, explain, explain_each, replay, run
from llm_explainer.core.errors import InputError
from llm_explainer.llm import options as llm_options

TEXT = "a good film"
RELEASES = [Path(__file__).with_name("stored") / name for name in ("0.1.0", "0.2.0", "0.3.0")]  # with the old defaults


def methods(tmp_path, **options):
    done = run([TEXT], tmp_path / "run", tiny.sentiment, **options)
    each = explain_each(TEXT, tiny.sentiment, **options)
    return [e.method for e in (explain(TEXT, tiny.sentiment, **options), *each, *dict(done.results()).values())]


def test_it_is_the_search_alone(tmp_path, cli):
    assert methods(tmp_path) == ["rank-search"] * 3
    assert Run.open(tmp_path / "run").to_dataframe()["method"].tolist() == ["rank-search"]
    shown = json.loads(cli("explain", TEXT, "--model", "trivial:predict", "--json")[1])
    assert [result["method"] for result in shown] == ["rank-search"]


def test_it_is_grounded_with_an_llm(tmp_path, remote):
    assert methods(tmp_path, **remote) == ["grounded"] * 3


@pytest.mark.parametrize("options", [{"llm": "embedded"}, {"criteria": "The acting is good."}])
def test_it_is_grounded_with_the_embedded_llm_or_criteria(monkeypatch, tiny_llm, options):
    monkeypatch.setattr(llm_options, "DEFAULT_EMBEDDED", tiny_llm.removeprefix("embedded:"))
    result = explain("good film", tiny.sentiment, score=False, **options)
    assert (result.method, result.conversation.llm) == ("grounded", tiny_llm)


def test_a_replay_gives_what_was_recorded(tmp_path, remote, own_scheme):
    tape = tmp_path / "tape.json"
    recorded = explain_each(TEXT, tiny.sentiment, ["shap", "grounded"], record=tape, **remote)
    assert explain_each(TEXT, replay=tape) == recorded
    assert explain(TEXT, replay=tape).scores == recorded[1].scores
    explain(TEXT, tiny.sentiment, own_scheme, record=tape, **remote)
    with pytest.raises(InputError, match="name it with --method"):
        explain(TEXT, replay=tape)


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
@pytest.mark.parametrize("max_calls", [None, 500])
def test_what_was_stored_under_the_old_defaults_still_matches(release, max_calls, tmp_path):
    recorded = replay(release / "cassette.json")
    again = explain_each(recorded[0].text, replay=release / "cassette.json", max_calls=max_calls)
    assert [(e.method, e.scores) for e in again] == [(e.method, e.scores) for e in recorded]
    call, out = (
        json.loads((release / "expected.json").read_text())["call"],
        shutil.copytree(release / "run", tmp_path / "r"),
    )
    done = run(call["texts"], out, trivial.predict, max_calls=max_calls, max_cost=0, **call["llm"])
    assert (done.worked_on, {result.method for _, result in done.results()}) == (0, set(call["methods"]))
