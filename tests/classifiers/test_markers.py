"""Removing a unit's token ids removes that unit alone: markers, line breaks and the gaps between words stay."""

import re

import numpy as np
import pytest
import tiny
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st

from llm_explainer import explain, load_classifier
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.core.classifier import masks_from
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import NO_UNIT, TextInput

TOKENIZERS = ["bert", "roberta", "xlm-roberta", "gpt2"]


class Spy:
    """Tells the ids that the model is given."""

    def __init__(self, family, tokenizer=None):
        model, self.tokenizer = tiny.classifier_and_tokenizer(family, tokenizer=tokenizer, markers=True)
        self.classifier = HuggingFaceClassifier(family, model, self.tokenizer, "cpu", "fp32")
        self.classifier.network.logits = self._note

    def _note(self, rows):
        self._rows += rows
        return np.zeros((len(rows), 2))

    def ids(self, text, removes, removal="delete", **options):
        example, self._rows = self.classifier.encode(TextInput(text=text, **options)), []
        mask = [n for n, unit in enumerate(example.units) if removes(n, unit.text)]
        self.classifier.logits(example, masks_from([mask], len(example.units)), removal)
        return [token for row in self._rows for token in row[0].tolist()]

    def text_without(self, text, *words, **options):
        return self.tokenizer.decode(self.ids(text, lambda _, unit: unit in words, **options), skip_special_tokens=True)


@pytest.fixture(scope="module")
def spies():
    return {family: Spy(family) for family in TOKENIZERS}


@pytest.mark.parametrize("family", TOKENIZERS)
@pytest.mark.parametrize("unit", ["token", "word", "sentence"])
def test_markers_reach_the_model_and_are_never_removed(spies, family, unit):
    spy = spies[family]
    typed = ["[E1]", "[/E1]", *spy.tokenizer.all_special_tokens]
    text = f"the [E1] film [/E1] is good. {' bad '.join(typed[2:])} plot"
    own = spy.tokenizer(text)["input_ids"]
    markers = set(spy.tokenizer.convert_tokens_to_ids(typed))
    assert spy.ids(text, lambda *_: False, unit=unit) == own
    assert [t for t in spy.ids(text, lambda *_: True, unit=unit) if t in markers] == [t for t in own if t in markers]
    if spy.tokenizer.mask_token:
        masked = spy.ids(text, lambda *_: True, "mask", unit=unit)
        assert all(now == then for now, then in zip(masked, own, strict=True) if then in markers)
    units = spy.classifier.encode(TextInput(text=text, unit=unit)).units
    assert not any(marker in span.text for span in units for marker in typed)


def test_a_marker_ends_a_sentence_and_a_word(spies):
    def units(text, unit):
        return [span.text for span in spies["bert"].classifier.encode(TextInput(text=text, unit=unit)).units]

    assert units("the plot[SEP]good [E1] film [/E1] was bad", "sentence") == ["the plot", "good", "film", "was bad"]
    assert units("good[E1]film[/E1]s", "word") == ["good", "film", "s"]


def test_an_added_word_and_an_unknown_character_are_units():
    tokenizer = tiny.tokenizer_for("bert")
    tokenizer.add_tokens(["covid-19", ":smile:", "<e1>"])
    example = Spy("bert", tokenizer).classifier.encode(TextInput(text="covid-19 <e1> 好 [UNK] :smile:"))
    assert [unit.text for unit in example.units] == ["covid-19", "好", ":smile:"]


def test_a_chat_template_is_read_as_the_users_call_reads_it(saved):
    folder, text = saved("llama", markers=True), "<|user|>\nthe film is good<|endoftext|>\n"
    result = explain(text, folder, "occlusion", target=1)
    own = hf.pipeline("text-classification", folder)(text, top_k=None)
    assert result.probability == pytest.approx(next(e["score"] for e in own if e["label"] == "LABEL_1"), abs=1e-5)
    assert [unit.text for unit in result.units] == ["the", "film", "is", "good"]


def test_markers_stay_in_windows(spies):
    spy = spies["bert"]
    left = spy.ids("[E1] good film [/E1] " * 40, lambda *_: True, by_windows=True)
    assert left == spy.tokenizer("[E1] [/E1] " * 20)["input_ids"] * 2


@pytest.mark.parametrize("options", [{"text": "[E1] [SEP]\n"}, {"text": "good", "pair": "[MASK]"}])
def test_a_text_of_markers_alone_is_refused_but_an_edit_may_leave_one(saved, options):
    classifier = load_classifier(saved(markers=True))
    with pytest.raises(InputError, match="but markers, so there is nothing to explain"):
        classifier.encode(TextInput(**options))
    assert classifier.predict(TextInput(**options)).shape == (2,)


@pytest.mark.parametrize("method", ["rank-search", "shap", "lime", "ig", "attention", "grounded", "paper-token"])
def test_each_method_explains_a_text_with_markers(saved, converse, method):
    result = converse("[E1] good film [/E1] was bad [SEP] the plot", method, saved(markers=True), score=True)
    assert [unit.text for unit in result.units] == ["good", "film", "was", "bad", "the", "plot"]


@pytest.mark.parametrize("family", ["roberta", "xlm-roberta", "gpt2"])
@pytest.mark.parametrize(
    ("text", "removed", "left"),
    [
        ("good,bad", [","], "good bad"),
        ("the (plot", ["("], "the plot"),
        ("the good,bad film", ["good", ","], "the bad film"),
        ("the film,7", [","], "the film 7"),
        ("the good, bad", ["good"], "the, bad"),
        ("the 7 film", ["7"], "the film"),
    ],
)
def test_neighbours_do_not_fuse(spies, family, text, removed, left):
    assert spies[family].text_without(text, *removed) == left


def test_pieces_of_a_word_close_up_but_do_not_join_the_word_before(spies):
    assert spies["gpt2"].text_without("the xyz", "y", unit="token") == "the xz"
    assert spies["gpt2"].text_without("the xyz", "x", unit="token") == "the yz"


@pytest.mark.parametrize("removal", ["delete", "mask"])
def test_a_line_break_stays_when_the_word_after_it_goes(spies, removal):
    assert spies["roberta"].text_without("the trial\n\ngood film", "good", removal=removal) == "the trial\n\n film"


def test_a_line_break_stays_when_it_shares_a_token_with_a_full_stop():
    vocabulary = {piece: n for n, piece in enumerate(["<|endoftext|>", "a", "b", ".", "Ġ", "Ċ", "ĊĊ", ".ĊĊ"])}
    spy = Spy("gpt2", hf.Qwen2Tokenizer(vocab=vocabulary, merges=[("Ċ", "Ċ"), (".", "ĊĊ")]))
    assert vocabulary[".ĊĊ"] in spy.ids("a.\n\nb", lambda *_: False)
    assert spy.text_without("a.\n\nb", ".") == "a\n\nb"


@pytest.mark.parametrize("family", ["roberta", "gpt2"])
@given(data=st.data())
def test_deletion_leaves_the_other_words_on_their_lines(spies, family, data):
    gaps = st.sampled_from([" ", "  ", ", ", "…", " (", "\n", ".\n\n", "\r\n", "\t", "—", "😀", " [E1]"])
    parts = data.draw(st.lists(st.tuples(st.sampled_from(["good", "xyz", "film"]), gaps), min_size=1, max_size=6))
    text, spy = "".join(word + gap for word, gap in parts), spies[family]
    example = spy.classifier.encode(TextInput(text=text))
    removed = data.draw(st.sets(st.sampled_from(range(len(example.units)))))
    expected = list(text)
    for unit in (example.units[n] for n in removed):
        expected[unit.start : unit.end] = " " * len(unit.text)

    def words_by_line(text):
        return [re.findall("[a-z]+", line) for line in text.split("\n")]

    left = spy.tokenizer.decode(spy.ids(text, lambda n, _: n in removed), skip_special_tokens=True)
    assert words_by_line(left) == words_by_line("".join(expected))
    assert set(example.windows[0].owners) - {NO_UNIT} == set(range(len(example.units)))
