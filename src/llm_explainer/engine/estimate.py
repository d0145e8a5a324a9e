"""What a conversation will cost and whether it fits, found by rehearsing it with no LLM.

The rehearsal follows the cache as far as that goes, so a conversation is charged only for what is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llm_explainer.core.errors import InputError
from llm_explainer.core.probe import Probe
from llm_explainer.engine import mask_tool
from llm_explainer.engine.dialogue import Outcome
from llm_explainer.engine.forms import Mask
from llm_explainer.engine.loop import converse
from llm_explainer.engine.scheme import Scheme
from llm_explainer.llm.chat import Demands, Effort, Form, Message, Reply, Request, ToolCall, Usage
from llm_explainer.llm.connect import LLM


@dataclass
class Estimate:
    """Of the requests that are not cached. `usd` counts on no discount from the provider's prompt cache."""

    requests: int = 0
    usd: float = 0.0
    longest: int = 0


def estimate(scheme: Scheme, probe: Probe, llm: LLM, criteria: str | None) -> Estimate:
    """Raises if the conversation, at the most that the model may write, would not fit its context."""
    fullest = _Rehearsal(probe, llm, llm.provider.effort).run(scheme, criteria)
    if fullest.longest > llm.provider.context:
        raise InputError(
            f"{scheme.name} on {probe.size:,} {probe.example.source.unit}s needs a context of about "
            f"{fullest.longest:,} tokens, but {llm.name} holds {llm.provider.context:,}; "
            "use a larger --llm, a larger --unit, or --method shap"
        )
    return _Rehearsal(probe, llm, "typical").run(scheme, criteria) if fullest.usd else fullest


class _Rehearsal:
    def __init__(self, probe: Probe, llm: LLM, effort: Effort) -> None:
        self._probe, self._llm, self._effort = probe.fork(), llm, effort
        self._really_measure = mask_tool.measurer(self._probe, llm.layers.store)
        self._estimate = Estimate()

    def run(self, scheme: Scheme, criteria: str | None) -> Estimate:
        dialogue = converse(scheme, self._probe, self, self._measure, criteria)
        # A sample reply is never wrong, so a fault in this template would otherwise show after paid calls.
        for problem in ({"missing_masks": [0]}, {"more_lists": 1}, {"missing_scores": [0]}):
            dialogue.correct(**problem)
        return self._estimate

    def complete(self, request: Request, form: Form) -> Reply:
        llm, total = self._llm, self._estimate
        if not total.requests and (known := llm.layers.known(llm.fitted(request))):
            return known
        text = form.sample(self._effort)
        message = Message(role="assistant", content=text)
        reply_alone = Request(messages=(message.model_copy(update={"role": "user"}),), demands=Demands(max_tokens=1))
        usage = Usage(input=llm.provider.count(request), output=llm.provider.count(reply_alone))
        total.requests += 1
        total.usd += llm.price.worst(usage.input, usage.output)
        total.longest = max(total.longest, usage.input + usage.output)
        if request.demands.call_tool:
            message = Message(role="assistant", tool_calls=(ToolCall(id="call", name=mask_tool.NAME, arguments=text),))
        return Reply(message=message, model=llm.name)

    def _measure(self, masks: Sequence[Mask]) -> list[Outcome]:
        if not self._estimate.requests:
            return self._really_measure(masks)
        # Made-up logits that take as many digits as real ones.
        original = self._probe.original()
        noise = np.random.default_rng(0).normal(size=(len(masks), len(original)))
        return mask_tool.outcomes(self._probe, original + noise)
