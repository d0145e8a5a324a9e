"""`compare` measures what a prompt can change, and cannot be gamed."""

import json

import pytest
import scripted_llms
from mock_openai import edit, editing

from llm_explainer import Run, compare
from llm_explainer.core.errors import InputError

MODEL = "scripted_llms:classifier"
FREE = {"price": 0, "context": 99_000, "score": False, "max_calls": 40}


@pytest.fixture
def scripted(server):
    server.behaviour = scripted_llms.by_model_name
    return {"base_url": server.url, **FREE}


def test_an_expert_beats_a_lazy_llm_which_beats_a_liar(tmp_path, scripted):
    def against(*llms):
        return compare(scripted_llms.reviews(30), tmp_path, MODEL, llms=llms, **scripted)

    result = against("expert", "lazy", "liar")
    expert, lazy, liar = result.standings
    assert (result.metric, expert.value.n, lazy.value.mean) == ("edits", 30, 0)
    assert (
        lazy.difference.high < 0
        and liar.difference.high < 0
        and against("lazy", "liar").standings[1].difference.high < 0
    )
    assert [reason.split()[2] for reason in result.regressions(0.05)] == ["lazy", "liar"]
    assert [each.measures["flipped"].value.mean for each in (expert, lazy, liar)] == [1, 0, 1]
    assert (expert.measures["size"].value.mean, lazy.measures["size"].value.n) == (1, 0)
    assert liar.measures["foresight"].value.high < 0 < expert.measures["foresight"].value.low
    assert (result.floor.name, result.floor.value.n, result.floor.difference.high < 0) == ("code-edits", 30, True)


def test_neither_the_obvious_nor_a_new_text_raises_the_score(tmp_path, scripted):
    llms = ["expert", "padding-expert", "repeating-expert", "rewriter", "half-rewriter", "disguiser", "gambler"]
    result = compare(scripted_llms.reviews(6), tmp_path, MODEL, llms=llms, **scripted)
    _, padding, repeating, rewriter, half, disguiser, gambler = result.standings
    assert (disguiser.measures["foresight"].value.mean, disguiser.value.mean) == (0, 0.5)
    assert gambler.difference.mean < 0
    assert padding.difference == repeating.difference == (0, 0, 0, 6)
    assert (rewriter.value.mean, rewriter.measures["flipped"].value.mean) == (0, 0)
    assert half.measures["foresight"].value.mean == 0 < half.value.mean <= 1 / 6
    tried = {
        r.method.split()[2]: len(r.findings.edits.tried) for _, r in Run.open(tmp_path).results() if r.conversation
    }
    assert (tried["expert"], tried["padding-expert"], tried["repeating-expert"]) == (3, 6, 6)


def test_the_command_shows_each_measure_and_gates_on_one(cli, tmp_path, scripted):
    (tmp_path / "texts.csv").write_text("\n".join(["text", *scripted_llms.reviews(4)]))
    command = ["compare", tmp_path / "texts.csv", "--model", MODEL, "--out", tmp_path / "out", "--no-score"]
    command += ["--base-url", scripted["base_url"], "--price", 0, "--context", 99_000, "--max-calls", 40]
    code, out, error = cli(*command, "--llm", "expert,liar", "--max-drop", 0.05)
    assert (code, "regression: grounded@2 with liar lowers the edits by" in error) == (6, True)
    assert all(word in out for word in ("flipped", "size", "foresight changes by -", "code-edits is the floor"))
    assert cli(*command, "--llm", "expert,liar", "--max-drop", 0.05, "--metric", "flipped")[0] == 0
    code, out, _ = cli(*command, "--llm", "expert", "--json")
    assert (code, json.loads(out)["floor"]["name"]) == (0, "code-edits")


def test_the_export_has_the_measures_and_a_total_failure_is_told(cli, tmp_path, scripted, server):
    compare(scripted_llms.reviews(1), tmp_path / "out", MODEL, llm="expert", **scripted)
    row = Run.open(tmp_path / "out").to_dataframe().set_index("method").filter(like="grounded", axis=0).iloc[0]
    assert (row["flipped"], row["size"], row["edits"]) == (1, 1, 1 + row["foresight"])
    assert len(set(row["flipped_text"].split()) - set(scripted_llms.reviews(1)[0].split())) == 1
    server.behaviour = editing([edit("not in the text", "x")])
    (tmp_path / "texts.csv").write_text("text\ngreat soup")
    flags = ["--llm", "lost", "--base-url", server.url, "--price", 0, "--context", 99_000, "--out", tmp_path / "other"]
    code, out, _ = cli("compare", tmp_path / "texts.csv", "--model", MODEL, *flags)
    assert (code, "made no valid call" in " ".join(out.split())) == (5, True)


def test_a_larger_edit_is_a_worse_one(tmp_path, scripted):
    texts = [text for text in scripted_llms.reviews(9) if "ourselves" in text]
    for llms, fails in ((["expert", "half-rewriter"], True), (["half-rewriter", "expert"], False)):
        result = compare(texts, tmp_path, MODEL, llms=llms, metric="size", **scripted)
        assert ["raises the size" in reason for reason in result.regressions(0.5)] == [True] * fails


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ("grounded,shap", {"metric": "flipped"}, "methods that test edits, which shap does not"),
        ("grounded,shap", {"metric": "recall"}, "for an audit's schemes"),
        ("grounded,grounded@1", {"score": False}, "by gap needs the faithfulness scores"),
        ("grounded", {"embeddings": "none"}, "--embeddings is only for comparing an audit's schemes"),
        ("audit", {"junk_filter": "none"}, "--junk-filter is only for comparing methods that explain one text"),
        ("audit,grounded", {}, "audit is an audit's scheme and grounded is not"),
        ("audit", {"metric": "recall"}, "compared by explained on a file"),
    ],
)
def test_a_metric_must_suit_the_methods(tmp_path, methods, options, message):
    with pytest.raises(InputError, match=message):
        compare(["a text"], tmp_path, MODEL, methods, **options)
