"""Each figure is computed again as a reader would: from their own model, and from the edit as it is printed."""

import re

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax

from llm_explainer import explain

WORDS = ["good", "bad", "plot", "film", "the", "but"]
texts = st.lists(
    st.tuples(st.sampled_from([*WORDS, "Good"]), st.sampled_from([" ", " ", " ", ", ", "…", "\n", ".\n\n"])),
    min_size=1,
    max_size=12,
).map(lambda pairs: "".join(word + gap for word, gap in pairs))
QUOTE = r"“([^”]+)”(?: \((both|all \d+|\d[^)]* of \d+)\))?"


def random_function(seed, labels, multi_label):
    """It reads words, pairs of words, commas and the first line."""
    weights = np.random.default_rng(seed).normal(size=(2 * len(WORDS) + 3, labels)) * 1.5

    def features(text):
        words, first_line = re.findall(r"\w+", text.lower()), text.lower().split("\n")[0]
        counts = [*map(words.count, WORDS), *(word in first_line for word in WORDS)]
        return [*counts, "but good" in text, text.count(","), 1]

    def predict(batch):
        logits = np.array([features(text) for text in batch]) @ weights / 2
        return expit(logits) if multi_label else softmax(logits, axis=1)

    return predict


def decided(row, result):
    labels, target = result.classifier.labels, result.target_index
    if result.classifier.activation == "sigmoid":
        return ("" if row[target] >= (result.threshold or 0.5) else "not ") + labels[target]
    if result.threshold:
        row = np.where(np.arange(len(row)) == target, 2 * (row[target] >= result.threshold) - 1, row)
    return labels[int(np.argmax(row))]


def named_characters(text, quotations):
    """The characters that a reader would strike out, or None if the list is cut short."""
    if re.search(r" and \d+ more| … ", quotations):
        return None
    places = set()
    for quote, which in re.findall(QUOTE, quotations):
        pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", quote)))
        pattern = r"\b" * quote[0].isalnum() + pattern + r"\b" * quote[-1].isalnum()
        found = list(re.finditer(pattern, text, re.IGNORECASE))
        *numbers, count = map(int, re.findall(r"\d+", {"": "1", "both": "2"}.get(which, which)))
        assert len(found) == count
        for match in [found[number - 1] for number in numbers] or found:
            places.update(range(*match.span()))
    return {place for place in places if not text[place].isspace()}


def check(result, predict):
    text, target, found = result.text, result.target_index, result.findings
    whole = predict([text])[0]
    assert (result.probability, result.predicted) == (pytest.approx(whole[target], abs=1e-5), decided(whole, result))
    for edit in filter(None, [*found.claims, found.flip, found.enough]):
        row = predict([edit.text])[0]
        assert edit.probability == pytest.approx(row[target], abs=1e-5)
        if edit in found.claims:
            assert edit.effect == pytest.approx(logit(whole[target]) - logit(row[target]), abs=1e-3)
        else:
            assert edit.predicted == decided(row, result)
            assert (edit.predicted == result.predicted) == (edit is found.enough)
    flip_sentence = next(sentence for sentence in found.summary if "decision" in sentence)
    stated = [
        *zip(found.claims[:4], found.summary, strict=False),
        *([(found.flip, flip_sentence)] if found.flip else []),
    ]
    for edit, sentence in stated:
        quotations, _, printed_text = sentence.partition(" The text then reads ")
        figure = re.search(r"(?: to |probability of \S+ )(under |over )?(\d\.\d+)", quotations)
        assert float(figure[2]) == pytest.approx(edit.probability, abs=0.0051)
        assert printed_text in ("", f"“{edit.text}”.".replace("\n", "↵"))
        struck = named_characters(text, quotations)
        assert struck is not None or printed_text
        if struck is not None:
            left = "".join(character for place, character in enumerate(text) if place not in struck)
            unmasked = edit.text.replace(result.classifier.mask_token or "\0", "")
            assert "".join(left.split()) == "".join(unmasked.split())
    if found.enough and found.enough.text.strip():
        assert f"“{found.enough.text}” alone".replace("\n", "↵") in found.summary[-1]
    assert ("mask tokens" in flip_sentence) == bool(found.flip and found.flip.removal == "mask")


@given(texts, st.integers(0, 99), st.integers(2, 4), st.booleans(), st.sampled_from([None, 0.2, 0.7]), st.data())
def test_what_is_said_of_a_function_is_true(text, seed, labels, multi_label, threshold, data):
    predict = random_function(seed, labels, multi_label)
    options = {"target": data.draw(st.integers(0, labels - 1)), "threshold": threshold, "max_calls": 300}
    check(explain(text, predict, "rank-search", score=False, **options), predict)


def own_call(folder):
    model, tokenizer = (
        hf.AutoModelForSequenceClassification.from_pretrained(folder),
        hf.AutoTokenizer.from_pretrained(folder),
    )

    @torch.no_grad()
    def predict(batch):
        inputs = tokenizer(batch, truncation=True, max_length=tiny.LIMIT, return_tensors="pt")
        return model(**inputs).logits.double().softmax(dim=1).numpy()

    return predict


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
@settings(max_examples=6)
@given(text=texts, target=st.integers(0, 2))
def test_what_is_said_of_a_neural_model_is_true(saved, family, text, target):
    folder = saved(family, num_labels=3)
    check(explain(text, folder, "rank-search", target=target, max_calls=300, score=False), own_call(folder))


def test_a_flip_holds_although_unread_text_moves_up(planted):
    text = "good good " + "the " * (tiny.LIMIT - 5) + "bad good good good"
    result = explain(text, planted, "rank-search", score=False)
    assert result.unread
    check(result, own_call(planted))


@torch.no_grad()
def test_a_flip_that_needs_mask_tokens_says_so(tmp_path):
    model = hf.AutoModelForSequenceClassification.from_pretrained(folder := tiny.save_planted(tmp_path))
    table, vocabulary = model.bert.embeddings.word_embeddings.weight, tiny.word_piece()
    table[vocabulary["[MASK]"]] = table[vocabulary["bad"]]
    model.classifier.bias[1] = 0.5
    model.save_pretrained(folder)
    result = explain("the good plot", folder, "rank-search", score=False)
    assert result.findings.flip.removal == "mask"
    check(result, own_call(folder))


def test_a_flip_is_found_when_the_target_is_neither_the_decision_nor_the_runner_up():
    def desk(batch):
        return softmax([[3 * ("refund" in text), 1 + ("urgent" in text), -2] for text in batch], axis=1)

    for text in ("I want a refund, urgent", "I want a refund, urgent" + " and the plot" * 20):
        result = explain(text, desk, "rank-search", labels=["billing", "support", "sales"], target="sales")
        flip, enough = result.findings.flip, result.findings.enough
        assert ([span.text for span in flip.spans], flip.predicted, enough.text) == (["refund"], "support", "refund")
        check(result, desk)


def test_an_edit_says_which_occurrences():
    def three(batch):
        return expit([text.count("good") - 2.5 for text in batch])

    *_, flip, enough = explain("good food, good staff, good price", three, "rank-search").findings.summary
    assert re.search(r"deleting “good” \(\d\w\w of 3\)", flip)
    assert enough.startswith("The text “good good good” alone is enough")


def test_an_edit_too_long_to_list_is_printed_whole():
    def many(batch):
        return expit([text.count("x") - 20.5 for text in batch])

    result = explain(" ".join(f"x{number} between" for number in range(40)), many, "rank-search")
    assert (
        f"more (probability of 1 0.38). The text then reads “{result.findings.flip.text}”."
        in result.findings.summary[-2]
    )


@pytest.mark.parametrize("probability", [0.35, 0.1, 0.7, 0.29, 0.57, np.float32(0.35)])
def test_a_probability_at_the_threshold_counts_as_predicted(probability):
    def predicted(threshold):
        return explain("a", lambda batch: [probability] * len(batch), "random", threshold=threshold).predicted

    assert (predicted(round(float(probability), 2)), predicted(float(probability) + 1e-5)) == ("1", "0")


@pytest.mark.parametrize("kind", ["uniform", "coin", "jitter"])
@pytest.mark.parametrize("seed", range(4))
def test_a_function_that_answers_at_random_gets_no_claim(kind, seed):
    generator = np.random.default_rng(seed)
    draw = {
        "uniform": generator.random,
        "coin": lambda count: generator.choice([0.1, 0.9], count),
        "jitter": lambda count: generator.normal(0.5, 0.05, count),
    }[kind]
    result = explain(f"{tiny.TEXT} {tiny.TEXT}", lambda batch: draw(len(batch)), "rank-search", score=False)
    assert (result.findings.claims, result.findings.flip, result.findings.enough) == ((), None, None)
    assert result.noise > 0
    assert "noisy" in result.findings.summary[0]


def test_an_effect_beyond_the_noise_is_still_claimed():
    generator = np.random.default_rng(0)

    def jittery(batch):
        return expit([4 * ("good" in text) + 0.5 * ("plot" in text) - 2 + generator.normal(0, 0.3) for text in batch])

    result = explain("the plot and the acting is good", jittery, "rank-search", score=False)
    assert result.noise == pytest.approx(0.3, abs=0.15)
    assert ["good" in claim.spans[0].text for claim in result.findings.claims] == [True]
    assert [span.text for span in result.findings.flip.spans] == ["good"]


def test_a_function_that_is_seldom_noisy_seldom_gets_a_finding():
    def found(generator):
        return explain(tiny.TEXT, lambda batch: np.where(generator.random(len(batch)) < 0.05, 0.1, 0.9)).findings

    findings = [found(np.random.default_rng(seed)) for seed in range(20)]
    assert sum(bool(each.claims or each.flip) for each in findings) <= 1
    assert sum("noisy" in each.summary[0] for each in findings) >= 18


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("pair", [("the film", "good"), ("a good film", "bad"), ("good", "bad plot")])
def test_what_is_said_of_a_pair_is_true(saved, family, pair):
    pipeline = hf.pipeline("text-classification", saved(family), top_k=None)
    found = explain(pair[0], pipeline, pair=pair[1], target=1, score=False).findings
    for edit in filter(None, [*found.claims, found.flip, found.enough]):
        answers = {each["label"]: each["score"] for each in pipeline({"text": edit.text, "text_pair": edit.pair})}
        assert edit.probability == pytest.approx(answers["LABEL_1"], abs=1e-5)


def test_a_sentence_shows_the_space_that_keeps_neighbours_apart():
    def negative(batch):
        return [0.1 if "差" in text else 0.9 for text in batch]

    assert explain("服务很差好在菜不错", negative).findings.summary[0].endswith("reads “服务很 好在菜不错”.")
    assert explain("it is 差 here", negative).findings.summary[0].endswith("(log-odds -4.4).")
