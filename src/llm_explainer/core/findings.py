"""An explanation in words. Every number here was measured on the classifier."""

from typing import Literal

from llm_explainer.core.example import Span
from llm_explainer.core.records import Record

Direction = Literal["supports", "opposes"]


class Claim(Record):
    """That `spans` support or oppose the target. Without them its log-odds falls by `effect`, to `probability`.

    `concept` is the LLM's name for them, and `criterion` counts from 1. Neither can be tested.
    """

    spans: tuple[Span, ...]
    direction: Direction
    effect: float
    probability: float
    concept: str | None = None
    criterion: int | None = None


class Edit(Record):
    """What the classifier answers if `spans` are removed, kept alone, or each replaced by `replacement`."""

    kind: Literal["remove", "keep", "rewrite"]
    spans: tuple[Span, ...]
    replacement: str | None = None
    predicted: str
    probability: float


class Criterion(Record):
    text: str
    verdict: Literal["responds", "no effect found", "not tested"]


class Findings(Record):
    """`claims` held when they were tested, and `dropped` counts the LLM's that did not."""

    summary: tuple[str, ...]
    claims: tuple[Claim, ...]
    dropped: int
    rewrites: tuple[Edit, ...]
    flip: Edit | None
    enough: Edit | None
    criteria: tuple[Criterion, ...]
