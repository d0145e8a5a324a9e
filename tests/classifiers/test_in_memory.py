"""A model and its tokenizer as objects. Each expected figure comes from calling the model."""

from types import SimpleNamespace

import pytest
import tiny
import torch
import transformers as hf

from llm_explainer import explain, explain_each, load_classifier
from llm_explainer.core.errors import ClassifierError, InputError

LABELS = ["a", "b", "c"]
ALL = ("gradients", "attention", "relevance")


class OwnHead(torch.nn.Module):
    def __init__(self, answer=lambda logits, pooled: logits, outputs=3):
        super().__init__()
        self.body, self.answer = tiny.classifier_and_tokenizer()[0].bert, answer
        self.head = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(16, outputs))

    def pooled(self, ids, mask):
        return self.body(ids, mask).last_hidden_state.mean(dim=1)

    def forward(self, ids, mask):
        return self.answer(self.head(pooled := self.pooled(ids, mask)), pooled)


class HalfDetached(OwnHead):
    def pooled(self, ids, mask):
        return (pooled := super().pooled(ids, mask)) + pooled.detach()


class TwoTables(OwnHead):
    def __init__(self):
        super().__init__()
        self.bag = torch.nn.EmbeddingBag(len(tiny.word_piece()), 16)

    def pooled(self, ids, mask):
        return super().pooled(ids, mask) + self.bag(ids)


class Recurrent(OwnHead):
    def __init__(self):
        super().__init__()
        self.body, self.lstm = torch.nn.Embedding(len(tiny.word_piece()), 16), torch.nn.LSTM(16, 16, batch_first=True)

    def pooled(self, ids, mask):
        return self.lstm(self.body(ids))[0][:, -1]


def logits_of(model, text=tiny.TEXT):
    inputs = tiny.tokenizer_for("bert")(text, return_tensors="pt")
    return model.eval().head(model.pooled(inputs["input_ids"], inputs["attention_mask"]))[0].detach()


def pair(model):
    return model, tiny.tokenizer_for("bert")


def test_a_stock_model_is_its_folder_and_is_left_as_it_was(saved):
    model, tokenizer = tiny.classifier_and_tokenizer("gpt2")
    before = model.train().config.to_dict()
    result, expected = (explain(tiny.TEXT, given, "ig", score=False) for given in ((model, tokenizer), saved("gpt2")))
    assert (result.scores, result.probability) == (pytest.approx(expected.scores), pytest.approx(expected.probability))
    assert (model.training, model.config.to_dict()) == (True, before)
    assert all(weights.requires_grad for weights in model.parameters())


@pytest.mark.parametrize(
    "answer",
    [
        lambda logits, pooled: logits.squeeze(),
        lambda logits, pooled: (None, pooled, logits),
        lambda logits, pooled: {"loss": logits.sum(), "scores": logits},
        lambda logits, pooled: SimpleNamespace(logits=logits),
        lambda logits, pooled: logits.softmax(dim=1),
    ],
)
def test_an_own_head_may_answer_in_any_form(answer):
    model = OwnHead(answer)
    result = explain("good film", pair(model), "ig", labels=LABELS, target="c", ig_steps=100, score=False)
    assert model.training
    assert result.probability == pytest.approx(logits_of(model, "good film").softmax(0)[2].item(), abs=1e-5)
    assert sum(result.scores) == pytest.approx(result.details["log_odds_change"], abs=0.02)
    assert (result.classifier.abilities, result.classifier.fingerprint) == (ALL, None)


def test_a_forward_may_take_its_inputs_in_other_ways():
    class TakesOneBatch(OwnHead):
        def forward(self, batch):
            return super().forward(batch["input_ids"], batch["attention_mask"])

    class PassesOn(OwnHead):
        def forward(self, input_ids, **rest):
            return (lambda attention_mask: OwnHead.forward(self, input_ids, attention_mask))(**rest)

    for model in (TakesOneBatch(), PassesOn()):
        result = explain(tiny.TEXT, pair(model), "lrp", target=0, score=False)
        assert result.probability == pytest.approx(logits_of(model).softmax(0)[0].item(), abs=1e-5)


@pytest.mark.parametrize(("outputs", "target"), [(1, 1), (3, 2)])
def test_a_sigmoid_is_not_applied_twice(outputs, target):
    model = OwnHead(lambda logits, pooled: logits.sigmoid().squeeze(1), outputs)
    result = explain(tiny.TEXT, pair(model), "occlusion", target=target, score=False)
    assert result.probability == pytest.approx(logits_of(model).sigmoid()[-1].item(), abs=1e-5)


@pytest.mark.parametrize(("kind", "abilities"), [(HalfDetached, ()), (TwoTables, ()), (Recurrent, ("gradients",))])
def test_only_abilities_that_work_are_claimed(kind, abilities):
    torch.manual_seed(0)
    result = explain(tiny.TEXT, pair(model := kind()), max_calls=30, target=0, score=False)
    assert result.probability == pytest.approx(logits_of(model).softmax(0)[0].item(), abs=1e-5)
    assert result.classifier.abilities == abilities


def test_a_module_whose_forward_was_replaced_is_called_on_strings():
    model = OwnHead()
    model.head[0].forward = torch.clone
    result = explain(tiny.TEXT, pair(model), "occlusion", target=0, score=False)
    assert result.probability == pytest.approx(logits_of(model).softmax(0)[0].item(), abs=1e-5)
    assert result.classifier.abilities == ()


def test_a_pair_can_be_named_on_the_command_line(tmp_path, monkeypatch, cli):
    (tmp_path / "own_pair.py").write_text("import tiny\npair = tiny.classifier_and_tokenizer()")
    monkeypatch.chdir(tmp_path)
    assert cli("explain", "good film", "--model", "own_pair:pair", "--method", "lrp")[0] == 0


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (lambda: tiny.classifier_and_tokenizer()[0], {}, r"pass the pair model=\(model, tokenizer\)"),
        (OwnHead, {}, "pass the pair"),
        (lambda: pair(OwnHead())[::-1], {}, "a torch module and then a tokenizer"),
        (lambda: pair(OwnHead()), {"labels": ["a", "b"]}, "2 labels were given, but OwnHead has 3"),
        (lambda: pair(OwnHead(lambda logits, pooled: (pooled, logits))), {}, "16 and 3 columns"),
        (lambda: pair(OwnHead(lambda logits, pooled: logits - logits.mean(dim=0))), {}, "otherwise in a batch"),
        (lambda: pair(OwnHead(lambda logits, pooled: 1 / 0)), {}, "raised ZeroDivisionError"),
    ],
)
def test_what_cannot_work_is_named(given, options, message):
    with pytest.raises((InputError, ClassifierError), match=message):
        load_classifier(given(), **options)


@pytest.mark.parametrize(("family", "outputs", "with_config"), [("bert", 3, False), ("roberta", 5, True)])
def test_an_adapter_may_have_any_number_of_labels(tmp_path, family, outputs, with_config):
    peft = pytest.importorskip("peft")
    base, tokenizer = tiny.classifier_and_tokenizer(family)
    base.base_model.save_pretrained(tmp_path / "base"), tokenizer.save_pretrained(tmp_path / "base")
    names = dict(enumerate("vwxyz"[:outputs]))
    base = hf.AutoModelForSequenceClassification.from_pretrained(tmp_path / "base", id2label=names)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)).eval()
    model.save_pretrained(tmp_path / "adapter")
    if with_config:
        model.config.save_pretrained(tmp_path / "adapter")
    own = model(**tokenizer(tiny.TEXT, return_tensors="pt")).logits.softmax(1)[0, 2].item()
    for given, label in [((model, tokenizer), "x"), (tmp_path / "adapter", "x" if with_config else "LABEL_2")]:
        for result in explain_each(tiny.TEXT, given, ["ig", "lrp", "attention"], target=label, score=False):
            assert result.probability == pytest.approx(own, abs=1e-5)
    torch.rand(1)
    assert load_classifier(tmp_path / "adapter", device="cpu").info.fingerprint == result.classifier.fingerprint


def test_virtual_tokens_take_room_and_leave_no_attention_per_token():
    peft = pytest.importorskip("peft")
    model, tokenizer = tiny.classifier_and_tokenizer()
    model = peft.get_peft_model(model, peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=4)).eval()
    result = explain(text := "good film " * 60, (model, tokenizer), "lrp", target=1, score=False)
    inputs = tokenizer(text, truncation=True, max_length=tiny.LIMIT - 4, return_tensors="pt")
    assert result.probability == pytest.approx(model(**inputs).logits.softmax(1)[0, 1].item(), abs=1e-5)
    assert result.classifier.abilities == ("gradients", "relevance")
