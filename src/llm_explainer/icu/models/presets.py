"""The configurations of the attention model."""

from typing import Literal

from pydantic import Field

from llm_explainer.core.errors import InputError
from llm_explainer.core.records import Record


class Preset(Record):
    statistics: tuple[str, ...]
    comorbidities: bool
    scaling: Literal["min-max", "rank"]
    undersample: bool
    pretrain: bool = True
    tune_encoder: bool
    every_query: bool  # whether each token asks, or only the one that the head reads
    members: int = Field(ge=1, le=20)
    width: int = Field(ge=4, le=512)
    heads: int = Field(ge=1, le=64)
    dropout: float = 0.0  # the share of features hidden in training
    learning_rate: float
    weight_decay: float = 0.01
    epochs: int
    batch: int


_DEFAULT = Preset(
    statistics=("minimum", "maximum", "median", "last", "count", "total"),
    comorbidities=False,
    scaling="rank",
    undersample=False,
    tune_encoder=False,
    every_query=False,
    members=5,
    width=16,
    heads=2,
    dropout=0.3,
    learning_rate=0.006,
    epochs=6,
    batch=128,
)
# The paper gives no sizes and no optimiser, so those are ours.
_PAPER = Preset(
    statistics=("minimum", "maximum", "median", "mean"),
    comorbidities=True,
    scaling="min-max",
    undersample=True,
    tune_encoder=True,
    every_query=True,
    members=1,
    width=16,
    heads=1,
    learning_rate=0.003,
    epochs=12,
    batch=16,
)
PRESETS = {"attention": _DEFAULT, "paper": _PAPER}
PRESETS |= {f"{name}-no-pretraining": preset.model_copy(update={"pretrain": False}) for name, preset in PRESETS.items()}


def find_preset(name: str) -> Preset:
    name = "attention" if name == "default" else name
    if name not in PRESETS:
        raise InputError(f"unknown preset {name!r}; give one of {', '.join(PRESETS)}")
    return PRESETS[name]
