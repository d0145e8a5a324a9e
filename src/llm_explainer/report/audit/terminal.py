"""An audit, its dry run and a check, for a terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from llm_explainer.auditing.result import Audit, AuditForecast, Check
from llm_explainer.metering.ledger import dollars
from llm_explainer.report.audit import wording
from llm_explainer.report.runs import describe_input, plain_lines
from llm_explainer.report.terminal import plain_table
from llm_explainer.report.wording import printable


def describe_audit(audit: Audit) -> Iterator[RenderableType]:
    yield from (describe_input(audit.input), Text(), Text(printable(wording.headline(audit)), style="bold"))
    yield plain_lines([*wording.answer(audit), ""])
    rows = [
        [
            wording.marked_name(rule),
            wording.with_interval(rule.effect, rule.interval) + ("" if audit.target else f" on {rule.label}"),
            f"{rule.documents:,}",
            wording.count(rule.decisions, rule.is_exact),
        ]
        for rule in audit.rules
    ]
    if rows:
        yield plain_table(["rule", f"effect on {audit.target}" if audit.target else "effect", "in", "decides"], rows)
        named = [f"* {rule.name}: {wording.tested_as(rule)}" for rule in audit.rules if rule.named_by == "llm"]
        yield plain_lines(
            [
                "",
                wording.effect(audit),
                *(["A name with * is the LLM's word. What was tested:"] if named else []),
                *named,
            ]
        )
    if audit.criteria:
        rows = [[each.text[:80], wording.criterion_verdict(each)] for each in audit.criteria]
        yield from (Text(), plain_table(["criterion", "the classifier"], rows))
    yield plain_lines([*wording.method(audit), *wording.caveats(audit)])


def describe_audit_forecast(forecast: AuditForecast) -> Iterator[RenderableType]:
    lines = [f"It would take at most {forecast.most_calls:,} classifier calls, most of them on short texts."]
    if forecast.classifier_usd:
        lines.append(f"All of those calls would cost about {dollars(forecast.classifier_usd)}. Most audits need fewer.")
    if forecast.llm:
        expected, worst = dollars(forecast.expected_usd), dollars(forecast.worst_usd)
        payees = forecast.llm + " and the classifier" * bool(forecast.classifier_usd)
        lines.append(f"{payees} would cost about {expected}, and {worst} if every reply ran to its limit.")
    yield from (describe_input(forecast.input), Text()) if forecast.input else ()
    yield plain_lines([*lines, "Nothing was spent."])


def describe_check(check: Check) -> Iterator[RenderableType]:
    labels = {rule.label for rule in check.rules}
    rows = [
        [
            wording.marked_name(rule) + ("" if len(labels) == 1 else f" (on {rule.label})"),
            "-" if rule.earlier is None else f"{rule.earlier.effect:+z.2f}",
            wording.with_interval(rule.effect, rule.interval),
            f"{rule.documents:,}",
            wording.checked_verdict(rule),
        ]
        for rule in check.rules
    ]
    yield plain_table(["rule", "earlier", "now", "in", "result"], rows)
    on = f", and on {wording.label_named(str(labels.pop()))}" if len(labels) == 1 else ""
    gates, failed = sum(rule.must is not None for rule in check.rules), sum(bool(rule.problem) for rule in check.rules)
    outcome = f"{failed} of {gates} rules with a must fail." if failed else "Every rule with a must passes."
    units = wording.units(check.output)
    summary = f"Effects are in {units}{on}. They are of {check.classifier}, on {check.documents:,} documents."
    yield plain_lines(["", summary, *check.notes, outcome if gates else "No rule has a must, so nothing can fail."])
