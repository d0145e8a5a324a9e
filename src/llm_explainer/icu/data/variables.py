"""What can be measured on a stay: names, units, plausible ranges and MIMIC-III's item ids."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field

from llm_explainer.core.records import Record, read_toml


class OtherUnit(Record):
    """A value in this range can only be in the other unit, and becomes (value + offset) * factor."""

    range: tuple[float, float]
    offset: float = 0
    factor: float


class Variable(Record):
    kind: Literal["vital", "measured", "static", "comorbidity"]
    range: tuple[float, float]
    unit: str = ""
    aliases: tuple[str, ...] = ()
    other_unit: OtherUnit | None = None
    adds_up: bool = False
    words: dict[str, float] = Field(default_factory=dict)
    categories: tuple[str, ...] = ()  # the names of the values 1, 2, ...
    chart_items: tuple[int, ...] = ()
    lab_items: tuple[int, ...] = ()
    output_items: tuple[int, ...] = ()
    icd9: tuple[str, ...] = ()


Variables = dict[str, Variable]


def load_variables(own: str | os.PathLike[str] | None = None) -> Variables:
    """Ours, with the user's added or put in their place."""
    files = [Path(__file__).with_name("variables.toml"), *([Path(own)] if own else [])]
    return {
        name: Variable.checked(entry, f"{file}, [{name}]") for file in files for name, entry in read_toml(file).items()
    }
