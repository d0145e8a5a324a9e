"""Edits that code can write with no LLM: the floor that a scheme's edits are measured against."""

from collections.abc import Iterator, Sequence

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.example import Span
from llm_explainer.core.findings import Change, Findings, Outcome, TriedEdit
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.edits.changes import Refused, in_order
from llm_explainer.explainers.edits.conclusions import with_edits
from llm_explainer.explainers.edits.junk import JunkFilter
from llm_explainer.explainers.edits.trials import EditTester
from llm_explainer.explainers.findings.span_index import SpanIndex

_STRONGEST = 4


def with_code_edits(findings: Findings, probe: Probe, scores: Floats, junk_filter: JunkFilter, calls: int) -> Findings:
    """Each edit is predicted from the scores, before it is tested."""
    span_index, tried, junk = SpanIndex(probe.example), list[TriedEdit](), 0
    tester, side = EditTester(probe, span_index, junk_filter), 1 if probe.chooses(probe.original()) else -1

    def predicted(fall: float) -> Outcome:
        logits = probe.original().copy()
        logits[probe.target] -= side * fall
        return tester.outcome(logits)

    for proposed, fall in _proposals(span_index, side * scores, findings):
        if len(tried) >= calls:
            break
        try:
            source = tester.admit(changes := in_order(proposed), tried)
        except Refused as refusal:
            junk += refusal.fault == "junk_edit"
        else:
            expected = predicted(fall)
            tried.append(TriedEdit(**dict(tester.measured(changes, source, probe.predict(source))), expected=expected))
    return with_edits(findings, probe, tried, junk, junk_filter.name)


def _proposals(span_index: SpanIndex, support: Floats, findings: Findings) -> Iterator[tuple[list[Change], float]]:
    """With the fall in the decision's log-odds that the scores suggest.

    They are the search's own flip, and the strongest words negated, swapped for the strongest opposing one, or removed.
    """
    units = span_index.example.units
    weights = {
        span: float(support[list(group)].sum()) for group in span_index.groups for span in span_index.spans(group)[:1]
    }
    words = sorted((span for span in weights if span.text[0].isalnum()), key=lambda span: -weights[span])
    strongest = [span for span in words[:_STRONGEST] if weights[span] > 0]
    if (flip := findings.flip) and flip.removal == "delete":
        inside = [any(u.segment == s.segment and s.start <= u.start < s.end for s in flip.spans) for u in units]
        yield _replaced(flip.spans, ""), float(support[np.array(inside)].sum())
    for chosen in [*([span] for span in strongest), strongest[:2], strongest[:3]]:
        weight = sum(weights[span] for span in chosen)
        negated = [Change(text="", start=s.start, end=s.start, segment=s.segment, replacement="not ") for s in chosen]
        yield negated, 2 * weight
        if words and (against := weights[words[-1]]) < 0:
            yield _replaced(chosen, words[-1].text), weight - against * len(chosen)
        yield _replaced(chosen, ""), weight


def _replaced(spans: Sequence[Span], replacement: str) -> list[Change]:
    return [Change(**dict(span), replacement=replacement) for span in spans]
