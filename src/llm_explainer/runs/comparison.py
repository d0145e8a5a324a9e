"""The answer of `compare`."""

from typing import Literal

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


class Standing(Record):
    """`unscored` counts results without the metric, and `lost` the documents on which only the reference has it."""

    name: str
    value: Interval
    difference: Interval
    unscored: int
    lost: int
    missing_scores: int
    usd_per_document: float | None
    correction_rate: float | None
    repeat_spread: float | None
    prompt_diff: str
    moved_most: tuple[Move, ...]


class Comparison(Record):
    """The first standing is the reference. `usd` is what this call spent."""

    metric: Metric
    under: Literal["masking", "deletion"] = "deletion"  # only an AOPC is under masking, if there is a mask token
    standings: tuple[Standing, ...]
    usd: float
    input: InputReport

    def regressions(self, max_drop: float) -> list[str]:
        """Why a gate should fail. A method that scores well by failing on some documents does not pass."""
        reasons = []
        for standing in self.standings[1:]:
            if standing.difference.mean is None:
                reasons.append(f"{standing.name} shares no scored document with the reference")
            elif standing.lost:
                reasons.append(
                    f"{standing.name} has no {self.metric} on {standing.lost} documents that the reference has"
                )
            elif -standing.difference.mean > max_drop:
                reasons.append(f"{standing.name} lowers the {self.metric} by {-standing.difference.mean:.3f}")
        return reasons
