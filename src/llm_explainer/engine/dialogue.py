"""The state of one conversation: its messages, and the count of what it cost and got wrong."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from llm_explainer.classifiers.passages import Mask
from llm_explainer.core.errors import LLMError
from llm_explainer.engine.bench import Bench, Outcome
from llm_explainer.engine.scheme import Scheme
from llm_explainer.llm.chat import ChatModel, Demands, Form, Message, Reply, Request, Tool
from llm_explainer.methods.search.claims import Hypothesis


@dataclass
class Dialogue:
    """`groups` holds the units behind each index that the LLM sees."""

    scheme: Scheme
    model: ChatModel
    bench: Bench
    groups: Sequence[Mask]
    variables: dict[str, Any]
    tool: Tool | None = None
    messages: list[Message] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    tried: dict[Mask, Outcome] = field(default_factory=dict)
    answers: dict[str, str] = field(default_factory=dict)
    scores: dict[int, float] = field(default_factory=dict)
    faults: Counter[str] = field(default_factory=Counter)
    corrections: int = 0
    hypotheses: list[Hypothesis] = field(default_factory=list)
    quoted: set[tuple[str, ...]] = field(default_factory=set)
    rewrites: dict[tuple[str, str], None] = field(default_factory=dict)  # from a quotation to its replacement
    cuts: list[set[int]] | None = None  # the units that start a clause, and those that start a phrase

    @property
    def size(self) -> int:
        return len(self.groups)

    def measure(self, masks: Sequence[Mask]) -> list[Outcome]:
        return self.bench.measure([tuple(unit for index in mask for unit in self.groups[index]) for mask in masks])

    def render(self, template: str, **more: Any) -> str:
        return self.scheme.templates.render(template, self.variables | {"answers": self.answers} | more)

    def say(self, template: str, **more: Any) -> None:
        self.messages.append(Message(role="user", content=self.render(template, **more)))

    def correct(self, **problem: Any) -> None:
        self.corrections += 1
        blank = {"missing_masks": [], "more_lists": 0, "missing_scores": []}
        self.say(self.scheme.definition.correction_template, **blank | problem)

    def answer_call(self, call_id: str, content: str) -> None:
        self.messages.append(Message(role="tool", tool_call_id=call_id, content=content))

    def ask(self, stage: str, form: Form, max_tokens: int, **demanded: Any) -> Message:
        """One request, whose reply joins the messages. Tool calls that were not asked for are turned down."""
        self.bench.probe.progress(stage)
        sampling = {str(name): value for name, value in self.scheme.definition.sampling.items()}
        demands = Demands(max_tokens=max_tokens, sampling=sampling, tool=self.tool, **demanded)
        reply = self.model.complete(Request(messages=tuple(self.messages), demands=demands), form)
        self.replies.append(reply)
        _check_whole(reply, f"{self.scheme.name}, {stage}: {reply.model}")
        self.messages.append(reply.message)
        for call in () if demands.call_tool else reply.message.tool_calls:
            self.faults["unwanted_tool_call"] += 1
            self.answer_call(call.id, "Not run: this step takes no tool call.")
        return reply.message


def _check_whole(reply: Reply, who: str) -> None:
    if reply.refusal:
        raise LLMError(f"{who} refused: {' '.join(reply.refusal.split())[:300]}")
    if reply.finish_reason == "content_filter":
        raise LLMError(f"{who} was stopped by the provider's content filter")
    if reply.finish_reason == "length":
        raise LLMError(f"{who} was cut off, by the step's max_tokens or by the end of its context")
