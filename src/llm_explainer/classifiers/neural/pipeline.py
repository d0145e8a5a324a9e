"""A transformers pipeline: masked on token ids where that gives its own answer, and else called as a black box."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import torch
from transformers import TextClassificationPipeline

from llm_explainer.classifiers import unsupported
from llm_explainer.classifiers.neural import architecture, checkpoint
from llm_explainer.classifiers.neural.black_box import PipelineCall, function_to_apply
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.classifiers.neural.passes import agree
from llm_explainer.classifiers.neural.spacing import row_of
from llm_explainer.classifiers.neural.tokenisation import Reading
from llm_explainer.classifiers.neural.twin import SAMPLE, close
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.classifier import ALMOST_ZERO, Baseline, Classifier, Floats, Masks, probability
from llm_explainer.core.errors import ClassifierError, InputError, first_line
from llm_explainer.core.example import Example, Precision, Removal, TextInput
from llm_explainer.inference.pretrained import loading
from llm_explainer.metering.meter import count_calls

_STEPS = ("__call__", "_sanitize_parameters", "run_single", "preprocess", "forward", "_forward", "postprocess")
_CALLS_TO_COMPARE = 2  # our answer, and the pipeline's
_SAMPLE = TextInput(text=SAMPLE)


def from_pipeline(pipeline: Any, options: ClassifierOptions) -> Classifier:
    """The caller's pipeline is left as it is."""
    name = name_of(pipeline.model)
    unsupported.check_kind(name, type(pipeline).__name__)
    if not isinstance(pipeline, TextClassificationPipeline):
        raise InputError(
            f"cannot explain a {type(pipeline).__name__}, only a text-classification or zero-shot pipeline; "
            "pass a function that calls it and returns the probabilities of your labels for each text"
        )
    with loading(name, ClassifierError):
        pipeline = copy_of(pipeline)
    is_custom = has_own_steps(pipeline, TextClassificationPipeline)
    values = _settle_output(name, pipeline, options, is_custom)
    # Whether the scores of an own `postprocess` sum to 1 is found as for any function.
    multi_label = options.multi_label
    if not is_custom and not values:
        multi_label = _is_multi_label(name, pipeline, multi_label)
    with loading(name, ClassifierError):
        call = PipelineCall(pipeline, values)
    if is_custom:
        call.learn_own_steps()
    elif architecture.has_plain_weights(pipeline.model) and hasattr(pipeline.tokenizer, "backend_tokenizer"):
        with suppress(ClassifierError, NotImplementedError):  # such as a model that needs a marker in every text
            classifier = PipelineClassifier(name, call, options.device, options.precision or "fp32", bool(multi_label))
            if classifier.agrees_on_sample():
                return classifier
    return call.as_black_box(name, multi_label)


class PipelineClassifier(HuggingFaceClassifier):
    """Asks the pipeline about each text. One on which it answers otherwise is explained as a black box."""

    def __init__(
        self, name: str, call: PipelineCall, device: str | None, precision: Precision, multi_label: bool
    ) -> None:
        pipeline, is_stock = call.pipeline, architecture.is_stock(call.pipeline.model)
        device, reading = device or str(pipeline.device), _take_reading(name, pipeline)
        try:
            super().__init__(
                name, pipeline.model, pipeline.tokenizer, device, precision, multi_label, reading, values=call.values
            )
        finally:
            pipeline.device = pipeline.model.device
        if not is_stock:  # a hash of the weights says nothing of the code, so a run knows it by its answers
            self.info = self.info.model_copy(update={"fingerprint": None})
        call.turn, self._hard_limit = self.network.lock, architecture.hard_limit(pipeline.model)
        self._call, self._black_box = call, call.as_black_box(name, self.info.activation == "sigmoid")
        self._has_budget = False

    def for_budget(self, calls: int) -> Self:
        thrifty = copy.copy(self)
        thrifty._black_box, thrifty._has_budget = self._black_box.for_budget(calls), True
        return thrifty

    def encode(self, source: TextInput) -> Example:
        example, setup = super().encode(source), _CALLS_TO_COMPARE * self._has_budget
        if self._counted_agrees(example):
            return example.model_copy(update={"setup_calls": setup})
        # It is the same classifier to a run, but without a mask token or gradients for this text.
        info = self.info.model_copy(update={"mask_token": None, "abilities": ()})
        example = self._black_box.encode(source)
        return example.model_copy(update={"classifier": info, "setup_calls": example.setup_calls + setup})

    def predict(self, source: TextInput) -> Floats:
        example = self._tokenised(source)
        if self._has_budget:  # its own answer takes one call, and a comparison three
            return self._own_logits(example)
        return self._fast_logits(source) if self._counted_agrees(example) else self._black_box.predict(source)

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        return np.array([self._own_logits(self._tokenised(source)) for source in sources])

    def _own_logits(self, example: Example) -> Floats:
        if len(example.windows) > 1:  # no call of the pipeline reads several
            return self._fast_logits(example.source)
        own = np.array(self._own_answer(example))
        if self._call.values:
            return own
        rest = 1 - own if self.info.activation == "sigmoid" else np.ones_like(own)
        return np.asarray(np.log(np.where(own > 0, own, ALMOST_ZERO) / rest.clip(ALMOST_ZERO)))

    def _fast_logits(self, source: TextInput) -> Floats:
        return super().predict_many([source]).ravel()

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return (super().logits if example.windows else self._black_box.logits)(example, masks, removal)

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        return (super().blend if example.windows else self._black_box.blend)(example, keep, baseline, target)

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        return (super().relevance if example.windows else self._black_box.relevance)(example, masks, target)

    def attention(self, example: Example) -> Floats:
        return (super().attention if example.windows else self._black_box.attention)(example)

    def agrees_on_sample(self) -> bool:
        example = self._tokenised(_SAMPLE)
        row = row_of(example.windows[0])
        if self.network.logits([row, row[:, ::-1].copy()]).shape != (2, len(self.info.labels)):
            return False  # a user's own `forward` may have met only one text at a time
        with suppress(ClassifierError):  # a pipeline that takes only pairs has not disagreed yet
            return self._agrees(example)
        return True

    def _counted_agrees(self, example: Example) -> bool:
        count_calls(_CALLS_TO_COMPARE if len(example.windows) == 1 else 0)
        return self._agrees(example)

    def _agrees(self, example: Example) -> bool:
        if len(example.windows) > 1:  # no call of the pipeline reads several
            return True
        # A lower precision was asked for, and its noise is no disagreement.
        run = None if self.info.precision == "fp32" else self.network.plain
        (logits,) = self.network.logits([row_of(example.windows[0])], run)
        ours = np.array([probability(self.info, logits, label) for label in range(len(self.info.labels))])
        own = self._own_answer(example)
        return (agree if self._call.values else close)(ours, np.array(own))

    def _own_answer(self, example: Example) -> list[float]:
        source, reading = example.source, self.tokeniser.reading
        # Uncut, the pipeline would fail on a text that is too long for its model. We explain the part that fits.
        cut = {"truncation": reading.truncation, "max_length": reading.limit}
        settings = cut if example.token_count == self._hard_limit else {}
        try:
            return self._call([source.text if source.pair is None else source.segments], **settings)[0]
        except Exception as error:
            raise ClassifierError(f"{self.info.name} raised {type(error).__name__}: {first_line(error)}") from error


def name_of(model: Any) -> str:
    return getattr(model, "name_or_path", None) or type(model).__name__


def has_own_steps(pipeline: Any, stock: type) -> bool:
    return any(step in vars(pipeline) or getattr(type(pipeline), step) is not getattr(stock, step) for step in _STEPS)


def copy_of(pipeline: Any) -> Any:
    copied = copy.copy(pipeline)
    copied.tokenizer = copy.deepcopy(pipeline.tokenizer)
    if isinstance(pipeline.model, torch.nn.Module):
        copied.model = copy.deepcopy(pipeline.model).eval()
        architecture.keep_sparse_attention(copied.model)
    return copied


def _settle_output(name: str, pipeline: Any, options: ClassifierOptions, is_custom: bool) -> bool:
    """Whether it gives values. Where the user asks for the other kind of output, the pipeline is set to give that."""
    config, function = pipeline.model.config, function_to_apply(pipeline)
    own_values = function == "none" if function else checkpoint.gives_values(config, None)
    values = options.output == "value" if options.output else own_values
    if values != own_values and not is_custom:
        by_sigmoid = config.num_labels == 1 or checkpoint.declared_multi_label(config, options.multi_label)
        function = "none" if values else "sigmoid" if by_sigmoid else "softmax"
        chosen = pipeline._sanitize_parameters(function_to_apply=function)[2]
        pipeline._postprocess_params = pipeline._postprocess_params | chosen
    if function == "softmax" and config.num_labels == 1:
        raise InputError(
            f'the pipeline of {name} gives no probability with function_to_apply="softmax"; '
            "leave that out, or choose the function that makes one of its logits"
        )
    return values


def _is_multi_label(name: str, pipeline: Any, declared: bool | None) -> bool:
    config, function = pipeline.model.config, function_to_apply(pipeline)
    by_sigmoid = function == "sigmoid" if function else checkpoint.declared_multi_label(config, None)
    multi_label = by_sigmoid and config.num_labels > 1
    if declared not in (None, multi_label):
        raise InputError(f"a pipeline's function_to_apply says whether {name} is multi-label; leave multi_label out")
    return bool(multi_label)


def _take_reading(name: str, pipeline: Any) -> Reading:
    """The tokenizer is called once with the pipeline's settings, and then tells what it made of them."""
    tokenizer, settings = pipeline.tokenizer, pipeline._preprocess_params
    with loading(name, ClassifierError):
        tokenizer("a", **settings)
    backend, hard_limit = tokenizer.backend_tokenizer, architecture.hard_limit(pipeline.model)
    cut = backend.truncation or {"max_length": architecture.NO_LIMIT, "strategy": "longest_first"}
    tokenizer.split_special_tokens = backend.encode_special_tokens
    limit = min(cut["max_length"], hard_limit)
    window = limit if limit < architecture.NO_LIMIT else architecture.token_limit(pipeline.model, tokenizer)
    return Reading(limit, window, cut["strategy"], settings.get("add_special_tokens", True))
