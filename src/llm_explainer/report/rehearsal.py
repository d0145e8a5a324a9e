"""A scheme's rehearsal, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from llm_explainer.core.chat import Message, Reply
from llm_explainer.explainers.explainer import Estimate
from llm_explainer.metering.cassette import as_exchanges
from llm_explainer.metering.ledger import dollars
from llm_explainer.report.wording import printable

_SAMPLE_CHARACTERS = 300


def describe_rehearsal(name: str, estimate: Estimate) -> Iterator[RenderableType]:
    nothing = Reply(message=Message(role="assistant"), model="")
    exchanges = as_exchanges([(planned.request, nothing) for planned in estimate.requests])
    for number, (exchange, planned) in enumerate(zip(exchanges, estimate.requests, strict=True), 1):
        for message in exchange.adds:
            made_up = message.role in ("assistant", "tool")
            content = message.shown
            if made_up and len(content) > _SAMPLE_CHARACTERS:
                content = f"{content[:_SAMPLE_CHARACTERS]} ..."
            yield Text(f"[{message.role}{', made up' if made_up else ''}]", style="bold")
            yield Text(printable(content), style="dim" if made_up else "")
        cap = planned.request.config.max_tokens
        yield Text(
            f"--> request {number}: {planned.usage.input:,} tokens, with a reply of up to {cap:,}\n", style="cyan"
        )
    yield Text(
        printable(
            f"{name} is valid. On this text it makes {len(estimate.requests)} requests, which with {estimate.llm} "
            f"would cost about {dollars(estimate.usd)}, and at worst {dollars(estimate.worst_usd)}. "
            "Nothing was spent."
        )
    )
