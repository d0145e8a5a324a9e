"""A model and its tokenizer that the user has loaded. Everything runs on copies of them."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from llm_explainer.classifiers import unsupported
from llm_explainer.classifiers.neural import architecture, checkpoint
from llm_explainer.classifiers.neural.black_box import BlackBox
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.classifiers.neural.own_module import OwnModule
from llm_explainer.classifiers.neural.passes import agree
from llm_explainer.classifiers.neural.pipeline import name_of
from llm_explainer.classifiers.neural.spacing import row_of
from llm_explainer.classifiers.neural.twin import SAMPLE
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.classifier import Classifier, Floats
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import NO_UNIT, Ability, TextInput
from llm_explainer.inference.pretrained import loading

_STEP = 0.01  # of a token's weight, for a difference that stands well above fp32's noise


def check_is_classifier(model: Any) -> None:
    """Only a library's own classes say by their names what they do."""
    inner = model.get_base_model() if hasattr(model, "get_base_model") else model
    library, kind = type(inner).__module__.partition(".")[0], type(inner).__name__
    if library == "transformers":
        unsupported.check_kind(name_of(model), kind)
    if library == "sentence_transformers" or (library == "transformers" and kind.endswith("Model")):
        raise unsupported.refusal(name_of(model), unsupported.NO_HEAD)


def from_pair(model: Any, tokenizer: Any, options: ClassifierOptions, name: str | None = None) -> Classifier:
    if not isinstance(model, torch.nn.Module) or not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise InputError(
            "a pair must be a torch module and then a tokenizer of transformers, "
            f"not ({type(model).__name__}, {type(tokenizer).__name__})"
        )
    check_is_classifier(model)
    name = name or name_of(model)
    is_plain = architecture.has_plain_weights(model) and hasattr(tokenizer, "backend_tokenizer")
    is_stock = isinstance(model, PreTrainedModel) and architecture.is_stock(model)
    with loading(name, ClassifierError), torch.random.fork_rng(devices=[]):
        model, tokenizer = copy.deepcopy(model), copy.deepcopy(tokenizer)
        architecture.keep_sparse_attention(model)
        if not (is_stock and is_plain):
            model = OwnModule(name, model, tokenizer, len(options.labels) if options.labels else None)
    options = options.model_copy(update={"device": options.device or str(model.device)})
    values = checkpoint.gives_values(model.config, options.output)
    multi_label = checkpoint.declared_multi_label(model.config, options.multi_label)
    if not isinstance(model, OwnModule):
        precision = options.precision or "fp32"
        return HuggingFaceClassifier(name, model, tokenizer, options.device, precision, multi_label, values=values)
    model.keeps_activation = values
    labels = _column_names(name, checkpoint.label_names(model.config, values), options.labels)
    if is_plain:
        return OwnClassifier(name, model, tokenizer, options, labels, multi_label, values)
    multi_label = multi_label and model.config.num_labels > 1
    return BlackBox(_ModuleCall(model, tokenizer, multi_label, values), tokenizer, name, labels, multi_label, values)


class OwnClassifier(HuggingFaceClassifier):
    """Code that we do not know, so each ability is tried before it is claimed."""

    def __init__(
        self,
        name: str,
        model: OwnModule,
        tokenizer: Any,
        options: ClassifierOptions,
        labels: tuple[str, ...],
        multi_label: bool,
        values: bool,
    ) -> None:
        super().__init__(
            name, model, tokenizer, options.device, options.precision or "fp32", multi_label, values=values
        )
        window = self.tokeniser.encode(TextInput(text=SAMPLE), self.info).windows[0]
        self._row, self._in_text = row_of(window), np.array(window.owners) != NO_UNIT
        self._other_id = int(self._row[0, self._in_text][1])
        self._swapped = self._row.copy()
        self._swapped[0, self._in_text] = self._other_id
        self._check_rows_are_independent()
        # A hash of the weights says nothing of the code, so a run knows it by its answers.
        self.info = self.info.model_copy(update={"labels": labels, "fingerprint": None, "abilities": self._abilities()})

    def _check_rows_are_independent(self) -> None:
        rows, plain = [self._row, self._swapped], self.network.plain
        if not agree(self.network.logits(rows, plain), np.vstack([self.network.logits([r], plain) for r in rows])):
            raise ClassifierError(
                f"{self.info.name} answers a text otherwise in a batch than alone, even in evaluation mode; "
                "pass a function that calls it"
            )

    def _abilities(self) -> tuple[Ability, ...]:
        if not self.info.abilities or not self._gradients_are_whole():
            return ()
        with suppress(ClassifierError, TypeError, AttributeError, KeyError):
            self.network.attention(self._row)
            return self.info.abilities
        return tuple(ability for ability in self.info.abilities if ability != "attention")

    def _gradients_are_whole(self) -> bool:
        """They are not if the text also reaches the answer through another table, or through a detached tensor."""
        keep = np.where(self._in_text, np.array([[0], [0.9 - _STEP], [0.9], [0.9 + _STEP]]), 1)
        logits, gradient = self.network.plain_blend(self._row, keep, self._other_id)
        if not agree(logits[:1], self.network.logits([self._swapped], self.network.plain)):
            return False
        weighted, slopes = logits @ np.arange(1, logits.shape[1] + 1), gradient[1:, self._in_text].sum(axis=1)
        measured = (weighted[3] - weighted[1]) / (2 * _STEP)
        slack = 0.05 * abs(measured) + 1e-4 * max(1, np.abs(weighted).max())
        return bool(slopes.min() - slack <= measured <= slopes.max() + slack)


class _ModuleCall:
    """From texts to answers, for weights or a tokenizer that cannot be run in our way."""

    def __init__(self, model: OwnModule, tokenizer: Any, multi_label: bool, values: bool) -> None:
        self._model, self._tokenizer, self._multi_label, self._values = model, tokenizer, multi_label, values
        self._limit = architecture.token_limit(model, tokenizer)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str | tuple[str, ...]]) -> Floats:
        logits = torch.cat([self._logits(text) for text in texts]).cpu().double()
        if self._values:
            return logits.numpy()
        return (logits.sigmoid() if self._multi_label or logits.shape[1] == 1 else logits.softmax(dim=1)).numpy()

    def _logits(self, text: str | tuple[str, ...]) -> torch.Tensor:
        inputs = self._tokenizer(*[text] if isinstance(text, str) else text, return_tensors="pt")
        if (length := inputs["input_ids"].shape[1]) > self._limit:
            raise ValueError(f"the text has {length} tokens and it reads {self._limit}; shorten the text")
        logits: torch.Tensor = self._model(**inputs.to(self._model.device))["logits"]
        return logits


def _column_names(name: str, own: tuple[str, ...], given: tuple[str, ...] | None) -> tuple[str, ...]:
    if given is not None and len(given) != len(own):
        raise InputError(f"{len(given)} labels were given, but {name} has {len(own)}")
    return given or own
