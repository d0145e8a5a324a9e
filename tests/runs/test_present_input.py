"""A folder shows the documents of its last input, and keeps all that was paid for."""

import shutil
import sqlite3
import stat
from contextlib import closing
from functools import partial

import pandas as pd
import pytest
import tiny
import trivial
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_openai import MockOpenAI

from llm_explainer import Run, compare, dry_run, run, write_report
from llm_explainer.classifiers import segmentation
from llm_explainer.core.errors import InputError
from llm_explainer.runs.folder import RunFolder

ROWS = [
    {"id": "a", "title": "One", "abstract": "good café", "notes": "first", "label": "yes", "set": "x"},
    {"id": "b", "title": "Two", "abstract": "bad plot", "notes": "second", "label": "no", "set": "y"},
    {"id": "c", "title": "Three", "abstract": "good but long", "notes": "third", "label": "yes", "set": "y"},
    {"id": "d", "title": "Only a title", "abstract": "", "notes": "", "label": "no", "set": "x"},
]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def go(out):
    return partial(run, out=out, model=tiny.sentiment, methods=["occlusion"])


def ids(done):
    return [name for name, _ in done.results()]


@pytest.mark.parametrize("id_column", ["id", ""])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"join": "{title}. {abstract}"}, "join was"),
        ({"join": "pair"}, "join was"),
        ({"text_column": "notes"}, "text_column was 'abstract'"),
        ({"title_column": ""}, "title_column was 'title'"),
        ({"pair_column": "notes"}, "pair_column was None"),
        ({"encoding": "latin-1"}, "encoding was"),
    ],
)
def test_texts_that_are_read_another_way_are_refused(go, out, tmp_path, id_column, change, cause):
    pd.DataFrame(ROWS).to_csv(file := tmp_path / "in.csv", index=False)
    before = list(go(file, id_column=id_column).results())
    for call in (go, partial(dry_run, out=out, model=tiny.sentiment, methods=["occlusion"])):
        with pytest.raises(InputError, match=cause):
            call(file, id_column=id_column, **change)
    assert list(Run.open(out).results()) == before


def test_another_sheet_is_refused(go, tmp_path):
    with pd.ExcelWriter(file := tmp_path / "in.xlsx") as book:
        for sheet in ("raw", "cleaned"):
            pd.DataFrame({"text": [f"good {sheet} film"]}).to_excel(book, sheet_name=sheet, index=False)
    go(file, sheet="raw")
    with pytest.raises(InputError, match="sheet was 'raw'"):
        go(file, sheet="cleaned")


def test_the_same_texts_may_come_in_another_form(go):
    go(ROWS, id_column="")
    assert go(ROWS, id_column="", text_column="abstract").worked_on == 0
    renamed = [{"Article Title": row["title"], "Body": row["abstract"]} for row in ROWS[1:]]
    done = go([*renamed, {"Article Title": "New", "Body": "good"}])
    assert (done.worked_on, len(ids(done))) == (1, 4)


def test_every_reader_follows_the_input_and_a_document_returns_for_free(go, out, remote, server, tmp_path):
    def fragile(texts):
        return tiny.sentiment(texts) if "plot" not in "".join(texts) else 1 / 0

    go = partial(go, model=fragile, methods=["grounded"], **remote)
    whole = list(go(ROWS).results())
    paid, requests = Run.open(out).usd, len(server.requests)
    assert (len(Run.open(out).failures()), "Three" in write_report(out).read_text()) == (1, True)

    done = go([ROWS[0], ROWS[3]])
    assert (ids(done), done.failures(), [each.documents for each in done.averages()]) == (["a", "d"], [], [2])
    assert set(done.to_dataframe()["id"]) == set(done.to_dataframe("unit")["id"]) == {"a", "d"}
    assert "Three" not in write_report(out).read_text()
    assert "not in this input: 1." in done.input.notes[-1]
    with pytest.raises(InputError, match="no result"):
        done.transcript("c", "grounded")
    with RunFolder.reading(out) as folder:
        assert folder.count_documents() == 2
    assert done.usd == paid > 0
    assert "c" in set(done.to_dataframe("request")["document"])

    back = go([ROWS[0], *ROWS[2:]], cache_dir=tmp_path / "empty cache")
    assert (back.worked_on, list(back.results()), len(server.requests)) == (0, whole, requests)
    assert back.transcript("c", "grounded")


def test_labels_and_groups_follow_the_input(go):
    go(ROWS, group_column="set")
    edited = [ROWS[0] | {"label": "", "set": ""}, ROWS[1] | {"label": "yes", "set": "z"}]
    frame = go(edited, group_column="set").to_dataframe().astype(object).fillna("")
    assert frame[["label", "group"]].to_numpy().tolist() == [["", ""], ["1", "z"]]
    assert go(ROWS, label_column="").to_dataframe()[["label", "group"]].isna().all(axis=None)


def test_results_of_absent_documents_still_bind_the_folder(go):
    go(ROWS[:1], methods=["lime"], max_calls=50)
    go(ROWS[1:])
    with pytest.raises(InputError, match="max_calls was 50"):
        go(ROWS[1:], methods=["lime"], max_calls=60)


def test_results_follow_their_text_to_another_id(go):
    texts = ["good film", "bad plot", "good but long"]
    go(texts)
    for kept in (texts, texts[1:], texts[::-1]):  # ids that are row numbers
        done = go([{"id": number, "text": text} for number, text in enumerate(kept)])
        assert (done.worked_on, {int(name): each.text for name, each in done.results()}) == (0, dict(enumerate(kept)))


@settings(max_examples=20)
@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.sampled_from(["good", "bad", "so so"]), min_size=1)))
def test_after_any_inputs_the_folder_shows_the_last_that_it_accepted(tmp_path_factory, inputs):
    out, shown = tmp_path_factory.mktemp("run"), {}
    for texts in inputs[:4]:
        try:
            rows = [{"id": name, "text": text} for name, text in texts.items()]
            run(rows, out, tiny.sentiment, ["random"], score=False)
            shown = texts
        except InputError as error:
            assert "is not the one explained" in str(error)
        assert sorted((name, each.text) for name, each in Run.open(out).results()) == sorted(shown.items())


def test_the_sample_and_its_notes_follow_the_command(go, out, tmp_path):
    rows = [f"{number} in a hundred" for number in range(100)]
    go = partial(
        go, rows, model=lambda texts: [int(f"0{t[:2].strip()}" if t[:1].isdigit() else 0) / 100 for t in texts]
    )
    go = partial(go, methods=["random"], score=False)
    large, small = ids(go(sample=20)), go(sample=10)
    assert (small.worked_on, set(ids(small))) == (0, set(ids(go(sample=10, out=tmp_path / "anew"))))
    with pytest.raises(InputError, match="seed was 0"):
        go(sample=10, seed=1)
    assert (go(sample=20).worked_on, ids(Run.open(out))) == (0, large)
    assert "Sampled 20" in write_report(out).read_text()
    assert "Sampled" not in write_report(go()).read_text()


def test_a_comparison_is_of_the_present_input(out):
    for rows in (ROWS, ROWS[:2]):
        result = compare(rows, out, tiny.sentiment, ["occlusion", "random"])
        assert [standing.value.n for standing in result.standings] == [len(rows)] * 2


@pytest.mark.parametrize("command", [run, compare])
def test_another_server_is_refused(command, out, remote, server):
    go = partial(command, out=out, model=tiny.sentiment, methods=["grounded", "occlusion"])
    go(ROWS[:1], **remote)
    with MockOpenAI() as other:
        with pytest.raises(InputError, match=f"endpoint was '{server.url}'.* now '{other.url}'.* --base-url"):
            go(ROWS, **remote | {"base_url": other.url})
        assert not other.requests
    go(ROWS[:2], **remote | {"base_url": f"{server.url}/"})


@pytest.mark.parametrize("score", [True, False])
def test_results_on_other_units_are_never_added(go, monkeypatch, score):
    go(ROWS[:1], score=score)
    monkeypatch.setattr(segmentation, "UNITS_VERSION", 99)
    assert go(ROWS[:1], score=score).worked_on == 0
    with pytest.raises(InputError, match=r"units version .* version 99"):
        go(ROWS, score=score)


@pytest.mark.parametrize("release", ["0.1.0", "0.3.0"])
def test_an_older_folder_is_changed_only_by_a_run_that_is_accepted(root, out, release):
    def version():
        with closing(sqlite3.connect(out / "run.sqlite")) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    shutil.copytree(root / "tests/stored" / release / "run", out)
    old, before = version(), list(Run.open(out).results())
    texts, go = [each.text for _, each in before[::2]], partial(run, out=out, methods=["shap"])
    with pytest.raises(InputError, match="units version 1"):
        go([*texts, "A new text."], model=trivial.predict)
    with pytest.raises(InputError, match="no longer gives the answers"):
        go(texts, model=tiny.sentiment)
    assert dry_run(texts[1:], out, trivial.predict, ["shap"]).methods[0].documents == 0
    assert (version(), list(Run.open(out).results())) == (old, before)
    assert (list(go(texts[1:], model=trivial.predict).results()), version()) == (before[2:], 3)
    assert list(go(texts, model=trivial.predict).results()) == before
    assert {stat.S_IMODE(file.stat().st_mode) for file in out.iterdir()} == {0o600}


def test_files_are_private_in_a_folder_that_is_not(go, out, tmp_path):
    def modes():
        return {str(path.relative_to(out)): stat.S_IMODE(path.stat().st_mode) for path in [out, *out.rglob("*")]}

    out.mkdir()
    (out / "notes.txt").touch()
    own, seen = modes(), {}
    assert own["notes.txt"] != 0o600
    done = go(ROWS, on_status=lambda _: seen.update(modes()))
    write_report(done)
    for folder in (out, tmp_path):
        done.export(folder / "table.parquet")
    seen |= modes()
    assert {name: seen.pop(name) for name in own} == own
    assert {"run.sqlite-wal", "ledger.sqlite-shm", "run.lock", "report.html", "table.parquet"} < seen.keys()
    assert (seen.pop("report"), set(seen.values())) == (0o700, {0o600})
    assert stat.S_IMODE((tmp_path / "table.parquet").stat().st_mode) == own["notes.txt"]
