"""A run's summary and a comparison rank methods by the report's gap, and say which removal each figure is under."""

import shutil
from statistics import fmean

import pandas as pd
import pytest

from llm_explainer import Run, compare, run, write_report

METHODS = ["occlusion", "rank-search"]
TEXTS = ["good film", "the plot is bad", "good but bad"]


def mean_of(done, method, removal, metric):
    results = [result for _, result in done.results() if result.method == method]
    return fmean(getattr(getattr(result.faithfulness, removal), metric) for result in results)


@pytest.fixture
def model(saved):
    """With random weights, so that masking and deletion differ."""
    return saved()


def test_the_summary_and_a_comparison_give_the_reports_gap(model, tmp_path):
    compared = compare(TEXTS, tmp_path / "run", model, METHODS)
    done = Run.open(tmp_path / "run")
    write_report(done)
    table = pd.read_csv(done.path / "report/faithfulness-deletion.csv", encoding="utf-8-sig", index_col="method")
    averages = done.averages()
    assert [each.gap for each in averages] == sorted((each.gap for each in averages), reverse=True)
    for each in averages:
        assert each.gap == pytest.approx(table["gap"][each.method])
        assert each.gap != pytest.approx(mean_of(done, each.method, "masking", "gap"))
        assert (each.aopc, each.aopc_under) == (pytest.approx(mean_of(done, each.method, "masking", "aopc")), "masking")
    gaps = sorted(each.gap for each in averages)
    assert (sorted(each.value.mean for each in compared.standings), compared.under) == (pytest.approx(gaps), "deletion")
    assert compare(TEXTS, done.path, model, METHODS, metric="aopc").under == "masking"


def test_a_document_that_left_the_input_is_not_in_the_gap(model, tmp_path):
    run(TEXTS, tmp_path / "run", model, ["occlusion"])
    done = run(TEXTS[1:], tmp_path / "run", model, ["occlusion"])
    assert done.averages()[0].gap == pytest.approx(mean_of(done, "occlusion", "deletion", "gap"))


def test_the_tables_name_the_removals(cli, model, tmp_path):
    pd.DataFrame({"text": TEXTS}).to_csv(tmp_path / "in.csv", index=False)

    def heading(command, *flags):
        flags = ["--model", model, "--method", ",".join(METHODS), "--out", tmp_path / command, *flags]
        lines = cli(command, tmp_path / "in.csv", *flags)[1].splitlines()
        return next(line for line in lines if line.split()[:1] == ["method"])

    assert heading("run").split()[-4:] == ["masking", "random", "floor", "deletion"]
    assert "deletion" in heading("compare")
    assert "masking" in heading("compare", "--metric", "aopc")


def test_older_folders_give_their_gap_under_deletion(root, tmp_path):
    for sample in root.glob("tests/stored/*/run"):
        old = Run.open(shutil.copytree(sample, tmp_path / sample.parent.name))
        for each in old.averages():
            assert each.gap == pytest.approx(mean_of(old, each.method, "deletion", "gap"))
            assert each.aopc_under == "deletion"
