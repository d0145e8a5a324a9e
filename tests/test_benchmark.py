"""The benchmark command resumes, can fail, and uses only what users can."""

import ast
import gzip
import json
import re
import shutil
import signal
import subprocess
import sys

import pytest
from benchmark.records import page

import llm_explainer
from llm_explainer import icu

PUBLIC_MODULES = {"llm_explainer", "llm_explainer.icu", "llm_explainer.core.classifier", "llm_explainer.core.example"}
PUBLIC_NAMES = {"llm_explainer": {*llm_explainer.__all__, "icu"}, "llm_explainer.icu": set(icu.__all__)}

# A measure that notes each piece that it works on. The environment makes it die, or edit its input, in the last one.
SQUARES = '''
import os
import signal
from pathlib import Path


def measure_squares(work, data, *, offset=0):
    """The squares of three numbers."""

    def square(number):
        print("working on", number, flush=True)
        if number == 2 and os.environ["MISHAP"] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if number == 2 and os.environ["MISHAP"] == "edit":
            Path(data).write_text("edited")
        return {"square": (number + offset) ** 2}

    yield [work.piece(str(number), square, number) for number in range(3)]
'''


def private_imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                module = getattr(node, "module", None) or alias.name
                unlisted = isinstance(node, ast.ImportFrom) and alias.name not in PUBLIC_NAMES.get(module, {alias.name})
                if module.partition(".")[0] == "llm_explainer" and (module not in PUBLIC_MODULES or unlisted):
                    yield module


def test_the_benchmarks_import_only_the_public_interface(root):
    files = root.glob("tools/benchmark/*.py")
    assert not {(file.name, name) for file in files for name in private_imports(file.read_text())}


@pytest.mark.parametrize(
    "source",
    ["import llm_explainer.api", "from llm_explainer import api", "from llm_explainer.core.probe import Probe"],
)
def test_a_private_import_is_noticed(source):
    assert list(private_imports(source))


@pytest.fixture
def squares(root, tmp_path, monkeypatch):
    """Runs that measure in a copy of the tools, and returns the exit code and the pieces that were worked on."""
    shutil.copytree(root / "tools", tmp_path / "tools")
    (tmp_path / "tools/benchmark/squares.py").write_text(SQUARES)
    (tmp_path / "data").write_text("data")

    def run(*flags, mishap=""):
        monkeypatch.setenv("MISHAP", mishap)
        command = [sys.executable, tmp_path / "tools/benchmark", "squares", tmp_path / "data", *flags]
        done = subprocess.run([*command, "--out", tmp_path / "out"], capture_output=True, text=True)
        return done.returncode, re.findall(r"working on (\d)", done.stdout)

    return run


def test_a_killed_measure_goes_on_and_a_finished_one_starts_afresh(squares, tmp_path):
    assert squares(mishap="kill") == (-signal.SIGKILL, ["0", "1", "2"])
    assert not (tmp_path / "out/squares.json").exists()
    assert squares() == (0, ["2"])
    assert "| square |\n| --- |\n| 0 |\n| 1 |\n| 4 |" in (tmp_path / "out/squares.md").read_text()
    assert squares() == (0, ["0", "1", "2"])


@pytest.mark.parametrize(("flags", "changed"), [(["--offset", "1"], None), ([], "data"), ([], "tools/trivial.py")])
def test_pieces_of_other_arguments_inputs_or_source_are_not_used(squares, tmp_path, flags, changed):
    squares(mishap="kill")
    if changed:
        (tmp_path / changed).write_text("changed")
    assert squares(*flags) == (0, ["0", "1", "2"])


def test_a_change_during_a_measure_stops_it(squares, tmp_path):
    assert squares(mishap="edit")[0] == 1
    assert not (tmp_path / "out/squares.json").exists()


@pytest.mark.parametrize(("error", "code"), [(0, 0), (0.001, 1)])
def test_a_metric_that_differs_from_the_published_one_fails_the_command(root, tmp_path, error, code):
    # Masking the first word takes the probability from 1 to 0.5, and masking the second changes nothing.
    text = {"n_units": 2, "logits": [[0, 50], [0, 0], [0, 50], [0, 0]], "upper_limit": 0.5, "lower_limit": 0.25}
    text["explanations"] = [{"values": [2, 1], "comprehensiveness": 0.5, "sufficiency": 0.25 + error}]
    lines = [json.dumps(text), json.dumps(text | {"explanations": []})]  # some texts have none
    (tmp_path / "data.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    command = [sys.executable, root / "tools/benchmark", "published-metrics", tmp_path / "data.gz", "--out", tmp_path]
    assert subprocess.run(command).returncode == code
    assert ("This check failed" in (tmp_path / "published-metrics.md").read_text()) == bool(code)


def test_each_committed_page_is_made_from_its_record(root):
    for file in set(root.glob("baselines/*.md")) - {root / "baselines/README.md"}:
        assert file.read_text(encoding="utf-8") == page(json.loads(file.with_suffix(".json").read_text())), file.name
