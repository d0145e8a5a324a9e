"""`max_calls` and `call_limit`, as the classifier itself counts them."""

import inspect
import json
import os
import re
import signal
from functools import partial

import numpy as np
import pytest
import transformers as hf
from counting import CountingRelevance
from distributed import LocalCluster
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from llm_explainer import Run, compare, dry_run, explain, explain_each, load_classifier, replay, run
from llm_explainer.classifiers.counted import Counted
from llm_explainer.classifiers.wrapper import Wrapper
from llm_explainer.core.classifier import Classifier, log_odds
from llm_explainer.core.errors import BudgetError, InputError
from llm_explainer.core.example import TextInput
from llm_explainer.explainers.registry import ALGORITHMS

TEXT = " ".join(f"{word} w{number}" for number, word in enumerate(["good", "plot", "bad", "film", "good"] * 3))
TEXTS = [f"{TEXT} n{number}" for number in range(30)]
BUDGETS = [4, 5, 6, 7, 8, 15, 33, 50, 121, 301]


def chances(texts):
    return [1 / (1 + np.exp(text.count("bad") - text.count("good"))) for text in texts]


class Function:
    def __init__(self, kind="plain"):
        self.kind, self.sent, self._generator = kind, [], np.random.default_rng(0)

    def __call__(self, texts):
        self.sent += texts
        if self.kind == "fussy" and not all(re.search(r"\w", text) for text in texts):
            raise ValueError("there is nothing to classify")
        if self.kind == "certain":
            return np.round(chances(texts))
        return chances(texts) * (1 - self._generator.random(len(texts)) * 0.02 * (self.kind == "noisy"))


@pytest.mark.parametrize("kind", ["plain", "noisy", "fussy", "certain"])
@pytest.mark.parametrize("method", ["rank-search", "shap", "lime"])
def test_max_calls_is_never_passed(method, kind):
    for budget in BUDGETS:
        result = explain(TEXT, function := Function(kind), method, max_calls=budget, score=False)
        assert len(function.sent) <= budget
        assert bool(result.noise) == (kind == "noisy")


@pytest.mark.parametrize("kind", ["plain", "noisy"])
def test_grounded_keeps_to_max_calls_with_all_its_steps(converse, kind):
    for budget in (5, 8, 21, 60, 150, 300):
        for _ in range(2):  # the second time, a rehearsal follows the cache
            result = converse(TEXT, "grounded", function := Function(kind), max_calls=budget)
            assert len(function.sent) <= budget
            assert result.conversation.probes
            assert result.findings.summary
    with pytest.raises(InputError, match=r"--max-calls 4 is too few .* give at least 5"):
        converse(TEXT, "grounded", Function(kind), max_calls=4)


@pytest.mark.parametrize("method", ["rank-search", "shap", "lime", "grounded"])
def test_a_model_without_set_up_keeps_to_max_calls_and_loses_none(converse, saved, method):
    for budget in (4, 9, 30, 200):
        converse(TEXT, method, model := CountingRelevance(load_classifier(saved())), max_calls=budget)
        assert model.passes <= budget
        assert method != "shap" or budget > 30 or model.passes == budget // 2 * 2


@pytest.mark.parametrize("head", [{}, {"num_labels": 1}, {"problem_type": "multi_label_classification"}])
def test_a_pipelines_own_answers_count_too(saved, head):
    pipeline, rows = hf.pipeline("text-classification", saved(**head)), []
    pipeline.model.classifier.register_forward_hook(lambda _layer, _inputs, logits: rows.append(len(logits)))
    model, source = load_classifier(pipeline), TextInput(text=TEXT)
    odds = [log_odds(model.info, each.predict(source), 1) for each in (model, model.for_budget(50))]
    assert odds[1] == pytest.approx(odds[0], abs=1e-4)
    explain(TEXT, model, max_calls=20, score=False)  # the fast path checks itself on its first use
    for limits in ({"max_calls": 4}, {"max_calls": 300}, {"call_limit": 320}):
        rows.clear()
        explain(TEXT, model, score=False, **limits)
        assert 2 < sum(rows) <= sum(limits.values())


def test_a_text_with_line_breaks_and_a_pair_keep_to_max_calls():
    for budget in BUDGETS:
        explain(f"A title\n\n{TEXT}", function := Function(), "lime", max_calls=budget, score=False)
        assert len(function.sent) <= budget
        function.sent.clear()
        explain(
            TEXT, lambda pairs, ask=function: ask([a + b for a, b in pairs]), pair="bad", max_calls=budget, score=False
        )
        assert len(function.sent) <= budget


def test_an_estimators_other_methods_count_too():
    sent = []

    class Words(CountVectorizer):
        def transform(self, texts):
            sent.extend(texts)
            return super().transform(texts)

    model = make_pipeline(Words(), MultinomialNB()).fit(["trial " * 9 + "drug", "review " * 9], [1, 0])
    for repeats in (1, 30, 500):  # the longer ones have probabilities that are too small for a float
        for budget in (4, 8, 40):
            sent.clear()
            explain("trial " * repeats + "drug review a b c d", model, "lime", max_calls=budget, score=False)
            assert len(sent) <= budget


def test_the_set_ups_answers_are_used_again():
    explain(TEXT, function := Function(), "shap", max_calls=20, score=False)
    assert (function.sent.count(TEXT), function.sent.count("")) == (2, 1)


@pytest.mark.parametrize("kind", ["plain", "fussy", "certain"])
def test_a_result_does_not_depend_on_the_documents_place(tmp_path, kind):
    done = run(TEXTS[:3], tmp_path, Function(kind), ["lime"], max_calls=70, score=False)
    for _, result in done.results():
        assert result.scores == explain(result.text, Function(kind), "lime", max_calls=70, score=False, target=1).scores


def test_every_way_to_ask_a_classifier_is_counted():
    ways = {name for name, _ in inspect.getmembers(Classifier, inspect.isfunction)}
    assert ways <= vars(Wrapper).keys()
    assert ways - vars(Counted).keys() == {"for_budget", "for_threads", "asking_again", "call_price"}


def least_limit(call):
    with pytest.raises(BudgetError, match="give --call-limit") as refusal:
        call(call_limit=4)
    return int(re.search(r"--call-limit (\d+)", str(refusal.value))[1])


@pytest.mark.parametrize("method", [*ALGORITHMS, "grounded", "paper-token", "given-shap"])
def test_each_method_and_its_scoring_fit_the_limit_that_a_refusal_names(converse, saved, method):
    call = partial(converse, TEXT, method, model := CountingRelevance(load_classifier(saved())), score=True)
    limit = least_limit(call)
    assert model.passes <= 1
    model.passes = 0
    assert call(call_limit=limit).faithfulness
    assert model.passes <= limit


@pytest.mark.parametrize("kind", ["plain", "noisy", "fussy"])
def test_explain_shrinks_its_methods_to_the_limit(kind):
    call = partial(explain_each, TEXT, function := Function(kind), ["rank-search", "lime", "occlusion"])
    least = least_limit(call)
    for limit in (least, least + 200):
        function.sent.clear()
        _, lime, _ = call(call_limit=limit)
        assert len(function.sent) <= limit
    assert 90 < lime.classifier_calls < 130


def test_a_limit_that_is_not_reached_changes_nothing_and_a_shrunk_call_replays(tmp_path):
    assert explain(TEXT, chances, call_limit=5000) == explain(TEXT, chances)
    options = {"call_limit": 40, "score": False}
    recorded = explain(TEXT, chances, "lime", record=tmp_path / "tape.json", **options)
    assert [explain(TEXT, replay=tmp_path / "tape.json", **options)] == replay(tmp_path / "tape.json") == [recorded]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_run_stops_at_the_limit_with_whole_documents_and_goes_on(tmp_path, remote, concurrency):
    function, methods = Function(), ["grounded", "occlusion"]
    call = partial(
        run, TEXTS[:10], tmp_path, function, methods, max_calls=40, score=False, concurrency=concurrency, **remote
    )
    with pytest.raises(
        BudgetError, match="documents are left; to go on, repeat the command with a higher --call-limit"
    ):
        call(call_limit=450)
    assert len(function.sent) <= 450
    counts = Run.open(tmp_path).to_dataframe().groupby("id").size()
    assert 0 < len(counts) < 10
    assert set(counts) == {2}
    done = call(call_limit=20_000)
    assert (done.worked_on, done.failed) == (10 - len(counts), 0)


def test_the_limit_covers_sampling_resuming_and_comparing(tmp_path):
    function = Function()
    run(TEXTS, tmp_path / "old", function, ["random"], score=False)
    for call in (
        partial(run, TEXTS, tmp_path / "sampled", function, sample=20),
        partial(run, TEXTS, tmp_path / "old", function, ["occlusion"], score=False),
        partial(compare, TEXTS, tmp_path / "compared", function, ["lime", "shap"]),
    ):
        function.sent.clear()
        with pytest.raises(BudgetError, match="--call-limit"):
            call(call_limit=45)
        assert len(function.sent) <= 45


def test_the_command_exits_as_at_the_money_cap(cli, root, tmp_path):
    arguments = ["run", root / "examples/reviews.csv", "--out", tmp_path, "--model", "trivial:predict"]
    code, _, error = cli(*arguments, "--call-limit", 50)
    assert (code, "--call-limit" in error) == (3, True)


def test_the_limit_holds_on_dask_although_a_worker_dies(tmp_path, remote):
    log, death = tmp_path / "sent", tmp_path / "death"

    def logging(texts):
        with log.open("a") as file:
            file.write("." * len(texts))
        if len(texts) > 20 and "n1" in texts[0] and not death.exists():
            death.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return [0.2 + 0.1 * text.count("good") for text in texts]

    with LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        options = {"scheduler": cluster.scheduler_address, "score": False, "max_calls": 30, **remote}
        with pytest.raises(BudgetError, match="documents are left"):
            run(TEXTS, tmp_path / "out", logging, ["grounded", "occlusion"], call_limit=900, **options)
    stored = Run.open(tmp_path / "out")
    assert 400 < len(log.read_text()) <= 900
    assert len(list(stored.results())) > 6
    assert any("a worker was lost" in failure.error for failure in stored.failures())


@pytest.mark.parametrize("kind", ["plain", "noisy"])
def test_a_dry_run_foresees_the_calls(tmp_path, kind):
    call = (TEXTS[:6], tmp_path, function := Function(kind), ["lime", "occlusion"])
    forecast = dry_run(*call, max_calls=100)
    function.sent.clear()
    run(*call, max_calls=100, call_limit=forecast.most_calls)
    assert len(function.sent) == pytest.approx(forecast.expected_calls, rel=0.35)
    assert all(0 < each.expected_calls <= each.most_calls < forecast.most_calls for each in forecast.methods)


def test_a_dry_run_shows_the_calls(cli, root):
    arguments = ["run", root / "examples/reviews.csv", "--dry-run", "--model", "trivial:predict"]
    forecast, shown = json.loads(cli(*arguments, "--json")[1]), " ".join(cli(*arguments)[1].split())
    for figures in (forecast, *forecast["methods"]):
        assert f"{figures['expected_calls']:,}" in shown
        assert f"{figures['most_calls']:,}" in shown


def test_a_sample_can_be_drawn_without_classifying_the_corpus(tmp_path):
    rows = [{"id": number, "text": f"good film {number}", "set": "abbb"[number % 4]} for number in range(2000)]
    even = dry_run(rows, None, function := Function(), ["occlusion"], sample=100)
    assert (even.documents, len(function.sent) < 120) == (100, True)
    assert (
        even.most_calls - dry_run(rows, None, chances, ["occlusion"], sample=100, sampling="random").most_calls == 4000
    )

    def drawn(rows, name, **options):
        options |= {"sample": 10, "sampling": "random", "score": False, "call_limit": 200}
        return run(rows, tmp_path / name, chances, ["random"], **options).to_dataframe()

    assert set(drawn(rows, "a")["id"]) == set(drawn(rows[::-1], "b")["id"]) != set(drawn(rows, "c", seed=1)["id"])
    assert list(drawn(rows, "d", group_column="set").groupby("group").size()) == [5, 5]
