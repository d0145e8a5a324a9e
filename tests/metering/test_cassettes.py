import json
import shutil

import numpy as np
import pytest
import tiny

import llm_explainer
from llm_explainer import explain, explain_each
from llm_explainer.core.errors import InputError, ReplayMismatch
from llm_explainer.explainers.registry import ALGORITHMS

ALL = ["paper-token", "paper-index", "grounded", *ALGORITHMS, "paper-token@1", "given-ig", "llm-partition"]


def test_a_replay_is_identical_and_needs_no_model_key_or_server(remote, server, saved, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret-value")
    folder, path = shutil.copytree(saved(), tmp_path / "model"), tmp_path / "new" / "tape.json"
    text = 'good [ 1,\n 2 ] "film" 好\u2028 but bad'
    recorded = explain_each(text, folder, ALL, record=path, api_key_env="MY_KEY", seed=3, **remote)
    sent = len(server.requests)
    shutil.rmtree(folder)
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.delenv("MY_KEY")
    assert explain_each(text, folder, ALL, replay=path, api_key_env="MY_KEY", seed=3, **remote) == recorded
    assert explain(text, method="shap", unit="token", replay=path, seed=3) == recorded[ALL.index("shap")]
    assert len(server.requests) == sent
    assert "secret-value" not in path.read_text()
    assert '\n      "You are an explainer of machine learning models.",\n' in path.read_text()


def test_replay_alone_repeats_the_recorded_call(converse, tmp_path):
    recorded = converse(record=tmp_path / "tape.json", target=0, criteria="Be kind.", score=True)
    assert llm_explainer.replay(tmp_path / "tape.json") == [recorded]


def test_a_mismatch_shows_the_lines_and_how_to_record(converse, own_scheme, tmp_path):
    path = tmp_path / "tape.json"
    converse(method=own_scheme, record=path)
    (own_scheme / "redefine.j2").write_text("Think again.")
    with pytest.raises(ReplayMismatch, match=r"(?s)request 13 .*\n-Redefine .*\n\+Think again.\n.*--record"):
        converse(method=own_scheme, replay=path)
    for change, cause in [
        ({"text": "good film"}, r"the text differs(?s:.*)\+good film"),
        ({"model": "another/model"}, "the model differs"),
        ({"llm": "gpt-6-luna"}, "the LLM differs"),
        ({"method": "lime"}, "lacks the classifier's answer"),
    ]:
        with pytest.raises(ReplayMismatch, match=cause):
            converse(replay=path, **change)
    with pytest.raises(InputError, match="name it with --method"):
        llm_explainer.replay(path)


def test_recording_never_replaces_another_kind_of_file(converse, server, tmp_path):
    (tmp_path / "notes.txt").write_text("my notes")
    with pytest.raises(InputError, match="is not a cassette"):
        converse(record=tmp_path / "notes.txt")
    assert ((tmp_path / "notes.txt").read_text(), server.requests) == ("my notes", [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{", "not valid JSON"), ("[]", "not a cassette"), ('{"cassette": 9}', "upgrade"), ('{"cassette": 1}', "llm")],
)
def test_a_damaged_cassette_is_named(tmp_path, content, cause):
    (tmp_path / "tape.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        llm_explainer.replay(tmp_path / "tape.json")


@pytest.mark.parametrize("name", ["grounded", "paper-token", "paper-index"])
def test_the_committed_cassettes_give_their_stored_results(root, name):
    results = llm_explainer.replay(root / f"cassettes/{name}.json")
    assert [(result.method, result.rebuilt) for result in results] == [(name, False), ("shap", False), ("ig", False)]
    assert results[0].conversation.answered_by == ("HuggingFaceTB/SmolLM2-135M-Instruct",)
    assert results[0].conversation.requests == (2 if name == "grounded" else 14)
    assert all(result.faithfulness.main.gap > 0.4 for result in results[1:])
    expected = json.loads((root / "tests/metering/cassette_results.json").read_text())[name]
    for result in results:
        assert result.scores == pytest.approx(expected[result.method]["scores"], abs=1e-9)
        assert result.faithfulness.masking.gap == pytest.approx(expected[result.method]["gap"], abs=1e-9)


def test_the_fixture_records_only_when_asked_and_then_replays(pytester, server):
    test = """
        import tiny
        def test_mine(replay):
            result = replay("tapes/a.json", {text!r}, model=tiny.sentiment, llm="gpt-4o", base_url={url!r})
            assert result.scores[0] > 0
    """
    pytester.makepyfile(test.format(text="good film", url=server.url))
    missing = pytester.runpytest_inprocess()
    missing.stdout.fnmatch_lines(["*there is no cassette*", "*pytest --record-cassettes *::test_mine"])
    assert not server.requests
    pytester.runpytest_inprocess("--record-cassettes").assert_outcomes(passed=1)
    pytester.runpytest_inprocess().assert_outcomes(passed=1)
    pytester.makepyfile(test.format(text=tiny.TEXT, url=server.url))
    pytester.runpytest_inprocess().stdout.fnmatch_lines(["*the text differs*", "*--record-cassettes*"])


def test_a_recorded_noisy_classifier_is_not_scored_on_the_noise_that_was_fitted(tmp_path):
    generator, gaps = np.random.default_rng(0), []
    for _ in range(5):
        options = {"method": "rank-search", "record": tmp_path / "tape.json"}
        recorded = explain("a b c d e f g", lambda texts: generator.random(len(texts)), **options)
        assert llm_explainer.replay(tmp_path / "tape.json") == [recorded]
        gaps.append(recorded.faithfulness.main.gap)
    assert abs(np.mean(gaps)) < 0.2
