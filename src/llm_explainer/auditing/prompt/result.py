"""What was found out about a prompt's parts. Every figure was measured by leaving the part out."""

from typing import Literal

from llm_explainer.core.example import Output
from llm_explainer.core.records import Record
from llm_explainer.runs.intake import InputReport

Role = Literal["system", "prompt"]
PartVerdict = Literal["decides", "keeps the form", "moves", "backed up", "no effect"]


class Turned(Record):
    """A text whose decision changes when the part is left out."""

    id: str
    text: str
    decision: str
    without: str


class PromptPart(Record):
    """`lines` are its first and last within the `role`, from 1. A `block` is a paragraph, such as an example.

    `effect` is the mean change that the part makes in the log-odds of the label that it pushes `towards`, or in the
    output's own units. `size` is the mean change in that of each text's decision, whichever way it goes.
    `changed` counts all the decisions that change without it. `moved` counts the texts whose answer moves more than
    under the control lines, and `turned` those that are both.
    `off_label` counts the answers that are no label without it, and `errors` the labelled texts that are then wrong.
    """

    kind: Literal["line", "sentence", "block"]
    role: Role
    lines: tuple[int, int]
    text: str
    verdict: PartVerdict
    towards: str
    effect: float
    size: float
    changed: int
    turned: int
    moved: int
    off_label: int
    errors: int | None
    example: Turned | None


class PromptExplanation(Record):
    """`control_size` and `control_changed` are those of adding a line that says nothing: the mean, and the most.

    `errors` are those of the whole prompt.
    `turned_by_idle` counts the decisions that change when all the parts with no effect are left out together.
    """

    format: Literal[1] = 1
    classifier: str
    output: Output
    texts: int
    decisions: dict[str, int]
    labelled: int
    errors: int | None
    parts: tuple[PromptPart, ...]
    control_size: float
    control_changed: int
    turned_by_idle: int | None
    notes: tuple[str, ...]
    input: InputReport | None
    classifier_calls: int
    usd: float


class PromptForecast(Record):
    """The calls and their cost are for an empty cache."""

    texts: int
    parts: int
    expected_calls: int
    most_calls: int
    expected_usd: float
    notes: tuple[str, ...]
