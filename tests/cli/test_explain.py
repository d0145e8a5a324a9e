import io
import json

import pytest
import tiny

from llm_explainer.explainers.registry import ALGORITHMS


def test_json_is_a_list_with_the_promised_fields(cli, planted, server, tmp_path):
    (tmp_path / "criteria.txt").write_text("Be kind.")
    llm = ["--llm", "llama", "--base-url", server.url, "--price", "1,2", "--context", "32000"]
    llm += ["--method", "grounded,shap,ig"]
    code, out, _ = cli(
        "explain", tiny.TEXT, "--model", planted, "--json", "--criteria", tmp_path / "criteria.txt", *llm
    )
    results = json.loads(out)
    assert (code, [result["method"] for result in results]) == (0, ["grounded", "shap", "ig"])
    assert results[0]["usd"] == pytest.approx(server.bill(1, 2))
    for result in results:
        assert result.keys() >= {"method", "target", "probability", "units", "classifier_calls", "usd"}
        assert result["units"][1].items() >= {"text": "plot", "start": 4, "end": 8}.items()


def test_the_terminal_shows_the_target_units_scores_floor_and_cost(cli, planted):
    _, out, _ = cli("explain", tiny.TEXT, "--model", planted, "--method", "occlusion")
    for expected in (
        "Target: fine",
        tiny.TEXT,
        '"good" +',
        '"bad" -',
        "random floor",
        "deletion",
        "12 classifier calls",
    ):
        assert expected in out


@pytest.mark.parametrize("text", ["good", "👩‍🔬 好 e\u0301", "a\nb\r\nc", "[MASK] [SEP] [red]x[/red] :smile:"])
def test_awkward_texts_work_with_every_method(cli, planted, text):
    code, out, _ = cli("explain", text, "--model", planted, "--method", ",".join(ALGORITHMS), "--max-calls", 20)
    assert code == 0
    assert out.count(text.replace("\r", "")) >= len(ALGORITHMS)


def test_a_text_cannot_steer_the_terminal(cli):
    _, out, _ = cli("explain", "good \x1b[2J\u202e", "--model", "tiny:sentiment", "--method", "random")
    assert r"\x1b[2J\u202e" in out
    assert "\x1b" not in out


def test_standard_input_and_a_chatty_function_in_the_working_folder(cli, tmp_path, monkeypatch):
    (tmp_path / "chatty.py").write_text("def predict(texts):\n    print('hi')\n    return [0.7] * len(texts)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("é\r\nb\n".encode())))
    _, out, _ = cli("explain", "-", "--model", "chatty:predict", "--method", "random", "--json", "--no-score")
    assert [(unit["text"], unit["start"]) for unit in json.loads(out)[0]["units"]] == [("é", 0), ("b", 3)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "the text is empty"),
        ([" \n"], "the text is empty"),
        (["\u200b"], "nothing to read"),
        (["bad \udcff byte"], "unicode"),
        (["x" * 1_000_001], "at most 1000000"),
        (["good", "--target", "great"], "unknown label 'great'"),
        (["good", "--method", "shapp"], "unknown method 'shapp'"),
        (["good", "--model", "./nowhere"], "no model folder"),
        (["good", "--model", "nobody/nothing"], "cannot load nobody/nothing"),
        (["good", "--model", "tiny:nothing"], "cannot load tiny:nothing"),
        (["good", "--device", "abacus"], "cannot use the device"),
        (["good", "--llm", "gpt-4o"], "OPENAI_API_KEY is not set"),
        (["good", "--base-url", "http://127.0.0.1:1"], "needs --llm"),
        (["good", "--llm", "x", "--base-url", "localhost"], "must look like"),
        (["good", "--max-cost", "nan"], "max_cost"),
        (["good", "--price", "3"], "INPUT,OUTPUT"),
        (["good", "--criteria", "nowhere.txt"], "cannot read nowhere.txt"),
        (["good", "--unit", "letter"], "invalid choice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_that_names_the_cause(cli, planted, arguments, cause):
    code, out, err = cli("explain", "--model", planted, *arguments)
    assert (code > 0, out, err.count("\n")) == (True, "", 1)
    assert cause in err


def test_replay_shows_a_committed_cassette(cli, root):
    code, out, _ = cli("replay", root / "cassettes/paper-token.json")
    assert code == 0
    assert "SmolLM2-135M-Instruct" in out
    assert "nothing was spent" in out
