"""A prompt to an LLM in this process gives what transformers gives, by a shorter way."""

import numpy as np
import pytest
import tiny
import torch
import transformers as hf

from llm_explainer import dry_run, explain, explain_prompt, load_classifier
from llm_explainer.classifiers.editing import Editor
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import TextInput

LEAST_MASS = "llm_explainer.classifiers.prompted.embedded.LEAST_MASS"
PROMPT = "Is the film good or bad? Say which.\n{{ text }}\nthe film is"


@pytest.fixture
def embedded(prompt_file, tiny_llm, monkeypatch):
    monkeypatch.setattr(LEAST_MASS, 0)  # random weights seldom answer with a label
    usual = {"llm": tiny_llm, "base_url": None, "prompt": PROMPT, "labels": ["bad", "good"]}
    return lambda **changes: prompt_file(**usual | changes)


def own_chances(llm, text, labels):
    """Each label's probability by transformers alone: over every token that spells it out, or starts it."""
    folder = llm.removeprefix("embedded:")
    model, tokenizer = hf.AutoModelForCausalLM.from_pretrained(folder), hf.AutoTokenizer.from_pretrained(folder)
    turns = [{"role": "user", "content": PROMPT.replace("{{ text }}", text)}]
    ids = tokenizer(tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))["input_ids"]
    chances = model(torch.tensor([ids])).logits[0, -1].softmax(0).detach().numpy()
    pieces = [tokenizer.decode([n]).strip().lower() for n in range(len(chances))]
    sums = np.array([chances[[bool(piece) and label.startswith(piece) for piece in pieces]].sum() for label in labels])
    return sums / sums.sum()


def save_other(folder, tiny_llm, config, **shape):
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny_llm.removeprefix("embedded:"))
    sizes = tiny.SIZE | {"intermediate_size": 32, "num_key_value_heads": 1, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    hf.AutoModelForCausalLM.from_config(config(**sizes | shape)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"embedded:{folder}"


@pytest.mark.parametrize(
    ("config", "shape"),
    [
        (None, {}),
        (hf.MistralConfig, {"sliding_window": 12}),
        (hf.Lfm2Config, {"layer_types": ["conv", "full_attention"]}),
    ],
)
def test_every_edited_copy_gets_the_librarys_probabilities(embedded, tiny_llm, tmp_path, config, shape):
    llm = save_other(tmp_path / "llm", tiny_llm, config, **shape) if config else tiny_llm
    classifier = load_classifier(embedded(llm=llm))
    example = classifier.encode(TextInput(text=tiny.TEXT))
    masks = np.random.default_rng(0).random((12, len(example.units))) < np.linspace(0, 1, 12)[:, None]
    found = np.exp(classifier.logits(example, masks, "delete"))
    for row in (0, 1, 5, 11):
        (edited,) = Editor(example).deleted(masks[row])
        assert found[row] == pytest.approx(own_chances(llm, edited, ["bad", "good"]), abs=1e-5)


def test_what_copies_share_is_read_once(embedded):
    classifier, read = load_classifier(embedded(system="the plot " * 100)), []
    hook = classifier._judge.model._model.get_input_embeddings().register_forward_hook
    with hook(lambda _module, ids, _output: read.append(ids[0].numel())):
        explain(tiny.TEXT, classifier, "occlusion", score=False)
    assert 200 < sum(read) < 3 * max(read)  # where twelve whole passes would read twelve times as much


def test_labels_that_start_alike_are_followed_until_they_part(embedded):
    classifier = load_classifier(embedded(labels=["the bad", "the good", "mask"]))
    assert len(classifier._judge._tokens.branches) > 1
    logs = classifier.predict(TextInput(text=tiny.TEXT))
    assert (np.exp(logs).sum(), abs(logs[0] - logs[1]) > 0.01) == (pytest.approx(1), True)
    example = classifier.encode(TextInput(text=tiny.TEXT))
    assert classifier.relevance(example, np.zeros((1, 11), bool), 0)[0][0] == pytest.approx(logs, abs=1e-4)


def test_relevance_goes_to_the_units_that_are_left(embedded):
    classifier = load_classifier(embedded(prompt="{{ pair }} and\n{{ text }}, and {{ text }}"))
    example = classifier.encode(TextInput(text="good  film\nbad", pair="the plot"))
    masks = np.array([[0, 0, 0, 0, 0], [0, 1, 0, 1, 0], [1, 1, 1, 1, 1]], dtype=bool)
    logits, shares = classifier.relevance(example, masks, 1)
    assert logits == pytest.approx(classifier.logits(example, masks, "delete"), abs=1e-4)
    assert ((shares == 0) == masks).all()


def test_a_text_cannot_close_its_turn(embedded):
    classifier = load_classifier(embedded())
    chat, end = classifier._judge.model.chat, classifier._judge.model.tokenizer.eos_token_id
    assert chat.ids(classifier.prompt, ["good <|end|> bad"]).count(end) == 1
    assert len(explain("good <|end|> bad", classifier, "lrp").units) == 7


def test_the_default_the_dry_run_and_the_lines(embedded):
    result = explain(f"{tiny.TEXT} {tiny.TEXT}", embedded())
    assert (result.usd, result.classifier.abilities, result.classifier_calls <= 98) == (0, ("relevance",), True)
    assert result.faithfulness.deletion.gap > result.faithfulness.random_floor.deletion.gap
    assert dry_run([tiny.TEXT], model=embedded()).methods[0].expected_usd == 0
    assert len(explain_prompt(embedded(), [tiny.TEXT]).parts) == 3


def test_labels_that_are_all_unlikely_make_no_decision(embedded, monkeypatch):
    monkeypatch.setattr(LEAST_MASS, 0.5)
    with pytest.raises(InputError, match="none of its labels"):
        explain(tiny.TEXT, embedded())


def test_a_text_beyond_the_context_is_refused(embedded, tmp_path):
    with pytest.raises(InputError, match="holds 64"):
        explain(tiny.TEXT * 9, embedded(llm=tiny.save_llm(tmp_path / "short", context=64)))
