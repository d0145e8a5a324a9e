"""The options of `explain`, and their division among the layers that use them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar

from pydantic import Field, StrictInt

from llm_explainer.classifiers.loading import DEFAULT_MODEL, Model, load_classifier
from llm_explainer.core.classifier import Baseline, Classifier
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import Precision, UnitKind
from llm_explainer.core.probe import Progress, silent
from llm_explainer.core.records import MAX_FILE_BYTES, Record
from llm_explainer.llm.connect import LLMSettings
from llm_explainer.methods.settings import MethodSettings

PathLike = str | os.PathLike[str]
Part = TypeVar("Part", bound=Record)


class SharedOptions(TypedDict, total=False):
    unit: UnitKind | None
    target: str | int | None
    threshold: float | None
    labels: Sequence[str] | None
    windows: bool
    device: str | None
    precision: Precision | None
    criteria: str | None
    score: bool
    exact: bool
    normalise: bool
    beam: int | None
    seed: int
    max_calls: int
    ig_steps: int | Literal["auto"]
    ig_baseline: Baseline
    llm: str | None
    base_url: str | None
    api_key_env: str | None
    price: str | float | Sequence[float] | None
    context: int | None
    profiles: PathLike | None
    max_cost: float
    flex: bool
    timeout: float
    repeat: int
    cache_dir: PathLike | None
    progress: Progress | None


class Options(SharedOptions, total=False):
    """docs/explaining.md describes each. None means the default."""

    pair: str | None
    cache: bool
    record: PathLike | None
    replay: PathLike | None


class CallSettings(Record):
    pair: str | None = None
    unit: UnitKind | None = None
    target: str | StrictInt | None = None
    threshold: float | None = Field(None, gt=0, lt=1)
    labels: tuple[str, ...] | None = None
    windows: bool = False
    precision: Precision | None = None
    criteria: str | None = Field(None, max_length=MAX_FILE_BYTES)
    score: bool = True
    exact: bool = False
    normalise: bool = False
    beam: int | None = Field(None, ge=1, le=1000)
    record: Path | None = None
    replay: Path | None = None
    progress: Progress | None = None


@dataclass(frozen=True)
class Settings:
    call: CallSettings
    method: MethodSettings
    llm: LLMSettings

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Settings":
        if "record" in given and "replay" in given:
            raise InputError("record and replay exclude each other")
        return cls(part(CallSettings, given), part(MethodSettings, given), part(LLMSettings, given))

    def loader(self, model: Model | None) -> Callable[[], Classifier]:
        """To be called here, or on a worker."""
        (self.call.progress or silent)("loading the classifier (a first use downloads it)")
        model, call = DEFAULT_MODEL if model is None else model, self.call
        return partial(load_classifier, model, device=self.llm.device, precision=call.precision, labels=call.labels)

    def replayable(self) -> dict[str, Any]:
        """The options that shape the result and that the example does not already hold."""
        call = self.call.model_dump(include=set(REPLAYABLE), exclude_defaults=True)
        return call | self.method.model_dump()


REPLAYABLE = ("target", "threshold", "criteria", "score", "exact", "normalise", "beam", *MethodSettings.model_fields)


def given_options(options: Mapping[str, Any], known: type) -> dict[str, Any]:
    if unknown := options.keys() - known.__annotations__.keys():
        raise InputError(f"unknown option {min(unknown)!r}")
    return {name: value for name, value in options.items() if value is not None}


def part(kind: type[Part], given: Mapping[str, Any]) -> Part:
    return kind.checked({name: given[name] for name in kind.model_fields if name in given}, "bad option")
