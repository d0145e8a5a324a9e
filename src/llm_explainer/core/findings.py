"""An explanation in words. Every number here was measured on the classifier."""

from typing import Literal

from pydantic import Field

from llm_explainer.core.example import Removal, Span
from llm_explainer.core.records import Record

Direction = Literal["supports", "opposes"]
Outcome = Literal["flips", "weakens", "same", "strengthens"]  # what an edit does to the decision
Verdict = Literal["responds", "goes against", "no effect found", "mixed", "not tested"]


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


class Change(Span):
    """`replacement` takes the place of the span, which is empty for an insertion."""

    replacement: str


class MeasuredEdit(Record):
    """What the classifier answers to `text` and `pair`, which the `changes` give. They change so many `words`."""

    changes: tuple[Change, ...]
    words: int = Field(ge=1)
    text: str
    pair: str | None = None
    predicted: str
    probability: float
    outcome: Outcome


class TriedEdit(MeasuredEdit):
    """With what its author said before the test: the outcome that it `expected`, and that the edit `should` have.
    Code and an embedded model cannot judge the second, and leave it out.

    `criterion` is the number, from 1, of one that the text `meets` only after the edit, or only before it. An edit is
    `withdrawn` if its author no longer vouches that it is natural. None of this is tested.
    """

    expected: Outcome
    should: Outcome | None = None
    criterion: int | None = None
    meets: bool | None = None
    withdrawn: bool = False


class Edits(Record):
    """`flip` is the smallest natural edit that changes the decision, and `surprises` did not do what they should.

    `junk` counts those that were not run because the language model `junk_filter` refused them.
    """

    tried: tuple[TriedEdit, ...]
    flip: TriedEdit | None
    surprises: tuple[TriedEdit, ...]
    junk: int
    junk_filter: str | None


class Criterion(Record):
    """The verdict rests on the `edits`. An older result can have a verdict without any, which is the LLM's word."""

    text: str
    heading: str | None = None  # such as "Exclusion criteria"
    verdict: Verdict
    edits: tuple[TriedEdit, ...] = Field((), exclude_if=lambda edits: not edits)


class Findings(Record):
    """`claims` held when they were tested, and `dropped` counts the LLM's that did not."""

    summary: tuple[str, ...]
    claims: tuple[Claim, ...]
    dropped: int
    rewrites: tuple[Edit, ...]
    flip: Edit | None
    enough: Edit | None
    criteria: tuple[Criterion, ...]
    edits: Edits | None = None  # of a method that tests natural edits
