"""A CrossEncoder of sentence-transformers, which scores a pair of texts."""

import copy
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from llm_explainer.classifiers.neural import architecture, checkpoint
from llm_explainer.classifiers.neural.black_box import BlackBox
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.classifiers.neural.pipeline import name_of
from llm_explainer.classifiers.neural.twin import SAMPLE, answers_as
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.classifier import Classifier, Floats
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import Example, TextInput
from llm_explainer.inference.pretrained import loading

_PAIR = TextInput(text="Was it bad?", pair=SAMPLE)


def from_cross_encoder(encoder: Any, options: ClassifierOptions) -> Classifier:
    """It gives what `predict` gives, except that several logits go through a softmax."""
    name = name_of(encoder.model)
    with loading(name, ClassifierError):
        encoder = copy.deepcopy(encoder)
    model, outputs, activation = encoder.model, encoder.num_labels, encoder.activation_fn
    by_sigmoid = isinstance(activation, torch.nn.Sigmoid)
    is_usual = by_sigmoid or isinstance(activation, torch.nn.Identity)
    own_values = not by_sigmoid and (outputs == 1 or not is_usual or checkpoint.gives_values(model.config, None))
    values = options.output == "value" if options.output else own_values
    multi_label = outputs > 1 and (by_sigmoid or checkpoint.declared_multi_label(model.config, options.multi_label))

    def call(pairs: list[Any]) -> Floats:
        applied = activation if values and not is_usual else torch.nn.Identity()
        scores = encoder.predict(pairs, activation_fn=applied, show_progress_bar=False)
        logits = torch.tensor(np.asarray(scores, dtype=float).reshape(len(pairs), -1))
        if values:
            return logits.numpy()
        if outputs == 1:
            logits = torch.nn.functional.pad(logits, (1, 0))
        return (logits.sigmoid() if multi_label else logits.softmax(dim=1)).numpy()

    is_classifier = type(model).__name__.endswith("ForSequenceClassification") and architecture.is_stock(model)
    if is_classifier and architecture.has_plain_weights(model) and (is_usual or not values):
        device, precision = options.device or str(model.device), options.precision or "fp32"
        with suppress(ClassifierError):
            classifier = _OnTokens(name, model, encoder.tokenizer, device, precision, multi_label, values=values)
            with loading(name, ClassifierError):
                expected = call([_PAIR.segments])[0]
            if answers_as(classifier, _PAIR, expected):
                return classifier
    config = model.config if model.config.num_labels == outputs else type(model.config)(num_labels=outputs)
    return _OnStrings(call, encoder.tokenizer, name, checkpoint.label_names(config, values), multi_label, values)


class _OnTokens(HuggingFaceClassifier):
    def encode(self, source: TextInput) -> Example:
        return super().encode(_with_pair(source))


class _OnStrings(BlackBox):
    def encode(self, source: TextInput) -> Example:
        return super().encode(_with_pair(source))


def _with_pair(source: TextInput) -> TextInput:
    if source.pair is None:
        raise InputError("a CrossEncoder scores two texts; give the second as pair= or --pair")
    return source
