"""An option is declared once, and so means the same everywhere."""

import subprocess
import sys

import pytest
import tiny

from llm_explainer import Explanation, explain, replay, run
from llm_explainer.api import options
from llm_explainer.api.workbench import check_scheme
from llm_explainer.core.errors import InputError

PYTHON_ONLY = {"progress", "on_status", "llms", "provider", "connection"}


@pytest.mark.parametrize("command", ["explain", "run", "compare"])
def test_every_option_is_a_flag_with_its_help(cli, capsys, command):
    with pytest.raises(SystemExit):
        cli(command, "--help")
    shown = "".join(capsys.readouterr().out.split())
    for group in getattr(options, f"{command.upper()}_OPTIONS"):
        for name in group.model_fields.keys() - PYTHON_ONLY:
            field = group.model_fields[name]
            assert ("--no-" if field.default is True else "--") + name.replace("_", "-") in shown
            assert "".join(field.description.split()) in shown
    assert "(default:30)" in shown


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"numpy", "pydantic"}), (["run", "--help"], {"scipy", "jinja2", "tenacity"})],
)
def test_help_imports_nothing_heavy(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "llm_explainer", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"torch", "sklearn", "openai", "rich", *unwanted}


def test_a_threshold_means_the_same_everywhere_and_is_recorded(cli, tmp_path):
    text = "good but bad"  # 0.62 for label 1
    alone = explain(text, tiny.sentiment, "occlusion", threshold=0.7, record=tmp_path / "tape.json")
    ((_, in_a_run),) = run([text], tmp_path / "run", tiny.sentiment, ["occlusion"], threshold=0.7).results()
    for result in (alone, in_a_run, *replay(tmp_path / "tape.json")):
        assert (result.target, result.predicted, result.threshold) == ("1", "0", 0.7)
    assert Explanation.model_validate_json(alone.model_dump_json()).threshold == 0.7
    shown = cli("explain", text, "--model", "tiny:sentiment", "--method", "occlusion", "--threshold", 0.7)[1]
    assert "1 counts as predicted from a probability of 0.7" in shown


def test_a_threshold_needs_a_target_among_three_labels_in_the_workbench_too():
    def three(texts):
        return [[0.5, 0.3, 0.2]] * len(texts)

    for call in (
        lambda **more: explain("good", three, "occlusion", **more),
        lambda **more: check_scheme("grounded", "good", three, **more),
    ):
        with pytest.raises(InputError, match="needs --target"):
            call(threshold=0.25)
        assert call(threshold=0.25, target=1)


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"max_call": 9}, "unknown option 'max_call'"), ({"ig_steps": 1}, "ig_steps"), ({"sample": 3}, "unknown option")],
)
def test_a_bad_option_is_refused_even_if_no_chosen_method_reads_it(given, cause):
    with pytest.raises(InputError, match=cause):
        explain("good", tiny.sentiment, "random", **given)
