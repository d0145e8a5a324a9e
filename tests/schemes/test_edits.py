"""`grounded`: the LLM's edits, its predictions, and what the result makes of them."""

import json

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from mock_openai import completion, edit, editing, edits
from scipy.special import expit

from llm_explainer import explain, load_classifier, replay
from llm_explainer.core.errors import InputError, LLMError
from llm_explainer.core.example import TextInput
from llm_explainer.explainers.edits import junk
from llm_explainer.explainers.edits.changes import Refused, Replacement, edited, excerpts, locate, size_of
from llm_explainer.explainers.findings.span_index import SpanIndex

REVIEW = "the plot is thin but the acting is good"


def swayed(texts):
    """As `tiny.sentiment`, but "and" counts against a text, and "awful" is unknown to it."""
    return [expit(2 * w.count("good") - 3 * w.count("bad") - 4 * w.count("and")) for w in map(str.split, texts)]


@pytest.fixture
def grounded(converse, server):
    def talk(*rounds, text=REVIEW, model=swayed, withdraw=(), **options):
        server.behaviour = editing(*rounds, withdraw=withdraw)
        return converse(text, "grounded", model, **{"labels": ["no", "yes"], "cache": False} | options)

    return talk


def test_the_result_leads_with_the_smallest_flip_and_then_the_surprises(grounded):
    result = grounded(
        [edit("is good", "was really bad"), edit("good", "good yet awful"), edit("thin", "slight", "same")],
        [edit("the acting is good", "the acting is bad"), edit("but", "and", "same")],
    )
    found = result.findings.edits
    assert (found.flip.text, found.flip.words) == ("the plot is thin but the acting is bad", 1)
    assert found.flip.probability == pytest.approx(swayed([found.flip.text])[0])
    assert [(each.should, each.outcome) for each in found.surprises] == [("same", "flips"), ("flips", "same")]
    assert result.findings.summary[:6] == (
        "Changing one word turns the decision from yes to no (probability of yes from 0.88 to 0.05).",
        f"Before: “{REVIEW}”",
        f"After: “{found.flip.text}”",
        "The LLM offers this edit as natural. No junk filter checked it.",
        "Surprise: changing “…plot is thin but the acting…” to “…plot is thin and the acting…” should not matter, "
        "says the LLM, but the decision turns to no (probability of yes from 0.88 to 0.12).",
        "Surprise: changing “…acting is good” to “…acting is good yet awful” should change the decision, says the LLM, "
        "but the classifier's answer hardly moves (probability of yes from 0.88 to 0.88).",
    )


def test_the_search_keeps_the_scores(grounded, converse):
    alone = converse(REVIEW, "rank-search", swayed, labels=["no", "yes"])
    assert grounded([edit("plot", "and", "same")]).scores == pytest.approx(alone.scores, abs=0.01)


def test_the_llm_sees_every_round_and_cannot_take_a_prediction_back(grounded, server):
    first = [edit("good", "bad", "same"), edit("thin", "flat", "same"), edit("plot", "story", "same")]
    second = [edit("is good", "is bad", "flips"), edit("but", "and"), edit("thin", "good", "strengthens")]
    result = grounded(first, [*second, edit("the", "a", "same")], withdraw=[1])
    told = "\n".join(message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool")
    assert [line.rpartition(": ")[2] for line in told.split("\n")] == [
        *("flips, margin -3.0", "same, margin 2.0", "same, margin 2.0"),
        "it was tested before, and the first prediction stands.",
        *("flips, margin -2.0", "strengthens, margin 4.0", "same, margin 2.0"),
    ]
    found = result.findings.edits
    assert (found.tried[0].expected, found.tried[0].withdrawn, len(found.tried)) == ("same", True, 6)
    assert (found.flip, found.surprises) == (found.tried[3], ())


@pytest.mark.parametrize(
    ("stated", "text", "words"),
    [
        (edit("good", "bad", occurrence=2), "Good food, good wine and a bad view.", 1),
        (edit("good", "bad"), "Good food, bad wine and a bad view.", 2),
        (edit("GOOD", "bad", occurrence=1), "bad food, good wine and a good view.", 1),
        (edit("a good view", "a not so good view"), "Good food, good wine and a not so good view.", 2),
        (edit("and a good view", ""), "Good food, good wine.", 4),
        (edit("Good", ""), "food, good wine and a good view.", 1),
        (edit("wine", "", also=[("view", "song")]), "Good food, good and a good song.", 2),
        (edit("Good food", "Not good food"), "Not good food, good wine and a good view.", 1),
        (edit("view", "x_x'awful'awful"), "Good food, good wine and a good x_x'awful'awful.", 4),
        (edit(".", "!" * 40), f"Good food, good wine and a good view{'!' * 40}", 3),
        (edit(",", " and"), "Good food and good wine and a good view.", 1),
        (edit("wine ", " beer "), "Good food, good beer and a good view.", 1),
        (edit(".", "!"), "Good food, good wine and a good view!", 1),
        (edit("Good food", "GOOD FOOD"), "GOOD FOOD, good wine and a good view.", 2),
    ],
)
def test_an_edit_changes_the_places_that_it_names(grounded, stated, text, words):
    (tried,) = grounded([stated], text="Good food, good wine and a good view.").findings.edits.tried
    assert (tried.text, tried.words) == (text, words)


def test_words_that_punctuation_joined_do_not_fuse(grounded):
    stated = [edit("Still-", "Still "), edit("-", " "), edit("-good", " bad")]
    assert [each.text for each in grounded(stated, text="Still-good").findings.edits.tried] == [
        "Still good",
        "Still bad",
    ]


def test_an_edit_of_a_pair_and_of_a_long_text(grounded):
    pair = grounded([edit("good", "bad")], text="a film", pair="so good", model=lambda p: swayed(map(" ".join, p)))
    assert (pair.findings.edits.flip.text, pair.findings.edits.flip.pair) == ("a film", "so bad")
    long = grounded([edit("good", "bad")], text=f"{'so it went on . ' * 30}good\nend {'la ' * 40}", max_calls=200)
    assert " . bad↵end la " in long.findings.summary[2] and len(long.findings.summary[2]) < 120


def test_edits_that_break_a_rule_are_not_run(grounded):
    seen = []
    stated = [
        edit("superb", "bad"),
        edit("good", "bad", occurrence=2),
        edit("good", "good"),
        edit("is good", "was fine", also=[("good", "bad")]),
        edit(REVIEW, "what a bad and tiresome film this is"),
    ]
    result = grounded(stated, model=lambda texts: seen.extend(texts) or swayed(texts))
    faults = {"invented_quote": 2, "unchanged_text": 1, "overlapping_changes": 1, "too_large": 1}
    assert (result.conversation.faults, result.findings.edits.tried) == (faults, ())
    assert not any("bad" in text for text in seen)
    assert result.findings.summary[0] == "No natural edit was found that changes the decision, among 0 tested."


def test_a_malformed_edit_is_told_which_field_is_wrong(grounded, server):
    grounded([edit("good", "bad", occurrence=-1), edit("good", "bad", criterion={"number": 1}), edit("good", "bad")])
    told = next(message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool")
    assert "changes.0.occurrence: " in told and "criterion.met_before: " in told


def test_a_criterion_gets_a_verdict_only_from_an_edit_that_changes_whether_it_is_met(grounded):
    def of(number, before=True, after=False):
        return {"number": number, "met_before": before, "met_after": after}

    first = [
        edit("good", "bad", criterion=of(1)),
        edit("plot", "essay", criterion=of(2)),
        edit("but", "and", criterion=of(3, after=True)),
        edit("thin", "good", criterion=of(4)),
        edit("acting", "and", criterion=of(5)),
        edit("acting", "singing", criterion=of(5)),
    ]
    second = [edit("plot", "bad", criterion=of(6)), edit("thin", "bad", criterion=of(99))]
    criteria = "1. Good acting\n2. A plot\n3. A contrast\n4. Thinness\n5. Acting\n6. Length"
    findings = grounded(first, second, criteria=criteria, withdraw=[7]).findings
    verdicts = ["responds", "no effect found", "not tested", "goes against", "mixed", "not tested"]
    assert [criterion.verdict for criterion in findings.criteria] == verdicts
    assert [len(criterion.edits) for criterion in findings.criteria] == [1, 1, 0, 1, 2, 0]
    said = next(sentence for sentence in findings.summary if sentence.startswith("Criterion 1"))
    assert "The LLM says that the text stops meeting it on changing “…acting is good” to “…acting is bad”" in said
    assert "No edit gave a verdict on criteria 3, 6." in findings.summary


def test_a_certain_decision_gives_no_verdict_on_an_edit_that_should_strengthen_it(grounded):
    stated = edit("thin", "good", "strengthens", criterion={"number": 1, "met_before": False, "met_after": True})
    (criterion,) = grounded([stated], text="good good good but thin", criteria="All good").findings.criteria
    assert criterion.verdict == "not tested"


class Bigrams:
    """Stands in for the language model: a word is unsurprising only after one that it may follow."""

    name = "bigrams"

    def surprisals(self, text):
        words = text.split()
        return words, [30.0 if pair == ("the", "bad") else 2.0 for pair in zip(["", *words], words, strict=False)]


def test_junk_is_not_run_and_a_replay_needs_no_filter(grounded, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(junk, "_usual", lambda name, device: Bigrams())
        result = grounded([edit("plot", "bad"), edit("is good", "is so bad")], record=tmp_path / "tape.json")
        unscreened = grounded([edit("plot", "bad")], junk_filter="none").findings.edits
    found = result.findings.edits
    assert (found.junk, found.junk_filter, [each.words for each in found.tried]) == (1, "bigrams", [2])
    assert result.findings.summary[3].endswith("A small language model did not find it junk.")
    assert (unscreened.flip.words, unscreened.junk_filter) == (1, None)
    assert replay(tmp_path / "tape.json") == [result]


def test_a_real_language_model_screens_and_a_wrong_one_is_refused_before_paying(grounded, tiny_llm, saved, server):
    with pytest.raises(InputError, match="not a model that predicts the next token"):
        grounded([edit("good", "bad")], junk_filter=saved())
    assert not server.requests
    folder = tiny_llm.removeprefix("embedded:")
    tokens, surprisals = junk._loaded(folder, "cpu", None).surprisals("the plot " * 300)
    assert len(tokens) == len(surprisals) > 512 and min(surprisals) > 0
    assert grounded([edit("good", "bad")], junk_filter=folder).findings.edits.junk_filter == folder


def test_noise_is_no_outcome(grounded):
    generator = np.random.default_rng(0)
    stated = [edit(word, "else", "same") for word in ("plot", "thin", "but", "acting", "the", "is")]
    result = grounded(stated, model=lambda texts: expit(generator.normal(0.1, 1, len(texts))))
    assert [each.outcome for each in result.findings.edits.tried] == ["same"] * 6


def test_with_three_labels_an_outcome_is_about_the_decision(grounded):
    def three(texts):
        return [[0.7, 0.2, 0.1] if "good" in t else [0.2, 0.7, 0.1] if "bad" in t else [0.5, 0.3, 0.2] for t in texts]

    result = grounded([edit("good", "bad"), edit("good", "fair")], model=three, labels=["a", "b", "c"], target="c")
    assert [(each.outcome, each.predicted) for each in result.findings.edits.tried] == [
        ("flips", "b"),
        ("weakens", "a"),
    ]


@pytest.mark.parametrize(
    "reply",
    [
        completion("I would rather chat."),
        completion(calls=['{"edits": 3}']),
        edits(None, {"changes": []}, edit("good", "\ud83d"), edit("good", "x" * 401), edit("good", "bad", "maybe")),
    ],
)
def test_a_useless_llm_is_an_error_after_one_round(converse, server, reply):
    server.behaviour = lambda body: reply
    with pytest.raises(LLMError, match="no valid call to mask_and_predict in 2 replies"):
        converse(method="grounded")


def test_a_server_without_tools_is_held_to_a_schema_that_allows_real_edits(grounded, server, tmp_path):
    (tmp_path / "llms.toml").write_text('[own]\ntools = "json"\ncontext = 99_000\nprice = { input = 0, output = 0 }')
    result = explain(REVIEW, swayed, llm="own", base_url=server.url, profiles=tmp_path / "llms.toml", score=False)
    first, _, closing = (body["response_format"]["json_schema"]["schema"]["properties"] for body in server.requests)
    assert (first["edits"]["maxItems"], first["edits"]["items"]["properties"]["changes"]["maxItems"]) == (6, 3)
    assert (closing["edits"]["maxItems"], closing["withdraw"]["maxItems"]) == (0, len(result.findings.edits.tried))


@pytest.mark.parametrize("text", ['the "film" is good\\ 好 but bad', "good", "?!"])
def test_a_model_of_random_weights_is_held_to_valid_edits(tiny_llm, planted, text):
    result = explain(text, planted, "grounded", llm=tiny_llm, criteria="Good acting", score=False)
    found = result.findings.edits
    assert (result.conversation.faults, len(found.tried), found.surprises) == ({}, 6, ())


def test_code_alone_finds_a_flip_and_claims_no_surprise():
    result = explain(REVIEW, lambda texts: swayed([f"{t} good bad" for t in texts]), "code-edits", score=False)
    found = result.findings.edits
    assert (found.flip.text, found.flip.expected, found.surprises) == (
        "the plot is thin but the acting is",
        "flips",
        (),
    )
    assert result.findings.summary[3].startswith("Code or a small LLM wrote this edit")


def test_the_model_written_cassette_replays(root):
    (result,) = replay(root / "cassettes/model-written.json")
    assert (result.conversation.llm, bool(result.findings.edits.flip)) == ("model-written", True)
    assert result.findings.edits.surprises
    assert "base_url" not in json.loads((root / "cassettes/model-written.json").read_text())["options"]


WORDS = st.sampled_from(["Don’t", "p<0.05", "好", ",", "un-blind", "🙂", "the", "The", "é", "\n"])


@given(st.lists(WORDS, min_size=2, max_size=30), st.lists(WORDS, max_size=4), st.data())
def test_only_the_quoted_place_changes(words, new, data):
    text, place = f"start {' '.join(words)} end", data.draw(st.integers(0, len(words) - 1))
    source, old = TextInput(text=text), words[place]
    index = SpanIndex(load_classifier(tiny.sentiment).encode(source))
    replacement = Replacement(old=old, new=" ".join(new), occurrence=words[: place + 1].count(old))
    try:
        changes = locate(index, [replacement])
    except Refused:
        assert not old.strip() or " ".join(new).strip() == old
        return
    after = edited(source, changes).text
    assert "".join(after.split()) == "".join(
        "".join(["start", *words[:place], *new, *words[place + 1 :], "end"]).split()
    )
    assert all(text[change.start : change.end] == change.text for change in changes) and size_of(changes) >= 1
    (excerpt,) = excerpts(source, changes, data.draw(st.integers(2, 50)))
    assert excerpt.before in text and excerpt.after in after
