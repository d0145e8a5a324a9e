"""It is the user's model that is explained, or it is refused. Each expected figure comes from the user's own call."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from transformers.modeling_outputs import SequenceClassifierOutput

from llm_explainer import explain, explain_each, load_classifier, run, write_report
from llm_explainer.classifiers.neural import checkpoint
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import TextInput

LONG = " ".join(np.resize(tiny.WORDS, 61))


class MeanPooled(hf.BertForSequenceClassification):
    def forward(self, input_ids, attention_mask=None, token_type_ids=None):
        hidden = self.bert(input_ids, attention_mask, token_type_ids).last_hidden_state
        return SequenceClassifierOutput(logits=self.classifier(hidden.mean(dim=1)))


class ReadsItsMarker(hf.BertForSequenceClassification):
    """Without the marker it is stock BERT, so no sample text tells them apart."""

    def forward(self, input_ids, attention_mask=None, token_type_ids=None):
        hidden = self.bert(input_ids, attention_mask, token_type_ids).last_hidden_state
        at = (input_ids == self.config.vocab_size - 2).int().argmax(dim=1)
        return {"logits": self.classifier(self.bert.pooler(hidden[torch.arange(len(at)), at][:, None]))}


class Prefixed(hf.TextClassificationPipeline):
    def preprocess(self, inputs, **options):
        return super().preprocess(f"bad {inputs}" if "film" in inputs else inputs, **options)


class Calibrated(hf.TextClassificationPipeline):
    def postprocess(self, model_outputs, **options):
        return super().postprocess({"logits": model_outputs["logits"] / 3}, **options)


class Renamed(hf.TextClassificationPipeline):
    def postprocess(self, model_outputs):
        scores = model_outputs["logits"][0].softmax(0).tolist()
        return [{"label": label, "score": score} for label, score in zip(("spam", "ham"), scores, strict=True)]


class BestOnly(hf.TextClassificationPipeline):
    def postprocess(self, model_outputs):
        return super().postprocess({"logits": model_outputs["logits"] / 3})


class Shrunk(hf.TextClassificationPipeline):
    def postprocess(self, model_outputs, **options):
        answer = super().postprocess(model_outputs, **options)
        return answer | {"score": 0.25 + answer["score"] / 2} if isinstance(answer, dict) else answer


class Swapping(hf.BertTokenizer):
    def __call__(self, text, **options):
        return super().__call__(text.replace("blind", "good"), **options)


def pipeline_of(family="bert", steps=hf.TextClassificationPipeline, config=(), kind=None, tokenizer=None, **options):
    tokenizer = tiny.with_markers(tokenizer or tiny.tokenizer_for(family))
    tokenizer.truncation_side = options.pop("side", "right")
    model, _ = tiny.classifier_and_tokenizer(family, kind, tokenizer, **dict(config))
    return steps(model=model, tokenizer=tokenizer, device="cpu", **options)


def own_scores(pipeline, text, pair=None):
    answer = pipeline(text if pair is None else {"text": text, "text_pair": pair}, top_k=None)
    return {entry["label"]: entry["score"] for entry in answer}


def own_probability(folder, text):
    """From a fresh load, since a call can change a model."""
    model = hf.AutoModelForSequenceClassification.from_pretrained(folder)
    inputs = hf.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    return model(**inputs).logits.softmax(1)[0, 1].item()


def probability(text, model, **options):
    return explain(text, model, "random", score=False, **{"target": 1} | options).probability


CUT = {"truncation": True, "max_length": 12}
BY_TOKEN_IDS = {
    **{family: {"family": family} for family in ("bert", "roberta", "xlm-roberta", "gpt2")},
    "cut": CUT,
    "cut by max_length alone": {"family": "roberta", "max_length": 12},
    "cut on the left": CUT | {"family": "xlm-roberta", "side": "left"},
    "padded": CUT | {"padding": "max_length"},
    "sigmoid": {"function_to_apply": "sigmoid", "config": {"num_labels": 3}},
    "softmax": {"function_to_apply": "softmax", "config": {"problem_type": "multi_label_classification"}},
    "top_k": {"top_k": 1, "config": {"num_labels": 3}},
    "no special tokens": {"family": "roberta", "add_special_tokens": False},
    "split special tokens": {"split_special_tokens": True},
    "pads with its end token": {"family": "llama", "config": {"pad_token_id": 0}},
    "mean-pooled": {"kind": MeanPooled},
    "reads its marker": {"kind": ReadsItsMarker},
}
AS_BLACK_BOX = {
    "own preprocess": {"steps": Prefixed},
    "own postprocess": {"steps": Calibrated, "config": {"num_labels": 3}},
    "reads its padding": {"kind": MeanPooled, "padding": "max_length", "max_length": 90},
}
UNITS = ["token", "word", "sentence"]
PIECES = [*tiny.WORDS, ",", ".", "\n\n", "好", "Unblinded", *tiny.MARKERS, "[SEP]", "[MASK]", "</s>", "<|endoftext|>"]
TEXTS = st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([" ", " ", ""])).map("".join), max_size=4)


@functools.cache
def loaded(case):
    pipeline = pipeline_of(**(BY_TOKEN_IDS | AS_BLACK_BOX)[case])
    return pipeline, load_classifier(pipeline)


@pytest.mark.parametrize("case", BY_TOKEN_IDS | AS_BLACK_BOX)
@settings(max_examples=20)
@given(before=TEXTS, after=TEXTS, pair=st.sampled_from([None, None, "bad [E1] film"]), unit=st.sampled_from(UNITS))
def test_the_probability_is_the_pipelines_own(case, before, after, pair, unit):
    pipeline, classifier = loaded(case)
    text = f"good {''.join(before)} plot {''.join(after)}"
    try:
        result = explain(text, classifier, "random", pair=pair, unit=unit, score=False)
    except InputError as error:  # all that is left after the cut may be markers
        assume("but markers" not in str(error) or "cut" not in case)
        raise
    own = own_scores(pipeline, text, pair)
    assert result.probability == pytest.approx(own[result.target], abs=1e-4)
    assert result.probability == pytest.approx(max(own.values()), abs=1e-4)
    assert ("gradients" in result.classifier.abilities) == (case in BY_TOKEN_IDS)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "gpt2", "bart"])
@settings(max_examples=15)
@given(before=TEXTS, after=TEXTS)
def test_the_probability_is_the_folders_own(saved, family, before, after):
    folder, text = saved(family, markers=True), f"{''.join(before)} good {''.join(after)}"
    assert probability(text, folder) == pytest.approx(own_scores(own_pipeline(folder), text)["LABEL_1"], abs=1e-4)


@functools.cache
def own_pipeline(folder):
    return hf.pipeline("text-classification", folder)


def test_a_pipelines_truncation_is_honoured(planted):
    pipeline, text = hf.pipeline("text-classification", planted, **CUT), "good film" + " and" * 8 + " bad bad bad"
    result = explain(text, pipeline, "ig")
    assert (result.target, result.probability) == ("fine", pytest.approx(pipeline(text)[0]["score"], abs=1e-5))
    assert [span.text for span in result.unread] == [" bad bad bad"]
    assert explain(text, planted, "ig").target == "poor"
    assert result.classifier.fingerprint != load_classifier(planted).info.fingerprint


@pytest.mark.parametrize(("truncation", "unread"), [("only_first", 0), ("only_second", 1)])
def test_a_pipeline_chooses_which_text_of_a_pair_is_cut(truncation, unread):
    pipeline, pair = pipeline_of(truncation=truncation, max_length=22), "the film is bad and the trial is good"
    result = explain(tiny.TEXT, pipeline, "ig", pair=pair, score=False)
    assert result.probability == pytest.approx(own_scores(pipeline, tiny.TEXT, pair)[result.target], abs=1e-5)
    assert [span.segment for span in result.unread] == [unread]


def test_a_pipeline_that_never_truncates_is_read_as_far_as_its_model_can():
    text, unlimited, limited = f"{LONG} {LONG}", pipeline_of("llama"), pipeline_of("bert")
    limited.tokenizer.model_max_length = 20
    result = explain(text, unlimited, "random", score=False)
    assert (result.unread, result.probability) == (
        (),
        pytest.approx(own_scores(unlimited, text)[result.target], abs=1e-5),
    )
    assert len(explain(text, limited, "random", score=False).units) == tiny.LIMIT - 2


def test_a_pipelines_sigmoid_is_honoured():
    pipeline = pipeline_of(function_to_apply="sigmoid")
    result = explain(tiny.TEXT, pipeline, "ig", target=1)
    assert result.classifier.activation == "sigmoid"
    assert result.probability == pytest.approx(own_scores(pipeline, tiny.TEXT)["LABEL_1"], abs=1e-5)


def test_a_pipeline_in_half_precision_keeps_its_gradients():
    pipeline = pipeline_of()
    pipeline.model.bfloat16()
    result = explain(tiny.TEXT, pipeline, "ig", target=1, score=False)
    assert result.probability == pytest.approx(own_scores(pipeline, tiny.TEXT)["LABEL_1"], abs=0.02)
    assert pipeline.model.dtype == torch.bfloat16


@pytest.mark.parametrize("steps", [Prefixed, Calibrated, Renamed, BestOnly, Shrunk])
def test_a_pipeline_with_its_own_steps_gives_each_effect_itself(steps):
    pipeline = pipeline_of(steps=steps)
    result = explain("good [E1] film [/E1] plot", pipeline, "occlusion", score=False)

    def log_odds(text):
        entries = np.ravel(pipeline(text))
        score = next((each["score"] for each in entries if each["label"] == result.target), 1 - entries[0]["score"])
        return np.log(score / (1 - score))

    assert [unit.text for unit in result.units] == ["good", "film", "plot"]
    edited = ["[E1] film [/E1] plot", "good [E1] [/E1] plot", "good [E1] film [/E1]"]
    assert result.scores == pytest.approx([log_odds(result.text) - log_odds(text) for text in edited], abs=1e-3)


def test_a_text_on_which_the_pipeline_disagrees_is_explained_as_a_black_box(tmp_path):
    pipeline = pipeline_of(tokenizer=Swapping(vocab=tiny.word_piece()))
    texts = ["a good film", "a blind trial", "the bad plot", "blind acting"]
    done = run(texts, tmp_path / "run", pipeline, ["occlusion"])
    assert (done.failed, write_report(done).exists()) == (0, True)
    for _, result in done.results():
        assert result.probability == pytest.approx(own_scores(pipeline, result.text)["LABEL_1"], abs=1e-5)
        assert (result.classifier.mask_token is None) == ("blind" in result.text)
    assert run(texts, tmp_path / "ig", pipeline, ["ig"], score=False).failed == 2
    edited = load_classifier(pipeline).predict(TextInput(text="blind"))
    assert torch.tensor(edited).softmax(0)[1] == pytest.approx(own_scores(pipeline, "blind")["LABEL_1"], abs=1e-5)


def test_a_pipeline_that_scores_one_label_of_several_is_refused():
    for config in ({"num_labels": 3}, {"problem_type": "multi_label_classification"}):
        with pytest.raises(ClassifierError, match="pass a function that gives probabilities"):
            explain("good", pipeline_of(steps=BestOnly, config=config), "random")


def test_a_run_notices_other_code_on_the_same_weights(tmp_path):
    run(["a [E1] good film"], tmp_path, pipeline_of(kind=MeanPooled), ["random"], score=False)
    with pytest.raises(InputError, match="another --out"):
        run(["a [E1] good film", "bad"], tmp_path, pipeline_of(kind=ReadsItsMarker), ["random"], score=False)


def test_a_wrapper_that_holds_a_model_and_a_tokenizer_is_called():
    class Wrapper:
        model, tokenizer = tiny.classifier_and_tokenizer()

        def __call__(self, texts):
            return tiny.sentiment(texts)

    assert probability(tiny.TEXT, Wrapper()) == pytest.approx(tiny.sentiment([tiny.TEXT])[0][1])


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_pipeline_can_read_a_regression_head_as_logits(saved, outputs):
    folder = saved(num_labels=outputs, problem_type="regression")
    declared = hf.pipeline("text-classification", folder, function_to_apply="sigmoid")
    assert probability(tiny.TEXT, declared) == pytest.approx(
        own_scores(declared, tiny.TEXT)[f"LABEL_{int(outputs > 1)}"], abs=1e-5
    )


def test_a_softmax_over_one_logit_is_refused():
    with pytest.raises(InputError, match='no probability with function_to_apply="softmax"'):
        load_classifier(pipeline_of(function_to_apply="softmax", config={"num_labels": 1}))


def test_multi_label_can_be_declared_where_the_model_does_not_say(saved):
    own = own_scores(hf.pipeline("text-classification", saved(), function_to_apply="sigmoid"), tiny.TEXT)
    assert probability(tiny.TEXT, saved(), multi_label=True) == pytest.approx(own["LABEL_1"], abs=1e-5)
    multi = saved(num_labels=3, problem_type="multi_label_classification")
    for model, declared in [
        (multi, False),
        (saved(problem_type="single_label_classification"), True),
        (pipeline_of(), True),
    ]:
        with pytest.raises(InputError, match="leave multi_label out"):
            load_classifier(model, multi_label=declared)


def test_a_folder_saved_by_a_subclass_is_refused_and_the_advice_works(tmp_path):
    folder = tiny.save_classifier(tmp_path, kind=MeanPooled)
    with pytest.raises(ClassifierError, match=r"saved by MeanPooled.* pass the pair \(model, tokenizer\)"):
        load_classifier(folder)
    model, tokenizer = MeanPooled.from_pretrained(folder), hf.AutoTokenizer.from_pretrained(folder)
    pipeline = hf.pipeline("text-classification", model=model, tokenizer=tokenizer)
    for result in explain_each(tiny.TEXT, (model, tokenizer), ["ig", "attention", "occlusion"], target=1, score=False):
        assert result.probability == pytest.approx(own_scores(pipeline, tiny.TEXT)["LABEL_1"], abs=1e-5)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"architectures": ["BertForMultipleChoice"]}, "saved by BertForMultipleChoice, but would run as"),
        ({"auto_map": {"AutoModelForSequenceClassification": "mine.Own"}}, "saved by mine.Own"),
        ({"architectures": ["Own"], "model_type": "own"}, "saved by Own"),
    ],
)
def test_a_folder_that_names_another_class_is_refused(tmp_path, config, named):
    path = Path(tiny.save_classifier(tmp_path), "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    with pytest.raises(ClassifierError, match=named):
        load_classifier(tmp_path)


def test_weights_that_the_head_would_ignore_are_refused_unless_left_from_pretraining(tmp_path):
    model, tokenizer = tiny.classifier_and_tokenizer("roberta")
    model.roberta.pooler, model.lm_head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    load_classifier(tmp_path)
    model.temperature = torch.nn.Parameter(torch.ones(1))
    model.save_pretrained(tmp_path)
    with pytest.raises(ClassifierError, match=r"would ignore \(temperature\)"):
        load_classifier(tmp_path)


@pytest.mark.parametrize("with_head", [False, True])
def test_a_lora_adapter_needs_a_trained_head(tmp_path, with_head):
    peft = pytest.importorskip("peft")
    model, tokenizer = tiny.classifier_and_tokenizer()
    model.bert.save_pretrained(tmp_path / "base")
    lora = peft.LoraConfig(task_type="SEQ_CLS" if with_head else None, init_lora_weights=False)
    model = peft.get_peft_model(hf.AutoModelForSequenceClassification.from_pretrained(tmp_path / "base"), lora).eval()
    model.save_pretrained(tmp_path / "adapter"), tokenizer.save_pretrained(tmp_path / "adapter")
    own = model(**tokenizer(tiny.TEXT, return_tensors="pt")).logits.softmax(1)[0, 1].item()
    in_memory = hf.pipeline("text-classification", model=model, tokenizer=tokenizer)
    for given_as in [in_memory, tmp_path / "adapter"] if with_head else [in_memory]:
        for result in explain_each(tiny.TEXT, given_as, ["ig", "attention"], target=1, score=False):
            assert result.probability == pytest.approx(own, abs=1e-5)
    if not with_head:
        with pytest.raises(ClassifierError, match="untrained classification head"):
            load_classifier(tmp_path / "adapter")


def test_an_adapter_whose_answers_change_with_each_load_is_refused(saved, monkeypatch):
    """The same rule where peft is not installed: transformers reports nothing missing once it has added an adapter."""
    load = checkpoint._load

    def with_random_head(*arguments):
        model, report = load(*arguments)
        model.peft_config, model.classifier = {}, torch.nn.Linear(16, 2)
        return model, report

    monkeypatch.setattr(checkpoint, "_load", with_random_head)
    with pytest.raises(ClassifierError, match="untrained classification head"):
        checkpoint.open_checkpoint(saved())


@pytest.mark.parametrize("as_pipeline", [False, True])
def test_big_bird_keeps_its_sparse_attention(saved, as_pipeline):
    folder = saved("big_bird")
    model = hf.pipeline("text-classification", folder) if as_pipeline else folder
    classifier = load_classifier(model)
    for text in (LONG, "good film", LONG):
        for result in explain_each(text, classifier, ["ig", "attention"], target=1, score=False, ig_steps=2):
            assert result.probability == pytest.approx(own_probability(folder, text), abs=1e-5)
    assert not as_pipeline or model.model.bert.attention_type == "block_sparse"


@pytest.mark.parametrize("family", ["longformer", "xlnet", "t5", "modernbert", "albert", "electra"])
def test_each_way_of_embedding_gives_its_own_answer_and_gradients(saved, family):
    text = "good film but the plot is bad and the trial is blind and good"
    for result in explain_each(text, saved(family), ["rank-search", "attention"], target=1, max_calls=60, score=False):
        assert result.probability == pytest.approx(own_probability(saved(family), text), abs=1e-5)
    result = explain(text, saved(family), "ig", ig_steps=100, score=False)
    assert sum(result.scores) == pytest.approx(result.details["log_odds_change"], abs=0.02)


def test_a_model_that_cannot_be_blended_is_explained_without_gradients(saved):
    results = explain_each(tiny.TEXT, saved("ibert"), ["rank-search"], target=1, score=False)
    assert results[0].classifier.abilities == ()
    assert results[0].probability == pytest.approx(own_probability(saved("ibert"), tiny.TEXT), abs=1e-5)


@pytest.mark.parametrize(
    ("family", "config", "rows"),
    [
        ("modernbert", {"classifier_pooling": "mean"}, slice(None)),
        ("modernbert", {"classifier_pooling": "cls"}, slice(0, 1)),
        ("gpt2", {}, slice(-1, None)),
        ("xlnet", {}, slice(-1, None)),
    ],
)
def test_attention_comes_from_the_positions_that_the_head_reads(saved, family, config, rows):
    folder, text = saved(family, **config), "the plot was bad"
    model = hf.AutoModelForSequenceClassification.from_pretrained(folder, attn_implementation="eager")
    inputs = hf.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    weights = model(**inputs, output_attentions=True).attentions[-1][0].mean(dim=0)[rows].mean(dim=0)
    expected = weights if family == "gpt2" else weights[1:-1]
    assert explain(text, folder, "attention", score=False).scores == pytest.approx(expected.tolist(), abs=1e-5)


def test_a_token_that_the_model_lacks_is_named(tmp_path):
    model, tokenizer = tiny.classifier_and_tokenizer("gpt2")
    tokenizer.add_tokens(["aspirin"]), tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    for given_as in (tmp_path, hf.pipeline("text-classification", model=model, tokenizer=tokenizer)):
        with pytest.raises(ClassifierError, match=r"^aspirin was added to the tokenizer .*resize_token_embeddings"):
            explain("good aspirin", given_as, "occlusion")
        assert explain("good film", given_as, "ig", target=1).probability == pytest.approx(
            own_probability(tmp_path, "good film"), abs=1e-5
        )
