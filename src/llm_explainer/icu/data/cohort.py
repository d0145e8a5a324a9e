"""Stays, each with hourly vital signs and aggregated features of its first 24 hours."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import InputError
from llm_explainer.icu.data.variables import Variables

HOURS = 24
Outcome = Literal["hospital", "days-2-7"]
Rows = NDArray[np.intp]


class Attribute(NamedTuple):
    """One number of a stay. `part` is a statistic, a category, "hour 1" to "hour 24", or empty."""

    variable: str
    part: str

    @property
    def hour(self) -> int | None:
        return int(self.part[5:]) if self.part.startswith("hour ") else None

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.variable.replace("_", " "), self.part)))


@dataclass(frozen=True)
class Cohort:
    """A row for each stay, in which NaN is a missing value. `notes` counts all that was left out."""

    stays: NDArray[np.str_]
    patients: NDArray[np.str_]
    attributes: tuple[Attribute, ...]
    values: Floats
    outcomes: dict[Outcome, Floats]
    variables: Variables
    notes: tuple[str, ...]
    synthetic: bool = False

    def __len__(self) -> int:
        return len(self.stays)

    def take(self, rows: Any) -> "Cohort":
        outcomes = {name: died[rows] for name, died in self.outcomes.items()}
        return replace(
            self, stays=self.stays[rows], patients=self.patients[rows], values=self.values[rows], outcomes=outcomes
        )

    def columns(self, wanted: tuple[Attribute, ...]) -> Floats:
        places = {attribute: place for place, attribute in enumerate(self.attributes)}
        if lacking := [attribute.variable for attribute in wanted if attribute not in places]:
            raise InputError(f"the model needs {lacking[0]}; read the cohort with variables=model.variables")
        return self.values[:, [places[attribute] for attribute in wanted]]

    def row_of(self, stay: str | int) -> int:
        if not (rows := np.flatnonzero(self.stays == str(stay))).size:
            raise InputError(f"there is no stay {str(stay)!r}; the first is {str(self.stays[0])!r}")
        return int(rows[0])

    def labelled(self, outcome: Outcome) -> "Cohort":
        """The stays whose outcome is known."""
        if outcome not in get_args(Outcome):
            raise InputError(f"unknown outcome {outcome!r}; give {' or '.join(get_args(Outcome))}")
        known = ~np.isnan(self.outcomes[outcome])
        if not known.any():
            raise InputError(f"no stay has the outcome {outcome}; name a table that holds it with --outcomes")
        dropped = f"{(~known).sum():,} stays dropped: their outcome is unknown, or they died in the first 24 hours"
        return self if known.all() else replace(self.take(known), notes=(*self.notes, dropped))

    def folds(self, outcome: Outcome, count: int, seed: int) -> Rows:
        """Each stay's fold. A patient is in one fold only, and the deaths are spread evenly."""
        _, patient = np.unique(self.patients, return_inverse=True)
        died = np.bincount(patient, self.outcomes[outcome]) > 0
        if (fewest := min(died.sum(), (~died).sum())) < 2 * count:
            raise InputError(
                f"{died.sum():,} of the {len(died):,} patients died; {count} folds need at least {2 * count} "
                f"with each outcome, not {fewest}"
            )
        order = np.lexsort((np.random.default_rng(seed).random(len(died)), died))
        return np.asarray(np.argsort(order)[patient] % count)
