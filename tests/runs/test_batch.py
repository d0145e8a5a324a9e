import csv
import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import tiny

import llm_explainer
from llm_explainer import Run, dry_run, explain, run
from llm_explainer.core.errors import InputError, StorageError, Unavailable
from llm_explainer.runs.folder import RunFolder

DOCUMENTS = [
    {"id": "a", "text": "good film", "label": "yes"},
    {"id": "b", "text": "the plot is bad", "label": "no"},
    {"id": "c", "text": "=good but bad", "label": "maybe"},
]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


def test_a_run_gives_explains_results_for_one_target(out, planted):
    done = run(DOCUMENTS, out, planted, ["rank-search", "shap", "ig"])
    results = list(Run.open(out).results())
    assert [(name, e.method, e.target) for name, e in results] == [
        (n, m, "fine") for n in "abc" for m in ("rank-search", "shap", "ig")
    ]
    assert results[4][1].scores == pytest.approx(explain("the plot is bad", planted, "shap", target=1).scores, abs=1e-6)
    assert done.input.labels == {"yes": "fine", "no": "poor", "maybe": None}
    by_method = {average.method: average for average in done.averages()}
    assert by_method["shap"].aopc == pytest.approx(sum(e.faithfulness.masking.aopc for _, e in results[1::3]) / 3)


def test_with_three_labels_each_document_takes_its_own_and_averages_stay_apart(out):
    def three(texts):
        return [[0.8, 0.1, 0.1] if "good" in text else [0.1, 0.1, 0.8] for text in texts]

    assert {(a.target, a.documents) for a in run(DOCUMENTS, out, three, ["occlusion"]).averages()} == {
        ("0", 2),
        ("2", 1),
    }
    with pytest.raises(InputError, match="needs --target"):
        run(DOCUMENTS, out, three, ["occlusion"], threshold=0.3)


def test_the_threshold_sets_the_decision_and_the_flip(out):
    result = dict(run(DOCUMENTS, out, tiny.sentiment, ["occlusion"], threshold=0.7).results())
    assert (result["c"].predicted, result["a"].predicted, result["a"].faithfulness.deletion.flip) == ("0", "1", 1)


def test_the_same_call_resumes_and_a_larger_one_extends(out):
    assert run(DOCUMENTS[:2], out, tiny.sentiment, ["occlusion"], unit="sentence").worked_on == 2
    assert run(DOCUMENTS[:2], out, tiny.sentiment, ["occlusion"]).worked_on == 0
    assert run(DOCUMENTS[::-1], out, tiny.sentiment, ["occlusion"]).worked_on == 1
    assert [m.documents for m in dry_run(DOCUMENTS, out, tiny.sentiment, ["occlusion", "random"]).methods] == [0, 3]
    results = list(run(DOCUMENTS, out, tiny.sentiment, ["random"]).results())
    assert (len(results), {e.unit for _, e in results}) == (6, {"sentence"})


def test_what_changed_is_noticed_and_never_mixed_in(out, planted, saved, remote, own_scheme):
    usual = {"source": DOCUMENTS[:1], "out": out, "model": planted, "methods": ["lime", own_scheme], **remote}
    before = list(run(**usual).results())
    changes = {
        "fingerprint was": {"model": saved()},
        "precision was": {"precision": "bf16"},
        "target was 'fine'": {"target": 0},
        "max_calls was 500": {"max_calls": 9},
        "llm was": {"llm": "gpt-6-luna"},
        "criteria was": {"criteria": "Be kind."},
        "text of document 'a'": {"source": [{"id": "new", "text": "x"}, {"id": "a", "text": "edited"}]},
    }
    for cause, change in changes.items():
        with pytest.raises(InputError, match=cause):
            run(**usual | change)
    (own_scheme / "define.j2").write_text("Define it.")
    with pytest.raises(InputError, match="another name"):
        run(**usual)
    assert list(Run.open(out).results()) == before


def test_a_function_that_changed_is_noticed(out):
    run(DOCUMENTS, out, tiny.sentiment, ["random"])
    with pytest.raises(InputError, match="no longer gives the answers"):
        run(DOCUMENTS, out, lambda texts: [[0.5, 0.5]] * len(texts), ["random"])


def test_one_bad_document_stops_no_other_and_is_tried_again(out):
    broken = {"plot"}

    def fragile(texts):
        if broken & set(" ".join(texts).split()):
            raise RuntimeError("cannot read that")
        return tiny.sentiment(texts)

    first = run([DOCUMENTS[1], *DOCUMENTS], out, fragile, ["occlusion"])
    assert [(f.id, "cannot read that" in f.error) for f in first.failures()] == [("b", True)]
    broken.clear()
    second = run(DOCUMENTS, out, fragile, ["occlusion"])
    assert (second.worked_on, second.failures(), len(list(second.results()))) == (1, [], 3)


def test_a_classifier_that_keeps_failing_stops_the_run(out):
    def dying(texts):
        return tiny.sentiment(texts) if all(text.startswith("go") for text in texts[:1]) else 1 / 0

    with pytest.raises(Unavailable, match="25 documents in a row"):
        run(["good", *(f"text {n}" for n in range(100))], out, dying, ["random"], score=False)
    assert len(Run.open(out).failures()) == 25


def test_a_second_process_is_turned_away_but_readers_are_not(out):
    run(DOCUMENTS, out, tiny.sentiment, ["random"])
    with RunFolder.writing(out):
        with pytest.raises(InputError, match="another process"):
            run(DOCUMENTS, out, tiny.sentiment, ["random"])
        assert len(Run.open(out).to_dataframe()) == 3


def test_a_full_disk_stops_the_run_and_loses_nothing_stored(out, monkeypatch):
    texts, count_waiting = [f"good film {n} " * 30 for n in range(40)], RunFolder.count_waiting

    def then_fill(folder, methods):
        pages = folder.database.all("PRAGMA page_count")[0][0]
        folder.database.all(f"PRAGMA max_page_count = {pages + 3}")
        return count_waiting(folder, methods)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="disk is full"):
        patch.setattr(RunFolder, "count_waiting", then_fill)
        run(texts, out, tiny.sentiment, ["random"], score=False)
    stored = len(list(Run.open(out).results()))
    assert 0 < stored < 40
    assert run(texts, out, tiny.sentiment, ["random"], score=False).worked_on == 40 - stored


def test_a_newer_format_is_refused(out):
    run(DOCUMENTS, out, tiny.sentiment, ["random"])
    with closing(sqlite3.connect(out / "run.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="upgrade"):
        Run.open(out)


def test_every_export_holds_the_same_rows_and_formulas_stay_text(out, tmp_path):
    done = run(DOCUMENTS, out, tiny.sentiment, ["occlusion"], unit="sentence")
    for per in ("unit", "document"):
        frame = done.to_dataframe(per)
        for name in ("t.parquet", "t.jsonl", "t.csv"):
            done.export(tmp_path / name, per)
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), frame)
        assert [list(json.loads(line)) for line in (tmp_path / "t.jsonl").read_text().splitlines()] == [list(frame)] * 3
    assert frame["deletion_gap"].tolist() == [e.faithfulness.deletion.gap for _, e in done.results()]
    done.export(tmp_path / "t.csv", "unit")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert (rows[2]["text"], float(rows[1]["score"])) == ("'=good but bad", pytest.approx(-1.5))


def test_the_commands(cli, out, tmp_path):
    source = tmp_path / "in.csv"
    pd.DataFrame([*DOCUMENTS, {"id": "d"}, {"id": "e", "text": "a " * 10_001}]).to_csv(source, index=False)
    usual = ["run", source, "--out", out, "--model", "tiny:sentiment", "--method", "occlusion"]
    code, printed, _ = cli(*usual, "--dry-run", "--json")
    assert (code, json.loads(printed)["records"], json.loads(printed)["with_text"], out.exists()) == (0, 5, 4, False)
    assert "1 of 4 sampled documents would fail" in cli(*usual, "--dry-run")[1]
    code, printed, _ = cli(*usual)
    assert code == 5
    assert all(part in printed for part in ("1 without text", "yes -> 1", "'maybe'", "random floor", "e, occlusion"))
    assert len(json.loads(cli(*usual, "--json")[1])["failures"]) == 1
    assert cli("export", out, "--out", tmp_path / "t.csv")[0] == cli("ledger", out)[0] == 0
    assert pd.read_csv(tmp_path / "t.csv")["error"].notna().tolist() == [False, False, False, True]


def test_a_comparison_counts_a_text_once_under_however_many_ids(tmp_path):
    rows = [{"id": number, "text": tiny.TEXT} for number in range(3)]
    comparison = llm_explainer.compare(rows, tmp_path, tiny.sentiment, ["occlusion", "random"])
    assert [standing.value.n for standing in comparison.standings] == [1, 1]
