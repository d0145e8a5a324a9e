"""From a searched order, and any hypotheses of an LLM, to findings that have been tested."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, islice
from typing import Any, Literal

import numpy as np

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.core.findings import Claim, Criterion, Direction, Edit, Findings
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.claims import Hypothesis, criteria_naming, strongest_phrases, tested
from llm_explainer.explainers.findings.sentences import summary
from llm_explainer.explainers.findings.span_index import SpanIndex, spelled
from llm_explainer.explainers.game import Game
from llm_explainer.faithfulness.curves import bisect

CALLS = 40  # the most that `find` takes, beside two for each hypothesis
_PHRASES_FOR, _PHRASES_AGAINST = 5, 2  # the decision
_CALLS_FOR_ENOUGH = 22
_STILL_SURE = 0.9  # of the decision's probability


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
    criteria: Sequence[str] = (),
) -> Findings:
    game = Game(probe, _CALLS_FOR_ENOUGH)
    kept = _enough(game, np.argsort(-game.side * scores, kind="stable"))
    hypotheses, own = (_testable(probe, each) for each in (hypotheses, own_phrases(probe, span_index, scores)))
    everything = [_matched(hypothesis, span_index, criteria) for hypothesis in (*hypotheses, *own)]
    results = tested(probe, span_index, everything)
    distinct: dict[tuple[int, ...], Claim] = {}
    for hypothesis, claim in zip(everything, results, strict=True):
        if claim:
            distinct.setdefault(hypothesis.units, claim)
    findings = Findings(
        summary=(),
        claims=tuple(sorted(distinct.values(), key=lambda claim: -abs(claim.effect))),
        dropped=results[: len(hypotheses)].count(None),
        rewrites=tuple(rewrites),
        flip=_smallest_flip(game, span_index, rewrites),
        enough=None if kept is None else _edit("keep", probe, span_index, kept),
        criteria=tuple(
            _verdict(text, [claim for h, claim in zip(everything, results, strict=True) if h.criterion == number])
            for number, text in enumerate(criteria, 1)
        ),
    )
    return findings.model_copy(update={"summary": summary(findings, probe)})


def _testable(probe: Probe, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """All of them, unless the probe is closed."""
    masks = probe.masks([hypothesis.units for hypothesis in hypotheses])
    answerable = np.all([probe.can_answer(masks, removal) for removal in probe.example.classifier.removals], axis=0)
    return list(compress(hypotheses, answerable))


def _matched(hypothesis: Hypothesis, span_index: SpanIndex, criteria: Sequence[str]) -> Hypothesis:
    if hypothesis.criterion is not None or not criteria:
        return hypothesis
    named = criteria_naming(" ".join(span.text for span in span_index.spans(hypothesis.units)), criteria)
    return replace(hypothesis, criterion=named[0] if named else None)


def _verdict(text: str, results: Sequence[Claim | None]) -> Criterion:
    return Criterion(text=text, verdict="responds" if any(results) else "no effect found" if results else "not tested")


def _smallest_flip(game: Game, span_index: SpanIndex, rewrites: Sequence[Edit]) -> Edit | None:
    """By words changed. At a tie the removal wins, since a small LLM's rewrite is often nonsense."""
    probe, removed = game.probe, game.smallest_flip()
    decision = probe.decision(probe.original())
    edits = [] if removed is None else [_edit("remove", probe, span_index, removed)]
    edits += [edit for edit in rewrites if edit.predicted != decision]

    def words(edit: Edit) -> int:
        return sum(max(len(spelled(span.text)), len(spelled(edit.replacement or ""))) for span in edit.spans)

    return min(edits, key=words, default=None)


def _enough(game: Game, order: np.ndarray) -> Masks | None:
    """The shortest head of the order that halving finds to be enough, less what it then can spare."""
    original = game.chance(game.probe.masks([()]))[0]

    def suffices(kept: Masks) -> bool:
        return bool(not game.flips(~kept[None])[0] and game.chance(~kept[None])[0] >= _STILL_SURE * original)

    if game.probe.closed:  # it can ask nothing new, so the smallest set that was measured must do
        measured = [kept for kept in ~game.probe.measured() if not kept.all()]
        return min(filter(suffices, measured), key=np.count_nonzero, default=None)
    ranks, low, high = np.argsort(order), 0, 1
    if suffices(ranks < 0):
        return np.asarray(ranks < 0)
    while high < game.size and not suffices(ranks < high):
        low, high = high, min(game.size, 3 * high)
    high = bisect(low, high, lambda count: suffices(ranks < count), lambda: game.left)
    kept: Masks = ranks < high
    for unit in order[:high][::-1]:
        if game.left and kept.sum() > 1 and suffices(fewer := kept & (ranks != ranks[unit])):
            kept = fewer
    return None if kept.all() else kept


def _edit(kind: Literal["remove", "keep"], probe: Probe, span_index: SpanIndex, units: Masks) -> Edit:
    logits = probe.logits((~units if kind == "keep" else units)[None])[0]
    spans = span_index.spans(np.flatnonzero(units).tolist())
    return Edit(kind=kind, spans=spans, **_prediction(probe, logits))


def rewrite(probe: Probe, span_index: SpanIndex, quote: str, replacement: str) -> Edit:
    source, spans = span_index.rewritten(quote, replacement)
    return Edit(kind="rewrite", spans=spans, replacement=replacement, **_prediction(probe, probe.predict(source)))


def _prediction(probe: Probe, logits: Floats) -> dict[str, Any]:
    return {"predicted": probe.decision(logits), "probability": float(probe.probability(logits))}
