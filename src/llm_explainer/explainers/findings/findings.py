"""From a searched order, and any hypotheses of an LLM, to findings that have been tested."""

from collections.abc import Sequence
from itertools import compress, islice

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.findings import Claim, Criterion, Direction, Edit, Findings
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.claims import Hypothesis, strongest_phrases, tested
from llm_explainer.explainers.findings.edits import CALLS_FOR_ENOUGH, CALLS_FOR_FLIP, EditSearch
from llm_explainer.explainers.findings.sentences import summary
from llm_explainer.explainers.findings.span_index import SpanIndex

_PHRASES_FOR, _PHRASES_AGAINST = 5, 2  # the decision
# The most that `find` takes, beside two for each hypothesis. The last three are whole texts and a masked flip.
CALLS = 2 * (_PHRASES_FOR + _PHRASES_AGAINST) + CALLS_FOR_FLIP + CALLS_FOR_ENOUGH + 3


def own_phrases(probe: Probe, span_index: SpanIndex, scores: Floats) -> list[Hypothesis]:
    sides: list[Direction] = ["supports", "opposes"]
    winning, losing = sides if probe.chooses(probe.original()) else sides[::-1]
    return [
        *islice(strongest_phrases(span_index, scores, winning), _PHRASES_FOR),
        *islice(strongest_phrases(span_index, scores, losing), _PHRASES_AGAINST),
    ]


def find(
    probe: Probe,
    span_index: SpanIndex,
    scores: Floats,
    hypotheses: Sequence[Hypothesis] = (),
    rewrites: Sequence[Edit] = (),
    criteria: Sequence[Criterion] = (),
    spare_calls: int = 0,
) -> Findings:
    """`spare_calls`, which the search left over, may go to finding a flip."""
    hypotheses, own = (_testable(probe, each) for each in (hypotheses, own_phrases(probe, span_index, scores)))
    everything = [*hypotheses, *own]
    results = tested(probe, span_index, everything)
    distinct: dict[tuple[int, ...], Claim] = {}
    for hypothesis, claim in zip(everything, results, strict=True):
        if claim:
            distinct.setdefault(hypothesis.units, claim)
    edits = EditSearch(probe, span_index, scores)
    is_firm = edits.decision_is_firm()
    findings = Findings(
        summary=(),
        claims=tuple(sorted(distinct.values(), key=lambda claim: -abs(claim.effect))),
        dropped=results[: len(hypotheses)].count(None),
        rewrites=tuple(rewrites),
        flip=edits.smallest_flip(rewrites, spare_calls) if is_firm else None,
        enough=edits.enough() if is_firm else None,
        criteria=tuple(criteria),
    )
    return findings.model_copy(update={"summary": summary(findings, probe, span_index, decision_is_firm=is_firm)})


def _testable(probe: Probe, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """All of them, unless the probe is closed."""
    masks = probe.masks([hypothesis.units for hypothesis in hypotheses])
    answerable = np.all([probe.can_answer(masks, removal) for removal in probe.example.classifier.removals], axis=0)
    return list(compress(hypotheses, answerable))
