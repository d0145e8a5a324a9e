"""Recording a classifier and an LLM, and playing them back. Answers are keyed by input, never by order."""

import difflib
import json
from itertools import islice
from pathlib import Path

import numpy as np

from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.errors import ReplayMismatch
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.core.records import digest
from llm_explainer.engine.cassette import Cassette
from llm_explainer.llm.chat import ChatModel, Form, Reply, Request, shared_length

_DIFF_LINES = 12


def _mask_keys(masks: Masks, removal: Removal) -> list[str]:
    """Such as "mask 0-3,7"."""
    keys = []
    for mask in masks:
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
        runs = ",".join(str(start) if end == start + 1 else f"{start}-{end - 1}" for start, end in edges)
        keys.append(f"{removal} {runs}" if runs else "original")
    return keys


def _blend_keys(keep: Floats, baseline: Baseline, target: int | None) -> list[str]:
    """The answer under each is the logits, and after them any gradient."""
    weights = [f"{row[0]}" if np.ptp(row) == 0 else digest(row.tolist())[:16] for row in keep.round(6)]
    return [f"blend {baseline} {weight}" + ("" if target is None else f" gradient {target}") for weight in weights]


def _text_key(source: TextInput) -> str:
    return f"text {digest(source.text, source.pair)[:16]}"


class Recorder(Classifier):
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self.answers: dict[str, tuple[float, ...]] = {}

    def encode(self, source: TextInput) -> Example:
        return self._classifier.encode(source)

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return self._keep(_mask_keys(masks, removal), self._classifier.logits(example, masks, removal))

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        answer = np.hstack(self._classifier.blend(example, keep, baseline, target))
        return _split(example, self._keep(_blend_keys(keep, baseline, target), answer))

    def predict(self, source: TextInput) -> Floats:
        return self._keep([_text_key(source)], self._classifier.predict(source)[None]).ravel()

    def attention(self, example: Example) -> Floats:
        return self._keep(["attention"], self._classifier.attention(example)[None]).ravel()

    def _keep(self, keys: list[str], rows: Floats) -> Floats:
        """The first answer to an input stands, as it will in the replay."""
        return np.array(
            [self.answers.setdefault(key, tuple(row)) for key, row in zip(keys, rows.tolist(), strict=True)]
        )


class Listener:
    def __init__(self, model: ChatModel) -> None:
        self._model = model
        self.heard: list[tuple[Request, Reply]] = []

    def complete(self, request: Request, form: Form) -> Reply:
        reply = self._model.complete(request, form)
        self.heard.append((request, reply))
        return reply


class Player(Classifier):
    """Stands in for both the classifier and the LLM."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.cassette = Cassette.load(path)
        self._unplayed = self.cassette.conversation()
        self._played: list[tuple[Request, Reply]] = []

    def mismatch(self, what: str, recorded: list[str], asked: list[str]) -> ReplayMismatch:
        diff = difflib.unified_diff(recorded, asked, "recorded", "now", n=1, lineterm="")
        lines = [line if len(line) < 400 else line[:400] + "..." for line in islice(diff, _DIFF_LINES)]
        advice = f"If the change is meant, record again: use --record {self._path} in place of --replay."
        return ReplayMismatch("\n".join([f"{self._path} does not match: {what}", *lines, advice]))

    def expect(self, what: str, recorded: object, asked: object) -> None:
        if recorded != asked:
            raise self.mismatch(f"{what} differs", str(recorded).split("\n"), str(asked).split("\n"))

    def encode(self, source: TextInput) -> Example:
        example = self.cassette.example
        if source.unit == "token" and not example.windows:  # a function's tokens are its words
            source = source.model_copy(update={"unit": "word"})
        for name, recorded in example.source:
            self.expect(f"the option {name}" if name != "text" else "the text", recorded, getattr(source, name))
        return example

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return self._answers(_mask_keys(masks, removal), len(example.classifier.labels))

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        width = len(example.classifier.labels) + (0 if target is None else len(example.units))
        return _split(example, self._answers(_blend_keys(keep, baseline, target), width))

    def predict(self, source: TextInput) -> Floats:
        return self._answers([_text_key(source)], len(self.cassette.example.classifier.labels)).ravel()

    def attention(self, example: Example) -> Floats:
        return self._answers(["attention"], len(example.units)).ravel()

    def _answers(self, keys: list[str], width: int) -> Floats:
        for key in keys:
            if len(self.cassette.answers.get(key, ())) != width:
                recorded = f"{','.join(self.cassette.methods)} with {json.dumps(self.cassette.options)}"
                raise self.mismatch(f"it lacks the classifier's answer to '{key[:80]}'; it holds {recorded}", [], [])
        return np.array([self.cassette.answers[key] for key in keys])

    def complete(self, request: Request, form: Form) -> Reply:
        # A request that was made twice has two replies, of which only the first was paid for.
        for number, (recorded, reply) in enumerate(self._unplayed):
            if recorded == request:
                self._played.append(self._unplayed.pop(number))
                return reply
        others = (recorded for recorded, _ in self._unplayed or self._played)
        closest = max(others, key=lambda other: shared_length(other.messages, request.messages), default=None)
        what = f"request {len(self._played) + 1} to the LLM differs"
        raise self.mismatch(what, _lines(closest) if closest else [], _lines(request))


def _split(example: Example, answers: Floats) -> tuple[Floats, Floats]:
    labels = len(example.classifier.labels)
    return answers[:, :labels], answers[:, labels:]


def _lines(request: Request) -> list[str]:
    lines = []
    for message in request.messages:
        lines += [f"[{message.role}]", *message.content.split("\n"), *(c.arguments for c in message.tool_calls)]
    return lines + request.demands.model_dump_json(indent=1).split("\n")
