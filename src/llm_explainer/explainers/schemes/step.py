"""What every kind of step offers. A kind is one class in `steps/`: its keys in `scheme.toml`, and what it does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field

from llm_explainer.core.explanation import Attribution
from llm_explainer.core.records import Record
from llm_explainer.explainers.schemes.context import StepContext

TemplateName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Step(Record, ABC):
    """A subclass has the field `kind`, a Literal with its name."""

    variables: ClassVar[Sequence[str]] = ()  # those that it gives its templates, beyond the common ones
    tool_parameters: ClassVar[dict[str, Any] | None] = None  # the schema of `mask_and_predict`, if it takes calls
    uses_findings: ClassVar[bool] = False  # whether that code, and so its version, shapes what the step does
    makes_edits: ClassVar[bool] = False  # whether it tests natural edits, which the result then leads with
    ends: ClassVar[bool] = False  # whether it gives the scores, and so must be the last step
    keeps_to_budget: ClassVar[bool] = False  # whether `max_calls` bounds the whole of a scheme that ends with it

    @abstractmethod
    def run(self, context: StepContext) -> Attribution | None:
        """Only a step that `ends` the scheme returns scores."""

    def templates(self) -> list[str]:
        """The values of its keys that end in "template"."""
        return [value for key, value in self if key.endswith("template")]

    def algorithms(self) -> list[str]:
        """The names of the methods that it runs."""
        return []

    def classifier_calls(self) -> int:
        """About how many it makes, beyond its algorithms' and those that the LLM asks for."""
        return 0

    def most_calls(self, units: int) -> int:
        """The classifier calls that it can cause, beyond its algorithms'."""
        return self.classifier_calls()

    def check_place(self, earlier: Sequence["Step"]) -> None:
        """Raises ValueError if it cannot follow these steps."""


class Replied(Step):
    """A step that waits for the LLM."""

    template: TemplateName
    max_tokens: int = Field(gt=0, le=128_000)
    max_tokens_per_unit: int = Field(0, ge=0, le=1000)

    def cap(self, units: int) -> int:
        return self.max_tokens + self.max_tokens_per_unit * units
