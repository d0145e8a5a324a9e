import importlib
import os
import pickle
import signal
import sys
import tempfile

import pytest
import tiny
from distributed import Client, LocalCluster

from llm_explainer import explain, run
from llm_explainer.core.errors import InputError

TEXTS = [f"{tiny.TEXT} {number}" for number in range(12)]


def test_two_workers_give_the_local_results_although_one_is_killed(planted, remote, server, tmp_path):
    options = {"methods": ["paper-token", "occlusion", "ig", "lrp"], **remote}
    shape = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**shape) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(status):
            if victims and 0 < status.done < status.total:
                os.kill(victims.pop(), signal.SIGKILL)

        address = cluster.scheduler_address
        spread = run(TEXTS, tmp_path / "dask", planted, scheduler=address, on_status=kill_one, concurrency=2, **options)
    assert (victims, spread.failed) == ([], 0)
    assert spread.usd == pytest.approx(server.bill())
    local = {(name, e.method): e for name, e in run(TEXTS, tmp_path / "local", planted, **options).results()}
    for name, result in spread.results():
        expected = local.pop((name, result.method))
        assert result.scores == pytest.approx(expected.scores, abs=1e-5)
        assert result.faithfulness.masking.gap == pytest.approx(expected.faithfulness.masking.gap, abs=1e-5)
    assert not local


def test_without_dask_the_error_gives_the_command_that_installs_it(cli, root, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    code, _, error = cli("run", root / "examples/reviews.csv", "--out", tmp_path, "--scheduler", "tcp://127.0.0.1:1")
    assert (code, 'pip install "dask[distributed]' in error) == (2, True)


PREDICTOR = """
import pickle
from pathlib import Path

from cluster_helpers.words import WORD

WEIGHT = pickle.loads(Path(__file__).with_name("weight.pickle").read_bytes())


def predict(texts):
    return [{base} + WEIGHT * (WORD in text) for text in texts]
"""


def test_a_new_run_on_the_same_workers_has_todays_classifier(tmp_path, monkeypatch):
    def save(base=0.1, word="good", weight=0.5):
        (tmp_path / "cluster_model.py").write_text(PREDICTOR.format(base=base))
        (tmp_path / "cluster_helpers/words.py").write_text(f"WORD = {word!r}")
        (tmp_path / "weight.pickle").write_bytes(pickle.dumps(weight))

    def answer(model, out=None):
        out = out or tempfile.mkdtemp(dir=tmp_path)
        done = run(["good film"], out, model, ["random"], score=False, target=1, scheduler=cluster.scheduler_address)
        return next(done.results())[1].probability

    (tmp_path / "cluster_helpers").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        save()
        assert answer("cluster_model:predict", tmp_path / "first") == pytest.approx(0.6)
        for edit, expected in [({"base": 0.25}, 0.75), ({"word": "awful"}, 0.1), ({"weight": 0.2}, 0.3)]:
            save(**edit)
            assert answer("cluster_model:predict") == pytest.approx(expected)
        with pytest.raises(InputError, match="no longer gives the answers"):
            answer("cluster_model:predict", tmp_path / "first")
        save(base=0.125)
        assert answer(importlib.import_module("cluster_model").predict) == pytest.approx(0.625)
        (tmp_path / "cluster_model-1.0.dist-info").mkdir()  # from now on it counts as installed
        save(weight=0.4)
        assert answer("cluster_model:predict") == pytest.approx(0.5)
        for family in ("bert", "roberta"):
            folder = tiny.save_classifier(tmp_path / "model", family)
            assert answer(folder) == pytest.approx(explain("good film", folder, "random", target=1).probability)
