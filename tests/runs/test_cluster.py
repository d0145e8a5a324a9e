import os
import signal
import sys

import pytest
import tiny
from distributed import Client, LocalCluster

from llm_explainer import run

TEXTS = [f"{tiny.TEXT} {number}" for number in range(12)]


def test_two_workers_give_the_local_results_although_one_is_killed(planted, remote, server, tmp_path):
    options = {"methods": ["paper-token", "occlusion", "ig"], **remote}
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
