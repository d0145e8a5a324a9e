"""From a searched order, and any hypotheses of an LLM, to findings that have been tested."""

from collections.abc import Sequence
from itertools import islice

from llm_explainer.core.classifier import Floats
from llm_explainer.core.findings import Claim, Criterion, Direction, Edit, Findings
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings import CALLS
from llm_explainer.explainers.findings.claims import CALLS_PER_CLAIM, ClaimTester, Hypothesis, strongest_phrases
from llm_explainer.explainers.findings.controls import RIVAL
from llm_explainer.explainers.findings.edits import EditSearch
from llm_explainer.explainers.findings.sentences import ERRATIC, summary
from llm_explainer.explainers.findings.span_index import SpanIndex
from llm_explainer.explainers.findings.typed import Typed

_PHRASES_FOR, _PHRASES_AGAINST = 5, 2  # the decision
_OWN_CLAIMS = 5
NOTHING_FOUND = Findings(summary=(), claims=(), dropped=0, rewrites=(), flip=None, enough=None, criteria=())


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
    limit = probe.calls + CALLS + spare_calls + CALLS_PER_CLAIM * len(hypotheses)
    typed = Typed(probe)
    tester = ClaimTester(probe, typed, span_index, scores)
    stated = {hypothesis: tester.test(hypothesis) for hypothesis in filter(tester.can_test, hypotheses)}
    promising = filter(None, map(tester.promising_part, own_phrases(probe, span_index, scores)))
    own = {
        hypothesis: tester.test(hypothesis) for hypothesis in islice(filter(tester.can_test, promising), _OWN_CLAIMS)
    }
    edits = EditSearch(probe, typed, span_index, scores)
    is_firm = probe.has_decision and edits.decision_is_firm()
    findings = Findings(
        summary=(),
        claims=_merged([(hypothesis, claim) for hypothesis, claim in (*stated.items(), *own.items()) if claim]),
        dropped=list(stated.values()).count(None),
        rewrites=tuple(rewrites),
        enough=edits.enough() if is_firm else None,
        flip=edits.smallest_flip(rewrites, limit - probe.calls) if is_firm else None,
        criteria=tuple(criteria),
    )
    if typed.has_met_noise:
        return findings.model_copy(update={"summary": (ERRATIC,), "claims": (), "flip": None, "enough": None})
    return findings.model_copy(update={"summary": summary(findings, probe, span_index, decision_is_firm=is_firm)})


def _merged(held: Sequence[tuple[Hypothesis, Claim]]) -> tuple[Claim, ...]:
    """Claims that overlap say one thing, for which the strongest stands, unless a part of it does nearly as much.

    Of two that are the same, the LLM's stands, with its name.
    """

    def is_padded(units: set[int], claim: Claim) -> bool:
        return any(units > set(part.units) and other.effect / claim.effect >= RIVAL for part, other in held)

    claims, taken = [], set[int]()
    for hypothesis, claim in sorted(held, key=lambda pair: -round(abs(pair[1].effect), 6)):
        if taken.isdisjoint(hypothesis.units) and not is_padded(set(hypothesis.units), claim):
            claims.append(claim)
            taken.update(hypothesis.units)
    return tuple(claims)
