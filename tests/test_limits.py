"""The limits of docs/limits.md that no other test reaches, each lowered so that a small input passes it."""

import io

import openpyxl
import pytest
import tiny

from llm_explainer import ExplainerError, Run, dry_run, replay, run


def test_a_spreadsheet_that_unpacks_too_far_or_has_a_far_stray_cell(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "text", "good"
    book.save(tmp_path / "small.xlsx")
    book.active["XFD1048576"] = "stray"
    book.save(tmp_path / "stray.xlsx")
    assert dry_run(tmp_path / "small.xlsx", model=tiny.sentiment).records == 1
    with pytest.raises(ExplainerError, match="not a readable spreadsheet"):
        dry_run(tmp_path / "stray.xlsx", model=tiny.sentiment)
    monkeypatch.setattr("llm_explainer.runs.readers.tables.MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ExplainerError, match="unpacks to more than 100 bytes"):
        dry_run(tmp_path / "small.xlsx", model=tiny.sentiment)


def test_a_long_line(tmp_path, monkeypatch):
    monkeypatch.setattr("llm_explainer.runs.readers.tables.MAX_LINE_CHARACTERS", 100)
    (tmp_path / "in.csv").write_text("text\n" + "a" * 200)
    with pytest.raises(ExplainerError, match="line 2: longer than 100 characters"):
        dry_run(tmp_path / "in.csv", model=tiny.sentiment)


def test_a_large_cassette(root, monkeypatch):
    monkeypatch.setattr("llm_explainer.metering.cassette.MAX_CASSETTE_BYTES", 100)
    with pytest.raises(ExplainerError, match="larger than the limit of 100 bytes"):
        replay(root / "cassettes/grounded.json")


def test_a_stored_result_that_unpacks_too_far(tmp_path, monkeypatch):
    run(["good"], tmp_path, tiny.sentiment, ["random"])
    monkeypatch.setattr("llm_explainer.runs.folder._MAX_RECORD_BYTES", 100)
    with pytest.raises(ExplainerError, match="damaged record"):
        list(Run.open(tmp_path).results())


def test_long_criteria_and_long_standard_input(cli, tmp_path, monkeypatch):
    (tmp_path / "criteria.txt").write_text("a" * 1_000_001)
    assert "larger than the limit" in cli("schemes", "check", "grounded", "--criteria", tmp_path / "criteria.txt")[2]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"a" * 4_000_001)))
    assert "longer than the limit" in cli("explain", "-", "--model", "tiny:sentiment")[2]
