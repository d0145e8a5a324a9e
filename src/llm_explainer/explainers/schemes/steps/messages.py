"""The steps that tell the LLM something, or ask it something in prose."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, field_validator

from llm_explainer.conversation.loop import Turn
from llm_explainer.core.chat import Effort, Message, Pieces
from llm_explainer.explainers.registry import ALGORITHMS
from llm_explainer.explainers.schemes.budget import CHECKING_CALLS, MOST_PHRASES
from llm_explainer.explainers.schemes.context import StepContext
from llm_explainer.explainers.schemes.step import Replied, Step, TemplateName

_SAMPLE_WORDS: dict[Effort, int] = {"least": 35, "typical": 120, "most": 250}


class Say(Step):
    """Adds a message, and waits for no reply."""

    kind: Literal["say"]
    role: Literal["developer", "user"] = "user"
    template: TemplateName

    def run(self, context: StepContext) -> None:
        context.conversation.say(context.render(self.template), self.role)


class ShowEvidence(Step):
    """Runs a method that needs no LLM, and adds a message about what it found."""

    kind: Literal["evidence"]
    method: str
    template: TemplateName
    variables = ("evidence",)
    uses_findings = True

    @field_validator("method")
    @classmethod
    def _is_an_algorithm(cls, method: str) -> str:
        if method not in ALGORITHMS:
            raise ValueError(f"give one of {', '.join(ALGORITHMS)}")
        return method

    def algorithms(self) -> list[str]:
        return [self.method]

    def most_calls(self, units: int) -> int:
        return MOST_PHRASES + CHECKING_CALLS

    def run(self, context: StepContext) -> None:
        evidence = context.environment.evidence(context.algorithms[self.method])
        context.scores = evidence.scores
        scores = [float(f"{sum(evidence.scores[unit] for unit in group):.3g}") for group in context.groups]
        context.conversation.say(
            context.render_stage(self.template, evidence=evidence.model_dump() | {"scores": scores})
        )


class Ask(Replied):
    """A question answered in prose, kept in the result under `name`."""

    kind: Literal["ask"]
    name: str = Field(pattern=r"^\w+$")

    def run(self, context: StepContext) -> None:
        def keep(reply: Message) -> None:
            context.answers[self.name] = reply.content

        cap = self.cap(context.size)
        turn = Turn(context.render(self.template), Prose(cap), cap, read=keep)
        # Any reply will do, so there is never a correction.
        context.conversation.carry_out(self.name.replace("_", " "), lambda correcting: None if correcting else turn)


@dataclass(frozen=True)
class Prose:
    """A constrained model writes one sentence."""

    max_tokens: int

    def pieces(self) -> Pieces:
        words = max(1, min(_SAMPLE_WORDS["least"], self.max_tokens // 8))
        yield rf"[A-Z][a-z]{{0,15}}(,? [A-Za-z0-9'-]{{1,16}}){{{min(5, words)},{words}}}\."

    def sample(self, effort: Effort) -> str:
        return " ".join(["word"] * min(_SAMPLE_WORDS[effort], self.max_tokens))
