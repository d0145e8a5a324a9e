"""What a command loads, compiles and leaves running, each in a process of its own."""

import os
import platform
import shutil
import subprocess
import sys

import pytest

HEAVY = {"torch", "transformers", "shap", "openai", "scipy.signal"}


def printed(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1].split()


@pytest.mark.parametrize("command", ["report run", "icu report icu-study", "ledger run", "schemes list"])
def test_reading_results_loads_nothing_heavy(root, tmp_path, monkeypatch, command):
    monkeypatch.chdir(shutil.copytree(root / "tests/stored/0.1.0", tmp_path / "stored"))
    code = "import sys; from llm_explainer.cli.main import main; assert not main(); print(*sys.modules)"
    assert not HEAVY.intersection(printed(code, *command.split()))


def test_shap_compiles_nothing_and_is_left_as_it_was():
    code = """
import llm_explainer, numba.core.event, shap
with numba.core.event.install_recorder("numba:compile") as compiled:
    llm_explainer.explain("a good trial", lambda texts: [len(text) / 20 for text in texts], "shap")
print(len(compiled.buffer), hasattr(shap.explainers._partition.lower_credit, "py_func"))
"""
    assert printed(code) == ["0", "True"]


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="GNU OpenMP on several cores")
def test_idle_openmp_helpers_end_and_torch_goes_on():
    code = """
import os, time, torch
from llm_explainer.inference.openmp import release_helpers
torch.ones(10**6).sum()
before = len(os.listdir("/proc/self/task"))
release_helpers()
time.sleep(0.2)
print(before - len(os.listdir("/proc/self/task")), torch.ones(10**6).sum().item())
"""
    # torch obeys MKL's variable first, and a Dask cluster in an earlier test leaves that at 1.
    assert printed(code, OMP_NUM_THREADS="2", MKL_NUM_THREADS="2") == ["1", "1000000.0"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="glibc's heap")
def test_holes_in_the_heap_go_back_to_the_system():
    code = """
from llm_explainer.inference.heap import trim_now_and_then
def pages():
    return int(open("/proc/self/statm").read().split()[1])
blocks = [b"x" * size for _ in range(2000) for size in (100_000, 1000)]
del blocks[::2]
before = pages()
trim_now_and_then()
print(pages() / before)
"""
    assert float(printed(code)[0]) < 0.5
