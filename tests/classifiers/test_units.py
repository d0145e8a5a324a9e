import re
from itertools import pairwise

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from llm_explainer import explain, load_classifier
from llm_explainer.classifiers.segmentation import segment
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import NO_UNIT, TextInput

TOKENIZERS = ["bert", "roberta", "xlm-roberta", "gpt2"]
SPECIAL_TOKENS = {family: tiny.tokenizer_for(family).all_special_tokens for family in TOKENIZERS}
AWKWARD = [
    "good",
    "unblinded",
    " ",
    "\n",
    "\r\n",
    "👩‍🔬",
    "好",
    "e\u0301",
    "ﬁ",
    "سلام",
    "...",
    "[MASK]",
    "<mask>",
    "</s>",
]


def encode(folder, text, **options):
    return load_classifier(folder).encode(TextInput(text=text, **options))


def pieces(text, unit):
    return [text[start:end] for start, end in segment(text, unit)]


@pytest.mark.parametrize("family", TOKENIZERS)
def test_pieces_join_into_the_users_words(saved, family):
    example = encode(saved(family), "Unblinded, double-blind (p<0.05) don't")
    assert [u.text for u in example.units] == ["Unblinded", ",", "double-blind", "(", "p<0.05", ")", "don't"]


@pytest.mark.parametrize("family", TOKENIZERS)
@pytest.mark.parametrize("unit", ["token", "word", "sentence"])
@given(parts=st.lists(st.sampled_from(AWKWARD), max_size=6))
def test_units_slice_the_text_and_own_every_ordinary_token(saved, family, unit, parts):
    text = "".join(parts) + " film"
    example = encode(saved(family), text, unit=unit)
    assert all(span.text == text[span.start : span.end] == span.text.strip() != "" for span in example.units)
    assert all(left.end <= right.start for left, right in pairwise(example.units))
    markers = "|".join(map(re.escape, SPECIAL_TOKENS[family]))
    assert "".join("".join(span.text for span in example.units).split()) == "".join(re.sub(markers, "", text).split())
    assert set(example.windows[0].owners) - {NO_UNIT} == set(range(len(example.units)))


def test_an_accent_or_emoji_is_never_split(saved):
    assert [u.text for u in encode(saved("roberta"), "e\u0301👩‍🔬好", unit="token").units] == ["e\u0301", "👩‍🔬", "好"]


def test_sentences_survive_abbreviations_and_decimals():
    text = 'Drugs (e.g. aspirin) vs. placebo: 0.5 mg. "It worked!" E. coli grew.\n\nTitle\n\n好。坏。'
    expected = ["Drugs (e.g. aspirin) vs. placebo: 0.5 mg.", '"It worked!"', "E. coli grew.", "Title", "好。", "坏。"]
    assert pieces(text, "sentence") == expected


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("lengths", [(200,), (5, 5), (200, 5), (5, 200), (200, 150), (150, 200), (90, 90)])
def test_the_classifier_reads_what_the_tokenizer_would_give_it(saved, family, lengths):
    texts = [" ".join(np.resize(tiny.WORDS, length)) for length in lengths]
    example = encode(saved(family), texts[0], pair=texts[1] if len(texts) > 1 else None)
    expected = AutoTokenizer.from_pretrained(saved(family))(*texts, truncation=True, max_length=tiny.LIMIT)
    assert list(example.windows[0].ids) == expected["input_ids"]
    for number, text in enumerate(texts):
        spans = [span for span in (*example.units, *example.unread) if span.segment == number]
        assert "".join(span.text for span in spans).replace(" ", "") == text.replace(" ", "")


def test_a_long_text_is_marked_unread_or_read_by_windows(planted):
    text = "the " * 150 + "good"
    cut = explain(text, planted, "occlusion", target="fine", score=False)
    assert len(cut.units) == tiny.LIMIT - 2
    assert cut.unread[0].text.endswith("good")
    for method in ("occlusion", "ig", "shap"):
        whole = explain(text, planted, method, windows=True, score=False)
        assert (whole.windows, whole.unread, len(whole.units)) == (2, (), 151)
        assert np.argmax(whole.scores) == 150


def test_too_many_units_are_refused():
    with pytest.raises(InputError, match="10,001 words"):
        explain("a " * 10_001, tiny.sentiment, "random")
