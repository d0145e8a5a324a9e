"""A comparison of schemes or LLMs, for a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from llm_explainer.faithfulness.significance import fewest_values, relation_to_zero
from llm_explainer.metering.ledger import dollars
from llm_explainer.report.runs import describe_input, plain_lines
from llm_explainer.report.terminal import plain_table
from llm_explainer.report.wording import COMPARED, counted, figure, printable, with_interval
from llm_explainer.runs.comparison import Comparison, Standing

_DIFF_STYLES = {"+": "blue", "-": "dark_orange"}
_MEANINGS = {
    "edits": "one over the words of the smallest natural flip that was foreseen, plus the foresight",
    "flipped": "the share of texts whose decision a natural edit changed",
    "size": "the words that the smallest such edit changed, where there is one",
    "foresight": "the share of right predictions, obvious ones aside, less that of guessing the likeliest outcome",
    "recall": "the share of planted rules that the audit found",
    "explained": "the share of the classifier's response to hidden edits that the audit's rules predict",
}


def describe_comparison(comparison: Comparison) -> Iterator[RenderableType]:
    reference, floor = comparison.standings[0], comparison.floor
    everyone = [*comparison.standings, *filter(None, [floor])]
    yield from (describe_input(comparison.input), Text()) if comparison.input else ()
    yield _overview(comparison, everyone)
    if meanings := [f"{name}: {_MEANINGS[name]}." for name in reference.measures if name in _MEANINGS]:
        no_llm = [f"{floor.name} is the floor: the same job with no LLM."] if floor else []
        yield Text(printable("\n".join(["", *meanings, *no_llm])), style="dim")
    for standing in everyone[1:]:
        yield Text(printable(f"\n{_verdict(standing, comparison)}"), style="bold")
        yield from _details(standing, comparison)
    if comparison.metric in ("gap", "prediction"):  # for which chance gives 0
        claims = len(comparison.standings)
        if poor := [s.name for s in comparison.standings if relation_to_zero(s.value, claims) != "above"]:
            yield Text(printable(f"\nNot shown to be better than chance: {', '.join(poor)}."))
    yield plain_lines(["", *comparison.notes, f"This comparison spent {dollars(comparison.usd)}."])


def _overview(comparison: Comparison, standings: Sequence[Standing]) -> Table:
    is_of_scores = comparison.metric not in _MEANINGS
    under = f" under\n{comparison.under}" if comparison.metric in ("gap", "aopc") else ""
    header = ["method", *(name + under for name in standings[0].measures), "scored", "unscored"]
    rows = [
        [
            *(s.name, *(figure(each.value.mean) for each in s.measures.values()), f"{s.value.n:,}", f"{s.unscored:,}"),
            *[f"{s.missing_scores:,}"] * is_of_scores,
            "-" if s.usd_per_document is None else dollars(s.usd_per_document),
            *[figure(s.correction_rate)] * is_of_scores,
        ]
        for s in standings
    ]
    more = ["missing\nscores", "cost\neach", "corrections\nper request"] if is_of_scores else ["cost\neach"]
    return plain_table(header + more, rows)


def _details(standing: Standing, comparison: Comparison) -> Iterator[RenderableType]:
    others = {name: each.difference for name, each in standing.measures.items() if name != comparison.metric}
    yield from (Text(f"{name} changes by {with_interval(change)}") for name, change in others.items() if change.n)
    if standing.repeat_spread is not None:
        yield Text(f"Its repeats of one {comparison.case} have a standard deviation of {standing.repeat_spread:.3f}.")
    if standing.moved_most and standing is not comparison.floor:
        moves = [[m.id, figure(m.reference), figure(m.value), f"{m.change:+.3f}"] for m in standing.moved_most]
        yield from (Text(), plain_table(["moved most", "before", "after", "change"], moves))
    if standing.prompt_diff:
        lines = printable(standing.prompt_diff).split("\n")
        yield Text("\n").join([Text(), *(Text(line, style=_DIFF_STYLES.get(line[:1], "")) for line in lines)])


def _verdict(standing: Standing, comparison: Comparison) -> str:
    (reference, *others), case, metric = comparison.standings, comparison.case, comparison.metric
    change, claims = standing.difference, 2 * (len(others) + bool(comparison.floor))
    if change.mean is None:
        return f"{standing.name} and {reference.name} have no scored {case} in common."
    relation, shared = relation_to_zero(comparison.gain(change), claims), counted(change.n, case)
    found = f"{standing.name} {COMPARED[relation]} {reference.name}"
    measured = f"{metric if metric in _MEANINGS else f'the {metric}'} changes by {with_interval(change)}"
    verdict = f"{found}: {measured} on {shared} (95% interval)."
    cases = standing.value.n + standing.lost
    if gaps := [
        f"{side.name} is incomplete: it has no {metric} on {lacking:,} of the {cases:,} {case}s."
        for side in (standing, reference)
        if (lacking := cases - side.value.n)
    ]:
        verdict = f"{' '.join(gaps)} On the {shared} that both have, {found}: {measured} (95% interval)."
    if relation == "unclear" and change.n < (fewest := fewest_values(claims)):
        verdict += f" Telling them apart takes at least {fewest} {case}s{': give --repeats' * (case == 'seed')}."
    elif relation == "unclear" and change.low and change.high and change.low * change.high > 0:
        verdict += " The interval excludes 0, but a verdict takes a stricter test, which assumes nothing of the values."
    return verdict
