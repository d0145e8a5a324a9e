"""A verdict says no more than the data do, and no less."""

import gzip
import html
import json
import re

import numpy as np
import pandas as pd
import pytest
import tiny
from benchmark import verdicts
from rich.text import Text
from scipy.special import expit

from llm_explainer import Explanation, Run, compare, explain, run, write_report
from llm_explainer.core.explanation import Attribution
from llm_explainer.explainers.registry import ALGORITHMS
from llm_explainer.faithfulness import metrics, scorer
from llm_explainer.faithfulness.statistics import interval_of
from llm_explainer.report.comparison import describe_comparison
from llm_explainer.report.study import build, gather
from llm_explainer.report.terminal import to_terminal
from llm_explainer.runs.folder import RunFolder

ALIKE = [f"a good good film number {number}" for number in range(40)]


def good(texts):
    return [0.88 if "good" in text.split() else 0.12 for text in texts]


def page(done):
    return html.unescape(write_report(done).read_text(encoding="utf-8"))


def answer(done):
    return re.findall(r"<p[^>]*>(.*?)</p>", re.search(r'(?s)id="answer".*?</section>', page(done))[0])


def unlabelled(count):
    return [row["text"] for row in tiny.reviews(count)]


def test_a_gap_of_zero_is_level_with_chance(tmp_path):
    verdict, occlusion, *_ = answer(run(ALIKE, tmp_path, good, ["occlusion"]))
    assert verdict == "No method is shown to be better than chance here."
    assert occlusion.startswith("occlusion is level with chance. Its gap under deletion is 0.000")


def test_an_older_run_whose_documents_shared_the_floor_gets_no_false_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(scorer, "VERSION", 1)
    monkeypatch.setattr(metrics, "generator_for", lambda _purpose, _probe, seed: np.random.default_rng(seed))
    done = run(ALIKE, tmp_path, good, ["occlusion"])
    assert done.to_dataframe()["floor_deletion_gap"].max() < -0.05
    assert answer(done)[0] == "No method is shown to be better than chance here."
    assert "rests on the gap alone and lacks the independent test" in answer(done)[2]
    assert "the same random draws" in page(done)
    assert "random floor" not in (tmp_path / "report/paired-differences.csv").read_text()


@pytest.mark.parametrize("finished", [2, 20])
def test_an_incomplete_method_neither_blocks_nor_steals_the_verdict(tmp_path, finished):
    run(unlabelled(40)[:finished], tmp_path, tiny.sentiment, ["occlusion"], normalise=False)
    done = run(unlabelled(40), tmp_path, tiny.sentiment, ["lime"], max_calls=8, normalise=False)
    verdict, _, occlusion, *_ = answer(done)
    assert verdict == "Trust lime here."
    assert occlusion.startswith(f"occlusion is incomplete: it was scored on {finished} of the 40 documents")
    assert ("it is ahead of lime" in occlusion) == ("where it beats chance" in occlusion) == (finished == 20)


def test_an_incomplete_method_that_alone_beats_chance_is_not_denied(tmp_path):
    run(unlabelled(10), tmp_path, tiny.sentiment, ["occlusion"], normalise=False)
    done = run(unlabelled(20), tmp_path, tiny.sentiment, ["random"], normalise=False)
    assert answer(done)[0] == "Only an incomplete method is shown to be better than chance here."


def test_documents_with_no_result_are_named_before_the_verdict(tmp_path):
    def fussy(texts):
        if any("?" in text for text in texts):
            raise ValueError("no questions")
        return good(texts)

    done = run([*(f"good film {n}" for n in range(8)), "good?", "bad?"], tmp_path, fussy, ["occlusion"])
    caution, verdict, *_ = answer(done)
    assert ("no method has a result for 2 of its 10" in caution, verdict) == (True, "Trust occlusion here.")


def test_two_documents_that_agree_are_too_few(tmp_path):
    verdict, *_ = answer(run(["a good film", "a good play"], tmp_path, good, ["occlusion", "lime"]))
    assert (
        verdict == "No method is shown to be better than chance here: that takes at least 6 documents, and this has 2."
    )


def test_one_text_under_many_ids_counts_once(tmp_path):
    lines = answer(run([{"id": n, "text": "a good film"} for n in range(30)], tmp_path, good, ["occlusion"]))
    assert lines[0].endswith("and this has 1.")
    assert "leave out 29 repeats" in lines[2]


def test_more_methods_and_sections_take_more_evidence(tmp_path):
    rows = [{"text": f"good film {number}", "label": 1} for number in range(5)]
    texts = [row["text"] for row in rows]
    assert answer(run(texts, tmp_path / "one", good, ["occlusion"]))[0] == "Trust occlusion here."
    assert answer(run(texts, tmp_path / "methods", good, ["occlusion", "lime"]))[0].startswith("No method")
    assert answer(run(rows, tmp_path / "sections", good, ["occlusion"]))[0].startswith("No method")


def test_identical_results_are_level_and_none_is_called_best(tmp_path):
    done = run([f"good film {n}" for n in range(10)], tmp_path / "good", good, ["occlusion", "lime"])
    assert answer(done)[0] == "Trust occlusion or lime here: they are level."
    lines = answer(run(ALIKE[:10], tmp_path / "flat", lambda texts: [0.7] * len(texts), ["occlusion", "lime"]))
    assert [line.partition(".")[0] for line in lines[1:3]] == [
        f"{m} is level with chance" for m in ("occlusion", "lime")
    ]
    assert "best" not in " ".join(lines)


def test_a_classifier_that_moves_by_rounding_errors_earns_no_trust(tmp_path):
    done = run(unlabelled(12), tmp_path, lambda texts: [0.7 + 1e-7 * t.count("good") for t in texts], ["occlusion"])
    assert answer(done)[0].startswith("No method")


WEIGHTS = {f"w{number}": weight for number, weight in enumerate([3, 1.5, 1, 0.5, 0.2, -0.3, -1, -2])}
SHUFFLED = [" ".join(np.random.default_rng(seed).permutation(list(WEIGHTS))) for seed in range(30)]


def linear(texts):
    return [expit(sum(WEIGHTS[word] for word in text.split())) for text in texts]


def answer_with(monkeypatch, out, **scores):
    """On a run in which each method's scores are a function of the words' true effects."""
    for name, function in scores.items():

        def attribute(_self, probe, function=function):
            return Attribution(scores=function(np.array([WEIGHTS[u.text] for u in probe.example.units])).tolist())

        monkeypatch.setattr(ALGORITHMS[name.replace("_", "-")], "attribute", attribute)
    return answer(run(SHUFFLED, out, linear, [name.replace("_", "-") for name in scores], normalise=False))


def blurred(effects):
    """Nearly the right sizes, with two words in the wrong order."""
    return np.select([effects == 0.2, effects == -0.3], [-0.1, 0], effects)


def test_the_right_order_earns_no_trust_if_the_scores_predict_nothing(tmp_path, monkeypatch):
    verdict, about, *_ = answer_with(monkeypatch, tmp_path, rank_search=lambda effects: effects - 100)
    assert verdict == "No method is shown to be better than chance here on both the gap and the prediction."
    assert about.startswith("rank-search is shown to beat chance on the gap, but not on the prediction.")
    assert "It optimises the gap and the flip under deletion" in about


def test_of_equal_gaps_the_better_prediction_wins(tmp_path, monkeypatch):
    verdict, _, lime, *_ = answer_with(monkeypatch, tmp_path, lime=lambda e: e**5, occlusion=lambda e: e)
    assert verdict == "Trust occlusion here."
    assert "On the gap, it is level with occlusion. On the prediction, it is behind occlusion by" in lime
    assert "optimises" not in lime
    table = pd.read_csv(tmp_path / "report/faithfulness-deletion.csv", index_col="method")
    assert table["prediction"]["occlusion"] == pytest.approx(1)


def test_measures_that_disagree_are_said_to(tmp_path, monkeypatch):
    verdict, why, _, lime, *_ = answer_with(monkeypatch, tmp_path, lime=blurred, rank_search=lambda e: e**5)
    assert verdict == "Trust rank-search for the order of the units, and lime for the size of their effects."
    assert why.startswith("The two measures disagree: rank-search has the highest gap, which it optimises, and lime")
    assert re.search("gap, it is behind rank-search .* prediction, it is ahead of rank-search", lime)


def test_a_classifier_with_masks_is_ranked_under_deletion_and_attention_has_no_prediction(planted, tmp_path):
    lines = answer(run(unlabelled(3), tmp_path, planted, ["occlusion", "attention"], normalise=False))
    assert all("Its gap under deletion" in line for line in lines[1:3])
    assert "It has no prediction, because its scores have no sign." in " ".join(lines)


def test_stored_results_say_what_the_first_search_optimised(root):
    stored = json.loads(gzip.decompress((root / "tests/stored/0.2.0/search.json.gz").read_bytes()))["results"]
    found = {result["method"]: Explanation.model_validate(result).optimised_under for result in stored}
    assert {method: under for method, under in found.items() if under} == {"grounded": "mask", "rank-search": "mask"}


def test_only_a_scheme_that_ends_in_the_search_optimises_the_gap(converse):
    assert [converse(tiny.TEXT, scheme).optimised_under for scheme in ("grounded", "given-shap")] == ["delete", None]


def test_the_threshold_is_stated(tmp_path):
    assert "threshold of 0.35" in page(run(ALIKE[:2], tmp_path / "with", good, ["occlusion"], threshold=0.35))
    assert "threshold of" not in page(run(ALIKE[:2], tmp_path / "without", good, ["occlusion"]))


def test_the_advice_for_an_unscored_run_works_and_costs_nothing(tmp_path, remote, server):
    arguments = {"source": ["a good film"], "model": tiny.sentiment, "methods": ["grounded"], **remote}
    assert "another --out and without --no-score" in answer(run(out=tmp_path / "first", score=False, **arguments))[1]
    again = run(out=tmp_path / "second", **arguments)
    assert (again.usd, "Its gap" in answer(again)[1]) == (0, True)


def test_a_report_that_is_written_again_leaves_only_current_files_and_the_users(tmp_path):
    def three(texts):
        return [[p, 0, 1 - p] for p, _ in tiny.sentiment(texts)]

    def files_after(out, *runs):
        for texts in runs:
            rows = [{"text": text, "label": "yes"} for text in texts]
            write_report(run(rows, out, three, ["rank-search", "occlusion"], labels=["no", "never", "yes"]))
        return {file.name for file in (out / "report").iterdir()}

    own = {"notes.csv", "my-sample.csv", "1-mine-sample.csv", "curves copy.svg", "sample.csv.bak", "methods.svg"}
    (tmp_path / "grown/report").mkdir(parents=True)
    for name in own:
        (tmp_path / "grown/report" / name).write_text("mine")
    stages = [["good film"], ["good film", "good bad bad"]]
    assert files_after(tmp_path / "grown", *stages) == files_after(tmp_path / "fresh", stages[-1]) | own


def test_every_file_of_a_section_is_known_to_be_ours(study):
    with RunFolder.reading(study.path) as folder:
        ours = build._possible_files(gather.Study(folder))
    assert [f.name for f in (study.path / "report").iterdir() if not re.fullmatch(ours, f.name)] == ["failures.csv"]


@pytest.mark.parametrize("case", verdicts.CASES)
def test_simulated_runs_earn_trust_only_where_it_is_due(tmp_path, case):
    deserves = verdicts.CASES[case][2]
    assert verdicts.count_trusting(tmp_path / "simulated", case, runs=3, documents=12) == 3 * deserves


def test_a_noisy_classifier_is_called_so_everywhere_and_scored_on_fresh_answers(tmp_path):
    generator = np.random.default_rng(0)
    done = run(ALIKE[:12], tmp_path, lambda texts: generator.random(len(texts)), ["rank-search"])
    caution, verdict, *_ = answer(done)
    assert (caution[:23], verdict[:9]) == ("The classifier is noisy", "No method")
    assert abs(done.averages()[0].gap) < 0.15  # on the answers that it had fitted, it would be about 0.6
    (_, result), *_ = done.results()
    terminal = " ".join(str(part) for part in to_terminal([result]).renderables)
    assert all("The classifier is noisy" in shown for shown in (terminal, result._repr_html_()))
    assert "noisy" not in explain("good film", good, "occlusion")._repr_html_()


def said(comparison):
    return " ".join(str(part) for part in describe_comparison(comparison) if isinstance(part, Text))


def test_a_comparison_can_be_of_predictions(tmp_path):
    found = compare(unlabelled(12), tmp_path, tiny.sentiment, ["occlusion", "random"], metric="prediction")
    exported = Run.open(tmp_path).to_dataframe().groupby("method", sort=False)["prediction"].mean()
    assert [standing.value.mean for standing in found.standings] == pytest.approx(exported.tolist())
    assert "random is worse than occlusion: the prediction changes by" in said(found)
    assert "Not shown to be better than chance: random." in said(found)


def test_a_comparison_follows_the_same_rule(tmp_path):
    found = compare(unlabelled(12), tmp_path, tiny.sentiment, ["occlusion", "lime", "random"])
    assert "lime is level with occlusion" in said(found)
    assert "random is worse than occlusion" in said(found)
    assert "Not shown to be better than chance: random." in said(found)

    reference, lime, _ = found.standings
    two = {"value": interval_of([0.9, 0.9]), "difference": interval_of([0.2, 0.2]), "lost": 10}
    verdict = said(found.model_copy(update={"standings": (reference, lime.model_copy(update=two))}))
    assert "lime is incomplete: it has no gap on 10 of the 12 documents. On the 2 documents" in verdict
    assert "lime cannot be told apart from occlusion" in verdict
