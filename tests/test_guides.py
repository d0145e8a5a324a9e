"""Runs the commands of each guide as they stand, with tiny classifiers and the mock in OpenAI's place."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import tiny
from llm_explainer.methods import registry

from llm_explainer import Run, explain


@pytest.fixture
def follow(root, pytester, cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run(page, names=None):
        names, printed = names or {}, ""
        for language, block in re.findall(r"```(\w+)\n(.*?)```", (root / "docs" / page).read_text(), re.S):
            if language == "text":
                Path("criteria.txt").write_text(block)
            elif file := re.match(r"# (\w+\.py)\n", block):
                Path(file[1]).write_text(block)
            elif language == "python":
                exec(block, names)
            for line in block.splitlines() if language == "bash" else ():
                program, *arguments = shlex.split(line)
                if program == "llm-explainer":
                    code, out, error = cli(*arguments)
                    assert code == 0, error
                    printed += out
                elif program == "pytest":
                    pytester.runpytest_inprocess(*arguments).assert_outcomes(passed=1)
                else:
                    subprocess.run(line, shell=True, check=True)
        return names, printed

    return run


def test_the_reviewer(follow, planted, server):
    shutil.copytree(planted, "screener")
    Path("pubmed.nbib").write_text("".join(f"PMID- {n}\nTI  - trial {n}\nAB  - {tiny.TEXT}\n\n" for n in range(1, 4)))
    assert "Nothing was spent" in follow("guides/reviewer.md")[1]
    assert 0 < Run.open("study").usd < 5
    assert "good,supports,3" in Path("study/report/phrases.csv").read_text()
    assert "2. There is a control group" in server.requests[0]["messages"][0]["content"]


def test_the_prompt_engineer(follow, planted):
    shutil.copytree(planted, "my-classifier")
    Path("texts.csv").write_text("text\ngood film\nbad plot but good acting\n")
    assert "+Look for negations first." in follow("guides/prompt-engineer.md")[1]


def test_the_notebook(follow, saved):
    shutil.copytree(saved(num_labels=3), "my-classifier")
    names, _ = follow("guides/notebook.md")
    assert [result.target_index for result in names["by_label"]] == [0, 1, 2]
    plotted, chance = names["result"].to_shap(), names["result"].probability
    assert "".join(plotted.data) == names["result"].text
    assert 2.718281828 ** (plotted.base_values + plotted.values.sum()) == pytest.approx(chance / (1 - chance))
    assert "acting" in names["html"]


def test_adding_a_method(follow, monkeypatch):
    monkeypatch.setitem(registry.ALGORITHMS, "alone", None)
    follow("architecture.md", vars(registry) | {"np": __import__("numpy")})
    assert explain("good plot", tiny.sentiment, "alone", target=1).scores == pytest.approx([2, 0])
