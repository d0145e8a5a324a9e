"""The user's own units, and parts of a text that are held fixed."""

import json

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from llm_explainer import explain, load_classifier, replay, run
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import TextInput

TEXT, TEMPLATE = "good film: the plot was bad; the acting is good and good. good trial:", "good film: {} good trial:"


def texts_of(result):
    return [unit.text for unit in result.units]


@pytest.mark.parametrize("method", ["rank-search", "shap", "code-edits"])
def test_a_template_is_in_every_text_that_is_sent(method):
    sent = []

    def predict(texts):
        sent.extend(texts)
        return tiny.sentiment(texts)

    classifier = load_classifier(predict)
    classifier.encode(TextInput(text="good"))  # the set-up asks about parts of the first text
    sent.clear()
    result = explain(TEXT, classifier, method, fixed=TEMPLATE, junk_filter="none")
    assert " ".join(texts_of(result)) == "the plot was bad ; the acting is good and good ."
    assert all(text.startswith("good film:") and text.endswith("good trial:") for text in sent)


@pytest.mark.parametrize("parts", [r"the [^;.]+", ["the plot was bad", "the acting is good and good"]])
def test_own_units_get_the_effect_of_their_words(planted, parts, tmp_path):
    classifier = load_classifier(planted)
    result = explain(TEXT, classifier, "occlusion", parts=parts, target=1, record=tmp_path / "tape.json")
    assert (result.unit, texts_of(result)) == ("part", ["the plot was bad", "the acting is good and good"])
    edited = (TEXT, *(TEXT.replace(part, "[MASK] " * len(part.split())) for part in texts_of(result)))
    whole, *without = (classifier.predict(TextInput(text=text)) @ [-1, 1] for text in edited)
    assert result.scores == pytest.approx([whole - odds for odds in without], abs=1e-4)
    assert replay(tmp_path / "tape.json") == [result]
    assert explain(TEXT, classifier, "ig", parts=parts, target=1).scores[1] > 0


def test_fixed_phrases_with_other_units_and_in_a_run(planted, tmp_path):
    assert texts_of(explain("unblind good", planted, "lrp", fixed="good", unit="token")) == ["un", "blind"]
    assert texts_of(explain("Q: Good. Bad.", tiny.sentiment, fixed="Q:", unit="sentence")) == ["Good.", "Bad."]
    for texts in ([TEXT], [TEXT, "good film: bad good trial:", "no template"]):
        done = run(texts, tmp_path / "run", tiny.sentiment, fixed=[TEMPLATE])
    assert (len(list(done.results())), ["fixed part" in each.error for each in done.failures()]) == (2, [True])


def test_words_are_not_cut(cli):
    assert texts_of(explain("a cat in a category", tiny.sentiment, fixed="cat")) == ["a", "in", "a", "category"]
    for parts in (r"\w+", r"[\w']+"):
        assert texts_of(explain("très bon café", tiny.sentiment, parts=parts)) == ["très", "bon", "café"]
    (result,) = json.loads(cli("explain", "a b c", "--model", "tiny:sentiment", "--fixed=a", "--fixed=c", "--json")[1])
    assert [unit["text"] for unit in result["units"]] == ["b"]


@given(st.text("a! ;\n", min_size=1).filter(lambda text: "a" in text and "!" in text))
def test_units_never_touch_what_is_fixed(text):
    units = explain(text, tiny.sentiment, "random", fixed="!", parts="[^;]+", score=False).units
    assert "".join("".join(text[unit.start : unit.end] for unit in units).split()) == "a" * text.count("a")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fixed": "Stars:"}, "does not have the fixed part"),
        ({"fixed": TEXT}, "no unit is left"),
        ({"parts": "("}, "no valid regular expression"),
        ({"parts": "zebra"}, "matches nothing"),
        ({"parts": ["acting", "plot"]}, "'plot' is not in the text"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        explain(TEXT, tiny.sentiment, **options)
