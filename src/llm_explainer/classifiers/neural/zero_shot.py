"""Zero-shot classification: an NLI model reads the text once with each candidate's hypothesis."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from transformers import ZeroShotClassificationPipeline

from llm_explainer.classifiers.neural import architecture
from llm_explainer.classifiers.neural.black_box import BlackBox
from llm_explainer.classifiers.neural.checkpoint import entailment_column
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.classifiers.neural.hypotheses import Hypotheses
from llm_explainer.classifiers.neural.merging import Merger
from llm_explainer.classifiers.neural.pipeline import copy_of, has_own_steps, name_of
from llm_explainer.classifiers.neural.twin import SAMPLE, answers_as
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.classifier import Classifier, Floats
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import Example, TextInput
from llm_explainer.core.records import digest
from llm_explainer.inference.pretrained import loading

TEMPLATE = "This example is {}."  # transformers' own default
_PAIRS_PER_BATCH = 16


class ZeroShotClassifier(HuggingFaceClassifier):
    """Its units are the text's alone. `options.labels` are the candidates."""

    def __init__(
        self, name: str, model: Any, tokenizer: Any, options: ClassifierOptions, template: str = TEMPLATE
    ) -> None:
        candidates, is_stock = _candidates(name, options), architecture.is_stock(model)
        hypotheses = _hypotheses(template, candidates)
        super().__init__(name, model, tokenizer, options.device, options.precision or "fp32", values=True)
        multi_label, entailment = bool(options.multi_label) or len(candidates) == 1, entailment_column(model.config)
        # The last column stands for entailment if none is named so, and the first for contradiction.
        weights = np.zeros(model.config.num_labels)
        weights[-1 if entailment is None else entailment] += 1
        weights[-1 if entailment == 0 else 0] -= multi_label
        self._runner = self._hypotheses = Hypotheses(self.network, self.tokeniser, tokenizer, hypotheses, weights)
        shortest, longest = self._hypotheses.limits
        self.tokeniser.reading = replace(self.tokeniser.reading, limit=longest, window=shortest)
        described = {
            "labels": candidates,
            "activation": "sigmoid" if multi_label else "softmax",
            "output": "probability",
            "abilities": tuple(ability for ability in self.info.abilities if ability != "attention"),
            "fingerprint": digest(self.info.fingerprint, hypotheses, weights.tolist())[:16] if is_stock else None,
        }
        self.info = self.info.model_copy(update=described)

    def for_threads(self) -> Self:
        shared = copy.copy(self)
        shared._runner = self._hypotheses.run_by(Merger(self.network))
        return shared

    def encode(self, source: TextInput) -> Example:
        _check_no_pair(source.pair is not None)
        return super().encode(source)

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        _check_no_pair(any(source.pair is not None for source in sources))
        return super().predict_many(sources)


def from_zero_shot_pipeline(pipeline: Any, options: ClassifierOptions) -> Classifier:
    """Our options count before those that the pipeline was built with. The caller's pipeline is left as it is."""
    name, own = name_of(pipeline.model), pipeline._preprocess_params | pipeline._postprocess_params
    multi_label = bool(own.get("multi_label")) if options.multi_label is None else options.multi_label
    labels, template = options.labels or own.get("candidate_labels"), own.get("hypothesis_template", TEMPLATE)
    device = options.device or str(pipeline.device)
    options = options.model_copy(update={"labels": labels, "multi_label": multi_label, "device": device})
    candidates = _candidates(name, options)
    _hypotheses(template, candidates)
    with loading(name, ClassifierError):
        pipeline = copy_of(pipeline)

    def call(texts: list[Any]) -> list[list[float]]:
        _check_no_pair(not all(isinstance(text, str) for text in texts))
        settings = {"hypothesis_template": template, "multi_label": multi_label}
        batch = _PAIRS_PER_BATCH if len(texts) > 1 and pipeline.model.config.pad_token_id is not None else 1
        answers = pipeline(list(texts), candidate_labels=list(candidates), batch_size=batch, **settings)
        scores = [dict(zip(answer["labels"], answer["scores"], strict=True)) for answer in answers]
        return [[score[label] for label in candidates] for score in scores]

    is_plain = architecture.has_plain_weights(pipeline.model) and hasattr(pipeline.tokenizer, "backend_tokenizer")
    if is_plain and not has_own_steps(pipeline, ZeroShotClassificationPipeline):
        with suppress(ClassifierError):
            classifier = ZeroShotClassifier(name, pipeline.model, pipeline.tokenizer, options, template)
            with loading(name, ClassifierError):
                pipeline.device = pipeline.model.device
                expected = np.array(call([SAMPLE]))[0]
            if answers_as(classifier, TextInput(text=SAMPLE), expected):
                return classifier
        pipeline.device = pipeline.model.device
    if len(candidates) == 1:  # a function's lone probability is that of the second of two labels
        return BlackBox(call, pipeline.tokenizer, name, (f"not {candidates[0]}", *candidates), None, values=False)
    return BlackBox(call, pipeline.tokenizer, name, candidates, multi_label, values=False)


def _candidates(name: str, options: ClassifierOptions) -> tuple[str, ...]:
    if not options.labels:
        raise InputError(
            f"the zero-shot classifier {name} needs candidates; give them as labels=[...] or --labels A,B, "
            "or build the pipeline with candidate_labels"
        )
    if len(set(options.labels)) < len(options.labels):
        raise InputError(f"each candidate may be given only once, but they are {', '.join(options.labels)}")
    if options.output == "value":
        raise InputError(f"the zero-shot classifier {name} gives probabilities; leave output out")
    return tuple(map(str, options.labels))


def _hypotheses(template: str, candidates: Sequence[str]) -> list[str]:
    with suppress(IndexError, KeyError, ValueError):
        if template not in (hypotheses := [template.format(candidate) for candidate in candidates]):
            return hypotheses
    raise InputError(f"the hypothesis_template {template!r} needs one {{}} where the candidate goes")


def _check_no_pair(has_pair: bool) -> None:
    if has_pair:
        raise InputError(
            "a zero-shot classifier pairs the text with each candidate itself; "
            "leave out the pair, or leave out the labels to explain the NLI model on your own pair"
        )
