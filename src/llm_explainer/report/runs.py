"""A run's input, forecast, averages and spending, for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from rich.console import RenderableType
from rich.text import Text

from llm_explainer.metering.ledger import dollars
from llm_explainer.report.terminal import plain_table
from llm_explainer.report.wording import figure, printable
from llm_explainer.runs.forecast import Forecast
from llm_explainer.runs.intake import InputReport
from llm_explainer.runs.stored import Run

_SHOWN = 5
_COUNTS = {
    "title_only": "with a title and no abstract, explained on the title",
    "without_text": "without text, left out",
    "duplicates": "repeating an earlier record, explained once",
    "clashing_ids": "with the id of another text, kept under a longer id",
    "conflicting_labels": "repeated with different labels, read as unlabelled",
    "conflicting_groups": "repeated in different groups, put in none",
}


def plain_lines(lines: Iterable[str]) -> Text:
    return Text(printable("\n".join(lines)))


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def describe_input(report: InputReport) -> Text:
    lines = [f"{report.records:,} records, {report.with_text:,} with text"]
    for kind, meaning in _COUNTS.items():
        if count := getattr(report, kind):
            lines.append(f"  {count:,} {meaning}: {_some(report.examples[kind], count)}")
    lines.append("Columns: " + ", ".join(f"{role} = {name!r}" for role, name in report.columns.items()))
    lines += [f"Title and abstract are joined as {report.join!r} (--join)"] if report.join else []
    if known := [f"{theirs} -> {ours}" for theirs, ours in report.labels.items() if ours]:
        lines.append(f"Labels: {_some(known, len(known))}")
    if unknown := [repr(theirs) for theirs, ours in report.labels.items() if not ours]:
        lines.append(
            f"Labels that the model lacks, read as unlabelled (see --label-map): {_some(unknown, len(unknown))}"
        )
    return plain_lines([*lines, *report.notes])


def _some(items: Sequence[str], count: int) -> str:
    return ", ".join(item[:60] for item in items[:_SHOWN]) + (", ..." if count > _SHOWN else "")


def describe_forecast(forecast: Forecast) -> Iterator[RenderableType]:
    rows = [
        [
            *(m.method, f"{m.documents:,}", dollars(m.expected_usd), dollars(m.worst_usd)),
            *(duration(m.expected_seconds), duration(m.worst_seconds)),
        ]
        for m in forecast.methods
    ]
    yield from (describe_input(forecast), Text())
    yield plain_table(["method", "to do", "expected cost", "worst cost", "expected time", "worst time"], rows)
    calls = [[m.method, f"{m.expected_calls:,}", f"{m.most_calls:,}"] for m in forecast.methods]
    calls.append(["in all, with the run's preparation", f"{forecast.expected_calls:,}", f"{forecast.most_calls:,}"])
    yield from (Text(), plain_table(["classifier calls, with scoring", "expected", "most"], calls))
    notes = [f"{m.method}: {m.problem}" for m in forecast.methods if m.problem]
    notes += [
        f"{m.method} would cost {dollars(m.undiscounted_usd)} if the provider's prompt cache is never hit."
        for m in forecast.methods
        if m.undiscounted_usd > m.expected_usd
    ]
    yield plain_lines(["", *notes, "Nothing was spent. Times are rough."])


def describe_results(run: Run) -> Iterator[RenderableType]:
    if averages := run.averages():
        rows = [[a.method, a.target, f"{a.documents:,}", *map(figure, (a.aopc, a.floor_aopc, a.gap))] for a in averages]
        aopc, gap = f"AOPC under\n{averages[0].aopc_under}", "gap under\ndeletion"
        yield plain_table(["method", "target", "documents", aopc, "random floor", gap], rows)
    lines = [""]
    if failures := run.failures():
        lines.append(f"{len(failures):,} results failed, and the same command tries them again:")
        lines += [f"  {failure.id}, {failure.method}: {failure.error}" for failure in failures[:_SHOWN]]
    yield plain_lines([*lines, f"Spent {dollars(run.usd)}. The results are in {run.path}."])


def describe_spending(run: Run) -> Iterator[RenderableType]:
    rows = [
        [
            *(s.method, s.llm, s.state),
            *(f"{count:,}" for count in (s.requests, s.input_tokens, s.cached_tokens, s.output_tokens)),
            f"{s.usd:.4f}",
        ]
        for s in run.spending()
    ]
    yield plain_table(["method", "LLM", "state", "requests", "input", "cached", "output", "USD"], rows)
    yield plain_lines(
        ["", f"In all, ${run.usd:,.4f}. Unconfirmed requests may have been billed, and count at their worst."]
    )
