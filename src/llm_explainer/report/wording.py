"""What the terminal and the notebook both say about an explanation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from llm_explainer.core.example import QUANTITIES, Output
from llm_explainer.core.explanation import NOISE_DEVIATIONS, ByRemoval, Explanation, Metrics, Unit
from llm_explainer.explainers.findings.sentences import shown_output
from llm_explainer.faithfulness.metrics import figures_of
from llm_explainer.faithfulness.significance import Relation
from llm_explainer.faithfulness.statistics import Interval
from llm_explainer.metering.ledger import dollars
from llm_explainer.metering.tally import described_counts

STRONGEST = 5
# Blue and orange can be told apart with any common colour blindness.
SUPPORTS, OPPOSES, UNSIGNED = (86, 160, 233), (240, 150, 50), (160, 160, 160)
NO_SIGN = "These scores have no sign: darker grey is a higher score, and is neither for nor against the target."
LABELS_ALONE = (
    "The classifier gives labels alone, so its vote for the target is 1 or 0. A word shows only where removing it "
    "helps to change the answer: weak evidence is missed, and the order is rougher than with probabilities."
)
COLUMNS = ("AOPC", "AOPC+", "AOPC-", "compr.", "suff.", "gap", "flip")
PREDICTION = "predicts"
LEGEND = (
    "Higher is more faithful, except for sufficiency (suff.) and flip: "
    "how many units are removed before the decision changes. "
    f"“{PREDICTION}” is the correlation between the scores and what fresh deletions do; chance has 0."
)
COMPARED: dict[Relation, str] = {
    "above": "is better than",
    "below": "is worse than",
    "level": "is level with",
    "unclear": "cannot be told apart from",
}

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Control characters shown as escapes, so that a text cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


@dataclass(frozen=True)
class Stretch:
    """Part of the text: a unit, the space between two, or what the classifier did not read."""

    text: str
    unit: Unit | None = None
    colour: tuple[int, int, int] | None = None
    unread: bool = False


def clear_score(explanation: Explanation, unit: Unit) -> float:
    """0 if the score is missing or within the noise."""
    return unit.score if unit.score and abs(unit.score) > explanation.noise_floor else 0


def stretches(explanation: Explanation) -> Iterator[Stretch]:
    strongest = max((abs(score) for score in explanation.scores if score), default=1)
    for number, text in enumerate(filter(None, (explanation.text, explanation.pair))):
        if number:
            yield Stretch("\n\n")
        spans = [span for span in (*explanation.units, *explanation.unread) if span.segment == number]
        position = 0
        for span in sorted(spans, key=lambda span: span.start):
            yield Stretch(text[position : span.start])
            if isinstance(span, Unit):
                strength = clear_score(explanation, span) / strongest
                yield Stretch(span.text, span, _shade(strength, explanation.signed) if strength else None)
            else:
                yield Stretch(span.text, unread=True)
            position = span.end
        yield Stretch(text[position:])


def _shade(strength: float, signed: bool) -> tuple[int, int, int]:
    full = UNSIGNED if not signed else SUPPORTS if strength > 0 else OPPOSES
    red, green, blue = (round(255 + (c - 255) * abs(strength)) for c in full)
    return red, green, blue


def headline(explanation: Explanation) -> list[str]:
    e = explanation
    chosen = "the predicted label" if e.target == e.predicted else f"the classifier predicts {e.predicted}"
    output = e.classifier.output
    quantity, shown = QUANTITIES[output], shown_output(output, e.probability)
    if output == "value":
        chosen = "--threshold would make a decision of it" if e.threshold is None else f"the decision is {e.predicted}"
    lines = [
        f"Target: {e.target}, {quantity} {f'{e.probability:.4f}' if output == 'probability' else shown} ({chosen})",
        f"Classifier: {e.classifier.name}" + (f" ({e.classifier.precision})" if e.classifier.precision else ""),
    ]
    if e.threshold is not None:
        lines.append(f"Threshold: {e.target} counts as predicted from a {quantity} of {e.threshold:.4g}")
    if output != "probability":
        lines.append(
            LABELS_ALONE if output == "label" else f"Scores and faithfulness are in the {quantity}'s own units"
        )
    if e.noise:
        lines.append(noise_warning(e.noise, output))
    lines += e.notes
    if e.unread:
        characters = sum(len(span.text) for span in e.unread)
        lines.append(f"Unread: {characters:,} characters are past the classifier's window; --windows explains them too")
    if e.windows > 1:
        lines.append(f"Read in {e.windows} windows, whose logits are averaged")
    return lines


def noise_warning(noise: float, output: Output = "probability") -> str:
    units = " in log-odds" * (output == "probability")
    return (
        f"The classifier is noisy: its answers to the same text vary by {noise:.2g}{units} (standard deviation), "
        f"so scores of up to about {NOISE_DEVIATIONS * noise:.2g} can be noise alone."
    )


def strongest(explanation: Explanation, sign: int) -> str:
    units = [unit for unit in explanation.units if clear_score(explanation, unit) * sign > 0]
    units.sort(key=lambda unit: -abs(unit.score or 0))
    return ", ".join(f"{_short(unit.text)} {shown_score(explanation, unit, 3)}" for unit in units[:STRONGEST]) or "none"


def shown_score(explanation: Explanation, unit: Unit, digits: int) -> str:
    return f"{unit.score:{'+' if explanation.signed else ''}.{digits}g}"


def _short(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= 40 else f'"{text[:39]}…"'


def _about_scores(explanation: Explanation) -> list[tuple[str, str]]:
    e, signs = explanation, explanation.signs
    if e.signed:
        rows = [("for", strongest(e, +1)), ("against", strongest(e, -1))]
        counts = f"{signs.positive} positive, {signs.negative} negative, {signs.zero} zero"
    else:
        rows, counts = [("highest", strongest(e, +1))], f"{len(e.units) - signs.missing} scored"
    if len(e.units) > 1 and not signs.missing and len(set(e.scores)) == 1:
        rows = [("ranking", f"none: every {e.unit} got the same score, {e.scores[0]:g}")]
    rows.append((f"{e.unit}s", f"{counts}, {signs.missing} missing"))
    if faint := sum(bool(unit.score) and not clear_score(e, unit) for unit in e.units):
        rows.append(("noise", f"up to {e.noise_floor:.2g}, which leaves {counted(faint, e.unit)} without colour"))
    return rows


def facts(explanation: Explanation) -> list[tuple[str, str]]:
    e = explanation
    rows = [*_about_scores(e), ("cost", f"{counted(e.classifier_calls, 'classifier call')}, {dollars(e.usd)}")]
    if e.irregular_answers:
        rows.append(("answers", described_counts(e.irregular_answers)))
    if talk := e.conversation:
        faults = ", ".join(f"{count} {kind.replace('_', ' ')}" for kind, count in talk.faults.items())
        requests = f"{counted(talk.requests, 'request')} ({talk.cached_requests} cached), "
        requests += counted(talk.corrections, "correction")
        rows.append(("LLM", f"{', '.join(talk.answered_by)}: {requests}" + (f" ({faults})" if faults else "")))
        rows += [("adapted", "; ".join(talk.adaptations))] if talk.adaptations else []
    if rebuilt := _rebuilt_parts(e):
        rows.append(("rebuilt", f"{rebuilt}, by newer code from an old cassette's answers; record it again"))
    if e.findings and e.findings.dropped:
        rows.append(("dropped", f"{e.findings.dropped} of the LLM's claims, which failed their test"))
    if e.faithfulness and (limits := e.faithfulness.limits):
        found = f"beam of {limits.beam}" if limits.beam else "exact"
        rows.append(
            ("limits", f"the best orders have compr. {limits.upper:z.3f} and suff. {limits.lower:z.3f} ({found})")
        )
    if "convergence_delta" in e.details:
        template = (
            "{steps} steps, error {convergence_delta:+.3f} on a change of {log_odds_change:+.3f}; "
            "{baseline} baseline has probability {baseline_probability:.3f}"
        )
        advice = "" if e.details["converged"] else "; not converged, try --ig-steps auto"
        template = template.replace("has probability", f"has {QUANTITIES[e.classifier.output]}")
        rows.append(("IG", template.format_map(e.details) + advice))
    return rows


def _rebuilt_parts(explanation: Explanation) -> str:
    parts = ["scores and findings"] if explanation.rebuilt else []
    if explanation.faithfulness and explanation.faithfulness.rebuilt:
        parts.append("faithfulness (in part estimated)")
    return ", and ".join(parts)


def faithfulness_tables(explanations: Sequence[Explanation]) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    """A title, a header and rows for each way of removing text: a row per method, then the random floor."""
    scored = [(e.method, figures) for e in explanations if (figures := figures_of(e))]
    if not scored:
        return
    first = scored[0][1]
    rows: list[tuple[str, ByRemoval, float | None]] = [(name, figures, figures.prediction) for name, figures in scored]
    rows.append(("random floor", first.random_floor, None))
    steps = "every step" if first.steps == "exact" else "estimated; --exact measures every step"
    if first.masking:
        cells = [[name, *_cells(figures.main)] for name, figures, _ in rows]
        yield f"Faithfulness under masking ({steps})", ["method", *COLUMNS], cells
    cells = [[name, *_cells(figures.deletion), figure(prediction)] for name, figures, prediction in rows]
    yield f"Faithfulness under deletion ({steps})", ["method", *COLUMNS, PREDICTION], cells


def _cells(m: Metrics) -> list[str]:
    values = (m.aopc, m.aopc_positive, m.aopc_negative, m.comprehensiveness, m.sufficiency, m.gap)
    return [*map(figure, values), str(m.flip or "never")]


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:z.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_interval(value: Interval) -> str:
    return figure(value.mean) + (f" ({figure(value.low)} to {figure(value.high)})" if value.low is not None else "")
