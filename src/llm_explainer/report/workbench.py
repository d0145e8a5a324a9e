"""A comparison and a scheme's rehearsal, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from llm_explainer.core.chat import Message, Reply
from llm_explainer.explainers.explainer import Estimate
from llm_explainer.faithfulness.significance import fewest_values, relation_to_zero
from llm_explainer.metering.cassette import as_exchanges
from llm_explainer.metering.ledger import dollars
from llm_explainer.report.runs import describe_input
from llm_explainer.report.terminal import plain_table
from llm_explainer.report.wording import COMPARED, counted, figure, printable, with_interval
from llm_explainer.runs.comparison import Comparison, Standing

_DIFF_STYLES = {"+": "blue", "-": "dark_orange"}
_SAMPLE_CHARACTERS = 300


def describe_comparison(comparison: Comparison) -> Iterator[RenderableType]:
    rows = [
        [
            *(s.name, figure(s.value.mean), f"{s.value.n:,}", f"{s.unscored:,}", f"{s.missing_scores:,}"),
            *("-" if s.usd_per_document is None else dollars(s.usd_per_document), figure(s.correction_rate)),
        ]
        for s in comparison.standings
    ]
    header = [
        "method",
        "prediction" if comparison.metric == "prediction" else f"{comparison.metric} under\n{comparison.under}",
        "scored",
        "unscored",
        "missing\nscores",
        "cost\neach",
        "corrections\nper request",
    ]
    yield from (describe_input(comparison.input), Text(), plain_table(header, rows))
    for standing in comparison.standings[1:]:
        yield Text(printable(f"\n{_verdict(standing, comparison)}"), style="bold")
        if standing.repeat_spread is not None:
            yield Text(f"Its repeats of one document have a standard deviation of {standing.repeat_spread:.3f}.")
        if standing.moved_most:
            moves = [[m.id, figure(m.reference), figure(m.value), f"{m.change:+.3f}"] for m in standing.moved_most]
            yield from (Text(), plain_table(["moved most", "before", "after", "change"], moves))
        if standing.prompt_diff:
            lines = printable(standing.prompt_diff).split("\n")
            yield Text("\n").join([Text(), *(Text(line, style=_DIFF_STYLES.get(line[:1], "")) for line in lines)])
    if comparison.metric in ("gap", "prediction"):  # for which chance gives 0
        claims = len(comparison.standings)
        if poor := [s.name for s in comparison.standings if relation_to_zero(s.value, claims) != "above"]:
            yield Text(printable(f"\nNot shown to be better than chance: {', '.join(poor)}."))
    yield Text(f"\nThis comparison spent {dollars(comparison.usd)}.")


def _verdict(standing: Standing, comparison: Comparison) -> str:
    reference, *others = comparison.standings
    change, claims = standing.difference, 2 * len(others)
    if change.mean is None:
        return f"{standing.name} and {reference.name} have no scored document in common."
    relation, shared = relation_to_zero(change, claims), counted(change.n, "document")
    found = f"{standing.name} {COMPARED[relation]} {reference.name}"
    measured = f"the {comparison.metric} changes by {with_interval(change)}"
    verdict = f"{found}: {measured} on {shared} (95% interval)."
    documents = standing.value.n + standing.lost
    if gaps := [
        f"{side.name} is incomplete: it has no {comparison.metric} on {lacking:,} of the {documents:,} documents."
        for side in (standing, reference)
        if (lacking := documents - side.value.n)
    ]:
        verdict = f"{' '.join(gaps)} On the {shared} that both have, {found}: {measured} (95% interval)."
    if relation == "unclear" and change.n < (fewest := fewest_values(claims)):
        verdict += f" Telling them apart takes at least {fewest} documents."
    return verdict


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
