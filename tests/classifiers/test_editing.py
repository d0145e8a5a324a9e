import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_explainer import explain, load_classifier
from llm_explainer.classifiers.editing import Editor
from llm_explainer.classifiers.segmentation import segment
from llm_explainer.core.example import TextInput

PIECES = [
    "good",
    "We",
    "p<0.05",
    "…",
    "—",
    "🙂",
    ",",
    ". ",
    "(",
    ")",
    "好吃",
    "อร่อย",
    " ",
    " ",
    "\n",
    "\r\n",
    "\n\n",
    "\t",
]


def mattering(result):
    return [unit.text for unit in result.units if abs(unit.score) > 1e-9]


@pytest.mark.parametrize("between", ["…", "—", "🙂", ",", "...", "。", "\u200b", "\u00a0"])
def test_neighbours_never_fuse(between):
    def good(batch):
        return [0.88 if "good" in "".join(c if c.isalpha() else " " for c in text).split() else 0.12 for text in batch]

    assert mattering(explain(f"It was good{between}really", good, "occlusion")) == ["good"]


@pytest.mark.parametrize("unit", ["word", "sentence"])
def test_a_line_break_does_not_go_with_a_unit(unit):
    def reads_the_title(batch):
        return [0.9 if "review" in text.split("\n")[0] else 0.1 for text in batch]

    text = "Aspirin in stroke\n\nWe review the charts. A review."
    assert mattering(explain(text, reads_the_title, "occlusion", unit=unit)) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("อาหาร อร่อย มาก แต่ บริการ แย่", "อาหาร อร่อย มาก แต่ บริการ แย่"),
        ("ร้านนี้ อาหาร อร่อย มาก", "ร้านนี้ อาหาร อร่อย มาก"),
        ("อาหารอร่อยมากแต่บริการแย่", "อาหาร อร่อย มาก แต่ บริการ แย่"),
        ("但是服务不好。", "但是 服务 不好 。"),
        ("好吃，便宜，服务差", "好吃 ， 便宜 ， 服务 差"),
        ("🙂 the end.Next 10:30", "🙂 the end . Next 10:30"),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert [text[start:end] for start, end in segment(text, "word")] == words.split()


def test_sentences_need_no_capitals_and_survive_wrapping():
    text = "A title\nIt was wrapped\nhere. it ends"
    assert [text[a:b] for a, b in segment(text, "sentence")] == ["A title", "It was wrapped\nhere.", "it ends"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["word", "sentence"]), st.integers(0, 999))
def test_deleting_units_changes_nothing_else(pieces, unit, seed):
    text = "".join(pieces) + "film"
    example = load_classifier(tiny.sentiment).encode(TextInput(text=text, unit=unit))
    mask = np.random.default_rng(seed).random(len(example.units)) < 0.4
    blanked = list(text)
    for span in np.array(example.units, dtype=object)[mask]:
        blanked[span.start : span.end] = [character if character.isspace() else " " for character in span.text]

    def layout(edited):
        return [[cell.split() for cell in line.split("\t")] for line in edited.split("\n")]

    assert layout(*Editor(example).deleted(mask)) == layout("".join(blanked))
    assert Editor(example).deleted(mask & False) == [text]
