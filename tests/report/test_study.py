"""The report's numbers, against SciPy and scikit-learn called on the exported results."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import tiny
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score

from llm_explainer import run, write_report
from llm_explainer.classifiers.function import FunctionClassifier
from llm_explainer.core.errors import InputError
from llm_explainer.report.study import browser, gather
from llm_explainer.report.study.definitions import kind_of


def table(done, name):
    return pd.read_csv(done.path / "report" / f"{name}.csv")


def page(done, **options):
    return write_report(done, **options).read_text()


def expected_interval(values):
    return pytest.approx([np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval(), len(values)])


def interval_in(row, column):
    return [row[column + end] for end in ("", " low", " high", " n")]


def test_means_and_paired_differences(study):
    frame = study.to_dataframe().dropna(subset="masking_gap").set_index(["method", "id"])
    means = table(study, "faithfulness-masking").set_index("method")
    assert interval_in(means.loc["ig"], "AOPC, all") == expected_interval(frame.loc["ig", "masking_aopc"])
    assert interval_in(means.loc["random floor"], "gap") == expected_interval(frame.loc["ig", "floor_masking_gap"])
    paired = table(study, "paired-differences").set_index(["A", "B"]).loc["paper-token", "ig"]
    differences = (frame.loc["paper-token", "deletion_gap"] - frame.loc["ig", "deletion_gap"]).dropna()
    assert interval_in(paired, "gap, deletion") == expected_interval(differences)
    assert paired["documents"] == 13


def test_the_classifiers_figures_and_the_correct_subset(study):
    frame = study.to_dataframe().query("method == 'ig'")
    truth, right = frame["label"] == "fine", frame["label"] == frame["predicted"]
    figures = dict(table(study, "sample").values)
    assert [float(figures[name]) for name in ("cross-entropy", "AUROC", "accuracy")] == pytest.approx(
        [log_loss(truth, frame["probability"]), roc_auc_score(truth, frame["probability"]), right.mean()]
    )
    assert 0 < right.mean() < 1
    correct = table(study, "correct-faithfulness-masking").set_index("method").loc["ig"]
    assert interval_in(correct, "gap") == expected_interval(frame["masking_gap"][right])


def test_correlations(study):
    scores = study.to_dataframe("unit").pivot(index=["id", "position"], columns="method", values="score")
    first, second = scores[["paper-token", "ig"]].dropna().values.T
    expected = [value for test in (stats.pearsonr, stats.spearmanr, stats.kendalltau) for value in test(first, second)]
    row = table(study, "correlations").set_index(["A", "B"]).loc["paper-token", "ig"]
    assert row.tolist() == pytest.approx([len(first), *expected, stats.wasserstein_distance(first, second)])


def test_the_strongest_tokens_and_whole_words(study):
    units = study.to_dataframe("unit").query("method == 'occlusion'")
    top = table(study, "tokens-10").query("method == 'occlusion'").groupby("direction").first()
    assert top["token"].to_dict() == {"negative": "bad", "positive": "good"}
    assert interval_in(top.loc["positive"], "score") == expected_interval(units["score"][units["text"] == "good"])
    assert table(study, "tokens-100").empty
    tokens, words = (table(study, f"{kind}s-1").query("method == 'random'") for kind in ("token", "word"))
    assert "##blind" in set(tokens["token"])
    pieces = study.to_dataframe("unit").query("method == 'random' and text in ['Un', 'blind', 'ed']")
    assert words.set_index("word").loc["unblinded", "score"] == pytest.approx(pieces["score"].sum())


def test_failures_missing_scores_definitions_and_limits_are_shown(study):
    methods = table(study, "methods").set_index("method").loc["paper-token"]
    assert methods[["finished", "failed", "missing scores"]].tolist() == [13, 1, 1]
    assert "refused" in table(study, "failures")["error"][0]
    assert table(study, "definitions")["asked for"].unique().tolist() == ["first definition", "final definition"]
    normalised = table(study, "normalised-aopc").set_index("method")["gap"]
    assert 0.9 < normalised["occlusion"] <= 1
    assert abs(normalised["random floor"]) < 0.3


def test_every_figure_is_valid_svg(study):
    figures = list((study.path / "report").glob("*.svg"))
    assert {"curves", "scatter", "cost", "words-10", "correct-curves"} <= {figure.stem for figure in figures}
    assert all(len(ElementTree.parse(figure).getroot()) > 1 for figure in figures)


def test_the_command_needs_no_model(study):
    command = [sys.executable, "-X", "importtime", "-m", "llm_explainer", "report", study.path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str(study.path / "report.html")
    assert not {"torch", "transformers", "openai"} & {
        line.rpartition("|")[2].strip() for line in done.stderr.split("\n")
    }


@pytest.mark.parametrize(
    ("methods", "options", "answer"),
    [
        (["random", "occlusion"], {}, "Trust occlusion here."),
        (["occlusion", "lime"], {}, "Trust occlusion or lime here: they are level."),
        (["random"], {}, "No method is shown to be better than chance"),
        (["occlusion"], {"score": False}, "were not scored"),
        (["occlusion"], {"unit": "sentence"}, "No method is shown"),
    ],
)
def test_the_answer_comes_first_in_plain_words(tmp_path, methods, options, answer):
    text = page(run(tiny.reviews(12), tmp_path, tiny.sentiment, methods, **options))
    assert answer in text.partition("<table>")[0]
    assert "collapses" not in text


def test_a_collapse_under_masks_is_found_and_ranks_by_deletion(tmp_path):
    class Collapsing(FunctionClassifier):
        def encode(self, source):
            example = super().encode(source)
            return example.model_copy(update={"classifier": example.classifier.model_copy(update={"mask_token": "_"})})

        def logits(self, example, masks, removal):
            return super().logits(example, masks, removal) + np.outer(masks.any(axis=1) & (removal == "mask"), [20, 0])

    text = page(run(tiny.reviews(20), tmp_path, Collapsing(tiny.sentiment, "fragile"), ["occlusion", "lime"]))
    assert "The classifier collapses under masks" in text
    assert "Its gap under deletion" in text


def test_several_targets_are_kept_apart(tmp_path):
    def three(texts):
        return [[p, 0, 1 - p] for p, _ in tiny.sentiment(texts)]

    done = run(tiny.reviews(12), tmp_path, three, ["occlusion"], labels=["no", "never", "yes/../"])
    write_report(done)
    counts = [table(done, f"{prefix}-methods")["finished"][0] for prefix in ("0-no", "1-yes-")]
    assert counts == [average.documents for average in done.averages()]


def test_a_large_run_is_sampled_openly_and_a_named_document_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "MAX_DOCUMENTS", 4)
    monkeypatch.setattr(gather, "MAX_SCATTER_UNITS", 100)
    done = run(tiny.reviews(30), tmp_path, tiny.sentiment, ["occlusion", "random"], score=False)
    text = page(done, documents=["17"])
    assert all(part in text for part in ("holds 4 of the 30", "in one of every 4 documents", '"id": "17"'))
    with pytest.raises(InputError, match="no finished result for the document 'x'"):
        page(done, documents=["x"])


@pytest.mark.parametrize(
    ("definition", "kind"),
    [
        ("The drop in the positive probability.", "the change in probability"),
        (
            "The change in P(x), normalized by the number of masked tokens.",
            "the change in probability, divided by the number masked",
        ),
        (
            "Probability change divided by the original probability.",
            "the change in probability, divided by the initial probability",
        ),
        ("The difference between the logits, not the probability.", "the change in logits"),
        ("It is the probability of the class.", "the probability, with no change named"),
        ("How much it matters.", "other"),
    ],
)
def test_definitions_are_grouped_by_keywords(definition, kind):
    assert kind_of(definition) == kind
