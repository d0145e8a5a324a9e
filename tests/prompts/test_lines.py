"""Which lines of a prompt its decisions turn on."""

import json

import pytest
import tiny
from mock_judge import FORM

from llm_explainer import BudgetError, dry_run_prompt, explain_prompt
from llm_explainer.auditing.prompt.parts import parts_of, text_of, without
from llm_explainer.classifiers.prompted.file import Prompt
from llm_explainer.core.errors import InputError

USELESS, DECISIVE, TWICE = "Take a deep breath.", 'Say no to "plot".', ['Say yes to "film".', 'Do Say yes to "film".']
TEXTS = [
    {"text": f"the {thing} was {word}", "label": word == "good"}
    for thing in ("plot", "film", "cast")
    for word in ("good", "bad", "bad bad")
]


def verdicts(result):
    return {part.text: part.verdict for part in result.parts}


@pytest.mark.parametrize(("noise", "logprobs"), [(0, True), (0.2, True), (0, False)])
def test_planted_lines_are_told_apart(prompt_file, judge, noise, logprobs):
    judge.noise, judge.gives_logprobs = noise, logprobs
    file = prompt_file(system=f"{USELESS}\n\n{DECISIVE}", prompt="\n".join([*TWICE, "", FORM, "Text: {{ text }}"]))
    result = explain_prompt(file, TEXTS, max_cost=1)
    assert verdicts(result) == {
        USELESS: "no effect",
        DECISIVE: "decides",
        "\n".join(TWICE): "decides",
        **dict.fromkeys(TWICE, "backed up"),
        FORM: "keeps the form",
    }
    decisive = result.parts[1]
    assert (decisive.turned, decisive.towards, decisive.lines) == (1, "no", (3, 3))
    assert decisive.errors == result.errors - 1
    assert (decisive.example.text, decisive.example.decision, decisive.example.without) == (
        "the plot was good",
        "no",
        "yes",
    )


def test_one_text_by_sentences(prompt_file, cli):
    file = prompt_file(prompt=f"{USELESS} {DECISIVE} {FORM} Text: {{{{ text }}}}")
    result = explain_prompt(file, text="a good plot")
    assert verdicts(result) == {USELESS: "no effect", DECISIVE: "decides", FORM: "keeps the form"}
    assert (result.parts[1].effect, result.turned_by_idle) == (pytest.approx(8), 0)
    assert verdicts(explain_prompt(file, text="a bad plot"))[DECISIVE] == "moves"
    assert "It is no with it, and yes without." in cli("prompt", file, "--text", "a good plot")[1]
    assert json.loads(cli("prompt", file, "--text", "a good plot", "--json")[1])["usd"] == 0


def test_noise_alone_gets_no_verdict(prompt_file, judge):
    judge.noise = 0.5
    file = prompt_file(prompt="\n\n".join([*(f"Remark {n}." for n in range(6)), f"{FORM} Text: {{{{ text }}}}"]))
    result = explain_prompt(file, [row["text"] for row in tiny.reviews(25)], max_cost=1)
    assert [part.verdict for part in result.parts[:6]] == ["no effect"] * 6


def test_a_fragile_prompt_is_called_so(prompt_file, server, judge, cli):
    def swayed_by_length(body):
        prompt, _, text = body["messages"][0]["content"].partition("Text:")
        return judge(body | {"messages": [{"content": f"{prompt}Text:{text}{' bad' * (len(prompt) != usual)}"}]})

    usual, server.behaviour = len(f"{USELESS} {FORM} "), swayed_by_length
    file = prompt_file(prompt=f"{USELESS} {FORM} Text: {{{{ text }}}}")
    result = explain_prompt(file, text="good bad")
    assert (result.parts[0].verdict, result.parts[0].changed, result.control_changed) == ("no effect", 1, 1)
    assert "fragile" in cli("prompt", file, "--text", "good bad")[1]


def test_the_cap_sets_the_number_of_texts(prompt_file, server):
    forecast = dry_run_prompt(prompt_file(), TEXTS, max_cost=0.0003)
    with pytest.raises(InputError, match="needs --max-cost"):
        explain_prompt(prompt_file(), TEXTS)
    with pytest.raises(BudgetError, match="raise --max-cost"):
        explain_prompt(prompt_file(), TEXTS, max_cost=0.00001)
    assert not server.requests
    result = explain_prompt(prompt_file(), TEXTS, max_cost=0.0003)
    assert 1 < result.texts == forecast.texts < len(TEXTS)
    assert result.usd == pytest.approx(forecast.expected_usd, rel=0.4)
    assert "higher --max-cost" in result.notes[0]


def test_only_a_prompt_has_lines():
    with pytest.raises(InputError, match="only a prompt"):
        explain_prompt(tiny.sentiment, text="good")


def test_a_part_is_deleted_as_its_author_would():
    prompt = Prompt(prompt="Task.\n\nQ: a\nA: b\n\nRule one.\nRule two.\nRead this. Here: {{ text }}")
    left = {text_of(prompt, "prompt")[p.start : p.end]: without(prompt, [p]).prompt for p in parts_of(prompt, None)}
    assert list(left) == ["Task.", "Q: a\nA: b", "Q: a", "A: b", "Rule one.", "Rule two.", "Read this."]
    assert left["Q: a\nA: b"] == "Task.\n\nRule one.\nRule two.\nRead this. Here: {{ text }}"
    assert left["Rule one."] == "Task.\n\nQ: a\nA: b\n\nRule two.\nRead this. Here: {{ text }}"
    assert left["Read this."] == "Task.\n\nQ: a\nA: b\n\nRule one.\nRule two.\nHere: {{ text }}"
