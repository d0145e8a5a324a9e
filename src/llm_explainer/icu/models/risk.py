"""A trained attention model with its preparation: predicting, saving and loading."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
import torch
from scipy.special import expit
from torch import Tensor

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import InputError, first_line
from llm_explainer.core.progress import Progress, silent
from llm_explainer.core.records import Record, replacing
from llm_explainer.icu.data.cohort import HOURS, Attribute, Cohort, Outcome
from llm_explainer.icu.data.variables import Variables
from llm_explainer.icu.models.networks import AttentionNetwork
from llm_explainer.icu.models.preparation import Preparation
from llm_explainer.icu.models.presets import Preset, find_preset
from llm_explainer.icu.models.training import INNER_FOLDS, Lesson, fit_attention, in_parts, seeded
from llm_explainer.inference.pretrained import choose_device

FORMAT = 1
_KEY = "llm-explainer-icu"


class About(Record):
    format: Literal[1] = 1
    outcome: Outcome
    stays: int
    prevalence: float
    synthetic: bool
    preset: Preset
    calibration: tuple[float, float]  # the slope and intercept on the members' mean log-odds
    attributes: tuple[Attribute, ...]
    variables: Variables


@dataclass(frozen=True)
class RiskModel:
    about: About
    preparation: Preparation
    network: AttentionNetwork

    @property
    def variables(self) -> Variables:
        return self.about.variables

    def predict(self, cohort: Cohort) -> Floats:
        """Each stay's risk of the outcome, calibrated to the prevalence in the training stays."""
        return np.asarray(expit(self.log_odds(self.preparation(cohort))))

    def never_measured(self, cohort: Cohort) -> list[str]:
        """The model's variables of which the cohort has no value, and which are therefore all imputed."""
        attributes = self.about.attributes
        found = zip(attributes, (~np.isnan(cohort.columns(attributes))).sum(axis=0), strict=True)
        present = {attribute.variable for attribute, seen in found if seen and attribute.part != "count"}
        return sorted({attribute.variable for attribute in attributes if attribute.part != "count"} - present)

    def differentiable(self, rows: Tensor) -> Tensor:
        slope, intercept = self.about.calibration
        log_odds: Tensor = slope * self.network(rows).mean(dim=0) + intercept
        return log_odds

    def log_odds(self, rows: Floats) -> Floats:
        return in_parts(self.differentiable, self.tensor(rows)).double().cpu().numpy()

    def attention(self, rows: Floats) -> Floats:
        weights = in_parts(lambda part: self.network.fuse(self.network.encode(part))[1], self.tensor(rows))
        return weights.double().cpu().numpy()

    def tensor(self, array: Floats) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.network.first_weight.device)

    def save(self, path: str | os.PathLike[str]) -> None:
        check_replaceable(Path(path))
        arrays = {f"network.{name}": value.cpu().numpy() for name, value in self.network.state_dict().items()}
        arrays |= {name: np.ascontiguousarray(value) for name, value in self.preparation.arrays.items()}
        with replacing(Path(path), private=False) as unfinished:
            unfinished.write_bytes(safetensors.numpy.save(arrays, {_KEY: self.about.model_dump_json()}))

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | None = None) -> "RiskModel":
        about, place = About.checked(_described(Path(path)), os.fspath(path)), choose_device(device)
        arrays = safetensors.numpy.load_file(path)
        weights = {name[8:]: torch.tensor(arrays.pop(name)) for name in list(arrays) if name.startswith("network.")}
        preparation = Preparation(about.attributes, arrays)
        with seeded(0):
            network = AttentionNetwork(
                preparation.channels, len(about.attributes) - preparation.channels * HOURS, about.preset
            )
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise InputError(f"{path} is damaged: {first_line(error)}") from None
        return cls(about, preparation, network.to(place).eval().requires_grad_(False))


def _described(path: Path) -> Any:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()[_KEY])
        if about["format"] > FORMAT:
            raise InputError(f"{path} has model format {about['format']}; upgrade llm-explainer to read it")
    except (OSError, safetensors.SafetensorError, LookupError, TypeError, json.JSONDecodeError):
        raise InputError(f"{path} is no model from icu train") from None
    return about


def check_replaceable(path: Path) -> None:
    """Before the training, so that a slip of --out loses neither that nor another file."""
    if path.exists():
        try:
            _described(path)
        except InputError:
            raise InputError(f"{path} exists and is no model; save to another file") from None


def lesson_of(
    cohort: Cohort, outcome: Outcome, preparation: Preparation, seed: int, device: str | None, progress: Progress
) -> Lesson:
    folds = cohort.folds(outcome, INNER_FOLDS, seed)
    return Lesson(
        preparation(cohort),
        cohort.outcomes[outcome],
        folds,
        preparation.channels,
        seed,
        choose_device(device),
        progress,
    )


def train(
    cohort: Cohort,
    outcome: Outcome = "hospital",
    preset: str | Preset = "attention",
    *,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
    preparation: Preparation | None = None,
) -> RiskModel:
    """Train the attention model on the stays whose outcome is known."""
    cohort, preset = cohort.labelled(outcome), find_preset(preset) if isinstance(preset, str) else preset
    cohort.folds(outcome, INNER_FOLDS, seed)  # too small a cohort is refused before the work
    progress("scaling and imputing")
    preparation = preparation or Preparation.fitted(cohort, preset, seed)
    network, line = fit_attention(lesson_of(cohort, outcome, preparation, seed, device, progress), preset)
    about = About(
        outcome=outcome,
        stays=len(cohort),
        prevalence=cohort.outcomes[outcome].mean(),
        synthetic=cohort.synthetic,
        preset=preset,
        calibration=tuple(line),
        attributes=preparation.attributes,
        variables=cohort.variables,
    )
    return RiskModel(about, preparation, network)
