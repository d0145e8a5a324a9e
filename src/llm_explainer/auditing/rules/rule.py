"""A rule as users write it, and as an audit or a check has measured it."""

from typing import Any, Literal

from pydantic import Field, computed_field, model_validator

from llm_explainer.auditing.rules.conditions import Condition, Kind
from llm_explainer.core.records import Record

TOLERANCE = 0.25  # in log-odds; it takes a probability from 0.50 to 0.56
Must = Literal["matter", "not matter"]


class Measured(Record):
    """The figures that a rules file keeps, for a later check to be set against."""

    effect: float
    interval: tuple[float, float]
    share: float | None = None


class NamedRule(Condition):
    """`label` is the one whose log-odds the effect is on. Only the LLM vouches for a name that is `named_by` it."""

    name: str = Field("", max_length=200)
    named_by: Literal["code", "llm", "user"] = "user"
    label: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kind(self) -> Kind:
        return super().kind

    @model_validator(mode="before")
    @classmethod
    def _without_kind(cls, data: Any) -> Any:
        """It is written for readers, and follows from the rest."""
        return {key: value for key, value in data.items() if key != "kind"} if isinstance(data, dict) else data

    @property
    def condition(self) -> Condition:
        return Condition.of_cues(*self.cues)


class WrittenRule(NamedRule):
    must: Must | None = None
    tolerance: float = Field(TOLERANCE, ge=0)
    measured: Measured | None = None


class Version(Record):
    """A text as it was sent, and the classifier's answer. `probability` is that of the rule's label."""

    text: str
    pair: str | None = None
    probability: float
    predicted: str


class BeforeAndAfter(Record):
    """`before` is the document, or has only its length changed. `after` has the rule switched on or off."""

    before: Version
    after: Version
    edit: Literal["taken out", "put in"]


class Rule(NamedRule):
    """`effect` is the mean rise in the label's log-odds that the rule makes, over `pairs` minimal pairs.

    `control` is the same for matched edits that leave the rule alone. `taken_out` and `put_in` are the effect in the
    documents that have the rule, and in those that lack it. `decisions` is how many of the `documents` that have it
    are decided otherwise without it; unless `is_exact`, that is estimated from a sample.
    """

    effect: float
    interval: tuple[float, float]
    control: float
    taken_out: float | None
    put_in: float | None
    pairs: int
    p_value: float
    documents: int
    share: float
    strength: float
    example: BeforeAndAfter
    decisions: int = 0
    is_exact: bool = True
    criteria: tuple[int, ...] = ()  # the numbers, from 1, of those that account for it
