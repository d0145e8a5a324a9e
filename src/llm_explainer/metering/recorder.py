"""Recording a call: the classifier's answers, the LLM's replies and each stage's output."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from llm_explainer.core.classifier import Classifier, Floats
from llm_explainer.core.example import Example
from llm_explainer.core.options import given_in
from llm_explainer.core.probe import Probe
from llm_explainer.metering.cassette import FORMAT, Cassette, StoredStage, as_exchanges
from llm_explainer.metering.tape import Output, Stage, Tape
from llm_explainer.metering.taped_classifier import TapedClassifier


class Recorder(Tape):
    may_show_cached_answers = False

    def __init__(self) -> None:
        super().__init__()
        self._answers: dict[str, tuple[float, ...]] = {}
        self._stages: list[StoredStage] = []

    def classifier(self, name: str | None, load: Callable[[], Classifier]) -> Classifier:
        self._live = live = load()

        def ask_and_keep(keys: list[str], _width: int, ask: Callable[[Classifier], Floats]) -> Floats:
            """The first answer to an input stands, as it will in the replay."""
            rows = zip(keys, ask(live).tolist(), strict=True)
            return np.array([self._answers.setdefault(key, tuple(row)) for key, row in rows])

        return TapedClassifier(live.encode, ask_and_keep)

    def run(self, stage: Stage[Output], probe: Probe) -> Output:
        output = stage.compute(probe)
        stored = StoredStage(
            stage=stage.name,
            versions=stage.versions,
            options=given_in(stage.options),
            inputs=stage.key(probe),
            output=output.model_dump(mode="json"),
        )
        if stored not in self._stages:
            self._stages.append(stored)
        return output

    def asking_again(self, probe: Probe) -> Probe:
        """These answers pass the tape by, on which the first ones stand. The stage's output is what is kept."""
        return replace(probe.asking_again(), classifier=self._live.asking_again())

    def cassette(self, example: Example, methods: dict[str, str], options: Mapping[str, Any]) -> Cassette:
        return Cassette(
            cassette=FORMAT,
            llm=self.llm,
            methods=methods,
            options=dict(options),
            example=example,
            exchanges=as_exchanges(self.transcript),
            stages=tuple(self._stages),
            answers=dict(sorted(self._answers.items())),
        )
