"""The answer of `compare`."""

from typing import Literal

from pydantic import Field

from llm_explainer.core.records import Record
from llm_explainer.faithfulness.statistics import Interval
from llm_explainer.runs.intake import InputReport
from llm_explainer.runs.options import Metric


class Move(Record):
    id: str
    reference: float
    value: float

    @property
    def change(self) -> float:
        return self.value - self.reference


class Figure(Record):
    """A measure's mean, and its mean difference from the reference's on the cases that both have."""

    value: Interval
    difference: Interval


class Standing(Figure):
    """Its own figure is that of the metric, and `measures` has those of all the measures of the metric's kind.

    `unscored` counts results without the metric, and `lost` the cases on which only the reference has it.
    """

    name: str
    measures: dict[Metric, Figure] = Field(default_factory=dict)
    unscored: int
    lost: int
    missing_scores: int
    usd_per_document: float | None
    correction_rate: float | None
    repeat_spread: float | None
    prompt_diff: str
    moved_most: tuple[Move, ...]


class Comparison(Record):
    """The first standing is the reference, and `floor` does the same job with no LLM. `usd` is what this call spent."""

    metric: Metric
    under: Literal["masking", "deletion"] = "deletion"  # only an AOPC is under masking, if there is a mask token
    case: Literal["document", "planted rule", "seed"] = "document"  # what the values are paired by
    standings: tuple[Standing, ...]
    floor: Standing | None = None
    usd: float
    input: InputReport | None  # None for the planted rules
    notes: tuple[str, ...] = ()

    def gain(self, difference: Interval) -> Interval:
        """A difference in the metric, with the sign that makes more better."""
        return difference.negated() if self.metric == "size" else difference

    def regressions(self, max_drop: float) -> list[str]:
        """Why a gate should fail. A method that scores well by failing on some cases does not pass."""
        reasons = []
        for standing in self.standings[1:]:
            if (gain := self.gain(standing.difference).mean) is None:
                reasons.append(f"{standing.name} shares no scored {self.case} with the reference")
            elif standing.lost:
                reasons.append(
                    f"{standing.name} has no {self.metric} on {standing.lost} {self.case}s that the reference has"
                )
            elif -gain > max_drop:
                worsens = "raises" if self.metric == "size" else "lowers"
                reasons.append(f"{standing.name} {worsens} the {self.metric} by {-gain:.3f}")
        return reasons
