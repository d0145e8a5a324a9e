"""Replaying a cassette. The conversation is held again, against the stored output of each stage."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from llm_explainer.core.chat import ChatModel
from llm_explainer.core.classifier import Classifier, Floats
from llm_explainer.core.errors import InputError, MissingAnswer, ReplayMismatch
from llm_explainer.core.example import Example, TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.core.versions import FORMAT_1_DEFAULTS
from llm_explainer.metering.cassette import Cassette, StoredStage
from llm_explainer.metering.recorded_llm import RecordedLLM
from llm_explainer.metering.tape import Output, Stage
from llm_explainer.metering.taped_classifier import TapedClassifier


class Player(RecordedLLM):
    may_show_cached_answers = False

    def __init__(self, path: Path, cassette: Cassette) -> None:
        advice = f"If the change is meant, record again: use --record {path} in place of --replay."
        super().__init__(path, cassette.llm, cassette.exchanges, advice)
        self.cassette = cassette
        self._stages: dict[tuple[str, str], list[StoredStage]] = {}
        for stored in cassette.stages:
            self._stages.setdefault((stored.stage, stored.inputs), []).append(stored)

    def classifier(self, name: str | None, load: Callable[[], Classifier]) -> Classifier:
        if name:
            self._expect("the model", self.cassette.example.classifier.name, name)
        return TapedClassifier(self._example, self._answers)

    def chat_model(self, name: str | None, connect: Callable[[], ChatModel]) -> ChatModel:
        if name:
            self._expect("the LLM", self.cassette.llm, name)
        return self

    def run(self, stage: Stage[Output], probe: Probe) -> Output:
        """A stage that was not recorded with these options is computed, if the cassette has the answers for it."""
        for stored in self._stages.get((stage.name, stage.key(probe)), ()):
            if self.has_options(stage, stored.options):
                output = stage.output_type.checked(stored.output, f"{self.path}, {stage.name}")
                if not stage.fits(output):
                    raise InputError(f"{self.path}, {stage.name}: it does not fit the cassette's text")
                return output
        return stage.compute(probe)

    def has_options(self, stage: Stage[Output], recorded: Mapping[str, Any]) -> bool:
        """Before format 3, to leave out `max_calls` was the same as to give its default."""
        usual = FORMAT_1_DEFAULTS["max_calls"]
        if self.cassette.cassette < 3 and recorded.get("max_calls", usual) == usual:
            return any(stage.has_options({**recorded, "max_calls": calls}) for calls in (None, usual))
        return stage.has_options(recorded)

    def _example(self, source: TextInput) -> Example:
        example = self.cassette.example
        if source.unit == "token" and not example.windows:  # a function's tokens are its words
            source = source.model_copy(update={"unit": "word"})
        for name, recorded in example.source:
            self._expect(f"the option {name}" if name != "text" else "the text", recorded, getattr(source, name))
        return example

    def _answers(self, keys: list[str], width: int, _ask: object) -> Floats:
        for key in keys:
            if len(self.cassette.answers.get(key, ())) != width:
                recorded = f"{','.join(self.cassette.methods)} with {json.dumps(self.cassette.options)}"
                what = f"it lacks the classifier's answer to '{key[:80]}'; it holds {recorded}"
                raise MissingAnswer(self._mismatch(what))
        return np.array([self.cassette.answers[key] for key in keys])

    def _expect(self, what: str, recorded: object, asked: object) -> None:
        if recorded != asked:
            lines = (str(value).split("\n") for value in (recorded, asked))
            raise ReplayMismatch(self._mismatch(f"{what} differs", *lines))
