"""Runs the commands of each guide as they stand, with tiny classifiers and the mock in OpenAI's place."""

import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import reviews
import tiny

from llm_explainer import Audit, Run, explain
from llm_explainer.auditing import runner


@pytest.fixture
def follow(root, pytester, cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run(page, names=None):
        names, printed = names or {}, ""
        for language, block in re.findall(r"```(\w+)\n(.*?)```", (root / "docs" / page).read_text(), re.S):
            if language == "text":
                Path("criteria.txt").write_text(block)
            elif language == "diff":  # lines that are added before one that is there
                name, *added, there = block.splitlines(keepends=True)
                before, after = (edited := Path(name[4:-1])).read_text().split(there[1:])
                edited.write_text("".join([before, *(line[1:] for line in (*added, there)), after]))
            elif file := re.match(r"# (\w+\.(?:py|toml))\n", block):
                Path(file[1]).write_text(block)
            elif language == "python":
                exec(block, names)
            for line in block.splitlines() if language == "bash" else ():
                program, *arguments = shlex.split(line, comments=True)
                if program == "llm-explainer":
                    code, out, error = cli(*arguments)
                    assert code == int(line.partition("# exits with ")[2] or 0), error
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
    assert "+Every edit must keep the meaning" in follow("guides/prompt-engineer.md")[1]


def test_the_audit(follow, tmp_path_factory, monkeypatch):
    """As in the real reviews, "and" stands beside praise, and "not" turns it round."""

    def review(generator):
        label, thing, (first, second) = (
            generator.random() < 0.5,
            generator.choice(reviews.THINGS),
            generator.sample(reviews.PRAISE, 2),
        )
        usual = f"{first} and {second}" if label else generator.choice([f"not {first}", *reviews.BLAME])
        return f"The {thing} was {usual}. {generator.choice(reviews.ASIDES)}", int(label)

    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(runner, "DEFAULT_EMBEDDINGS", reviews.save_embeddings(tmp_path_factory.mktemp("embeddings")))
    for seed, name in enumerate(["train.csv", "reviews.csv"]):
        generator = random.Random(seed)
        pd.DataFrame([review(generator) for _ in range(150)], columns=["text", "label"]).to_csv(name, index=False)
    printed = follow("guides/audit.md")[1]
    assert any(rule.matches("and") and rule.effect > 0.25 for rule in Audit.open("audit").rules)
    assert re.findall(r"FAILS \(must [a-z ]+\)", printed) == ["FAILS (must not matter)", "FAILS (must matter)"]


def test_the_notebook(follow, saved):
    shutil.copytree(saved(num_labels=3), "my-classifier")
    names, _ = follow("guides/notebook.md")
    assert [result.target_index for result in names["by_label"]] == [0, 1, 2]
    plotted, chance = names["result"].to_shap(), names["result"].probability
    assert "".join(plotted.data) == names["result"].text
    assert 2.718281828 ** (plotted.base_values + plotted.values.sum()) == pytest.approx(chance / (1 - chance))
    assert "acting" in names["html"]


def test_a_method_an_option_and_a_step_each_take_one_file(root, own_scheme, tmp_path):
    package = shutil.copytree(root / "src/llm_explainer", tmp_path / "src/llm_explainer")
    added = re.findall(r"```python\n# (\S+\.py)\n(.*?)```", (root / "docs/architecture.md").read_text(), re.S)
    for file, source in added:
        (package / file).write_text(source)
    step = '[[steps]]\nkind = "show-removal"\ntemplate = "removal.j2"\n\n'
    definition = own_scheme / "scheme.toml"
    definition.write_text(definition.read_text().replace("[[steps]]", step + "[[steps]]", 1))
    (own_scheme / "removal.j2").write_text("Without any text: {{ without_text }}.")

    def command(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(package.parent), str(root / "tools")])}
        called = [sys.executable, "-m", "llm_explainer", *map(str, arguments)]
        return subprocess.run(called, env=environment, capture_output=True, text=True, check=True).stdout

    assert (len(added), "multiplies the scores of alone" in command("run", "--help")) == (2, True)
    alone = ["--model", "trivial:predict", "--method", "alone", "--alone-scale", 3, "--target", 1]
    command("explain", "good plot", *alone, "--record", tmp_path / "tape.json")
    (result,) = json.loads(command("replay", tmp_path / "tape.json", "--json"))
    assert [unit["score"] for unit in result["units"]] == pytest.approx([3, 0])
    own = ["--llm", "mock", "--price", 0, "--context", 100_000]
    assert "Without any text: 0.8." in command("schemes", "check", own_scheme, *own)


def test_paying_through_the_meter(root):
    (block,) = re.findall(r"```python\n(from .*?)```", (root / "docs/architecture.md").read_text(), re.S)
    exec(block, names := {"call_my_service": lambda text: tiny.sentiment([text])[0]})
    result = explain("good", lambda texts: [names["paid_answer"](text) for text in texts], "occlusion")
    assert (result.scores, result.usd) == (pytest.approx([2]), pytest.approx(0.002))


def test_the_judge(follow, judge):
    generator = random.Random(0)
    rows = {
        f"The {first} was {verdict} and the {second} was {verdict}. {generator.choice(reviews.ASIDES)}": (
            "yes" if verdict == "good" and "wine" not in (first, second) else "no"
        )
        for first, second in (generator.sample(reviews.THINGS, 2) for _ in range(60))
        for verdict in [generator.choice(["good", "good", "bad"])]
    }
    pd.DataFrame(rows.items(), columns=["text", "label"]).to_csv("reviews.csv", index=False)
    printed = " ".join(follow("guides/judge.md")[1].split())
    assert 'The decision turns on “Say no to "service".' in printed
    assert re.search(r"Take a deep.{0,30} no effect", printed)
    assert {("wine",), ("service",)} <= {(word,) for rule in Audit.open("audit").rules for word in rule.words}
    assert (printed.count("FAILS"), "Every rule with a must passes." in printed) == (1, True)
