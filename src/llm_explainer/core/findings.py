"""An explanation in words. Every number here was measured on the classifier."""

from typing import Literal

from llm_explainer.core.example import Removal, Span
from llm_explainer.core.records import Record

Direction = Literal["supports", "opposes"]


class Claim(Record):
    """That `spans` support or oppose the target. Without them its log-odds falls by `effect`, to `probability`.

    `text` and `pair` are the edited input that gave those figures. `concept` is the LLM's name for the spans, and
    `criterion` the number, from 1, of the one that it thought of. Neither is tested.
    """

    spans: tuple[Span, ...]
    direction: Direction
    effect: float
    probability: float
    concept: str | None = None
    criterion: int | None = None
    removal: Removal | None = None  # None in an older result, which used the classifier's main one
    text: str | None = None
    pair: str | None = None


class Edit(Record):
    """What the classifier answers if `spans` are removed, kept alone, or each replaced by `replacement`.

    `text` and `pair` are the edited input that gave the answer. A row of a table has none, nor has an older result.
    """

    kind: Literal["remove", "keep", "rewrite"]
    spans: tuple[Span, ...]
    replacement: str | None = None
    removal: Removal | None = None
    text: str | None = None
    pair: str | None = None
    predicted: str
    probability: float


class Criterion(Record):
    """Only an older result has a verdict other than "not tested", and it rests on the LLM's word."""

    text: str
    heading: str | None = None  # such as "Exclusion criteria"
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
