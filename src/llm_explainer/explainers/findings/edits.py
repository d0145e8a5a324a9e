"""The smallest edit that changes the decision, and the fewest units that keep it."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.core.example import Removal, TextInput
from llm_explainer.core.findings import Edit
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.decision import Decision, DecisionGame
from llm_explainer.explainers.findings.span_index import SpanIndex, spelled
from llm_explainer.explainers.findings.typed import Typed
from llm_explainer.explainers.search.flipping import shorten_flip
from llm_explainer.explainers.search.ordering import descending, head_first
from llm_explainer.explainers.search.surrogate import LONG, Surrogate
from llm_explainer.faithfulness.curves import Indices, bisect

_CALLS_FOR_ENOUGH, _CALLS_FOR_MASKS = 14, 5
_STILL_SURE = 0.9  # of the decision's probability


class EditSearch:
    def __init__(self, probe: Probe, typed: Typed, span_index: SpanIndex, scores: Floats) -> None:
        self._probe, self._span_index, self._decision = probe, span_index, Decision(probe)
        self._searched, self._typed, self._strings = DecisionGame(probe, 0, self._decision), typed, typed.new_probe()
        support = self._searched.side * scores
        if not self._decision.is_about_target:
            (surrogate := Surrogate(self._searched, LONG)).fit(self._searched.measured())
            support = surrogate.effects
        self._order = descending(support)

    def decision_is_firm(self) -> bool:
        """If a noisy classifier could decide otherwise on the text as it is, no edit can be said to change that."""
        return all(self._decision.stands(probe.original()) for probe in (self._probe, self._strings))

    def smallest_flip(self, rewrites: Sequence[Edit], calls: int) -> Edit | None:
        """By words changed. At a tie the removal wins, since a small LLM's rewrite is often nonsense.

        Mask tokens are the last resort, because no real text has them.
        """
        strings, removal = self._strings, self._searched.removal
        has_masks = strings is not self._probe and "mask" in self._probe.example.classifier.removals
        removed = self._searched.smallest_flip()
        if strings is not self._probe:
            removed = self._typed_flip(removed, calls - 1 - _CALLS_FOR_MASKS * has_masks, "delete")
        edits = [] if removed is None else [self._edit("remove", strings, removed, removal)]
        edits += [edit for edit in rewrites if self._decision.changes(self._probe.predict(_input(self._probe, edit)))]
        if not edits and has_masks and (masked := self._typed_flip(None, _CALLS_FOR_MASKS, "mask")) is not None:
            return self._edit("remove", strings, masked, "mask")
        return min(edits, key=_words_changed, default=None)

    def _typed_flip(self, searched: Masks | None, calls: int, removal: Removal) -> Masks | None:
        """What the search found may not hold as a string, or may have been aimed at another label."""
        game, order = DecisionGame(self._strings, calls, self._decision, removal), head_first(self._order, searched)
        if searched is not None:
            self._typed.look_for_noise(self._strings, searched, removal)
            if game.flips(searched[None])[0] and self._decision.is_about_target:
                return searched
        shorten_flip(game, order)
        if game.smallest_flip() is None:
            _climb_to_flip(game, order)
            shorten_flip(game, order)
        return game.smallest_flip()

    def enough(self) -> Edit | None:
        strings = self._typed.new_probe(drops_unread=True)
        game = DecisionGame(strings, _CALLS_FOR_ENOUGH, self._decision)
        whole = float(self._decision.probability(self._probe.original()))
        extent = whole if self._probe.example.classifier.gives_probabilities else self._probe.extent
        kept = _fewest_kept(game, self._order, whole - (1 - _STILL_SURE) * extent)
        return None if kept is None else self._edit("keep", strings, ~kept, game.removal)

    def _edit(self, kind: Literal["remove", "keep"], strings: Probe, removed: Masks, removal: Removal) -> Edit:
        self._typed.look_for_noise(strings, removed, removal)
        spans = self._span_index.spans(np.flatnonzero(~removed if kind == "keep" else removed).tolist())
        answer = _answer(self._probe, strings.logits(removed[None], removal)[0])
        texts = self._typed.texts(removed, removal, drops_unread=kind == "keep")
        return Edit(kind=kind, spans=spans, removal=removal, **texts, **answer)


def _climb_to_flip(game: DecisionGame, order: Indices) -> None:
    """Best-first search: the edit that came closest is tried with each unit in turn taken out or put back."""
    expanded: set[bytes] = set()
    while game.left and game.smallest_flip() is None:
        untried = [mask for mask in game.measured() if mask.tobytes() not in expanded]
        if not untried:
            return
        closest = untried[int(game.odds(np.array(untried)).argmin())]
        expanded.add(closest.tobytes())
        game.odds(closest ^ game.probe.masks(order[: game.left, None].tolist()))


def _fewest_kept(game: DecisionGame, order: Indices, least_probability: float) -> Masks | None:
    """The shortest head of the order that halving finds to be enough, less what it then can spare."""

    def suffices(kept: Masks) -> bool:
        logits = game.logits(~kept[None])[0]
        return game.decision.stands(logits) and bool(game.decision.probability(logits) >= least_probability)

    if game.probe.closed:  # it can ask nothing new, so the smallest set that was measured must do
        measured = [kept for kept in ~game.measured() if not kept.all()]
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


def rewrite(probe: Probe, span_index: SpanIndex, quote: str, replacement: str) -> Edit:
    source, spans = span_index.rewritten(quote, replacement)
    answer = _answer(probe, probe.predict(source))
    return Edit(kind="rewrite", spans=spans, replacement=replacement, text=source.text, pair=source.pair, **answer)


def _input(probe: Probe, edit: Edit) -> TextInput:
    return probe.example.source.model_copy(update={"text": edit.text, "pair": edit.pair})


def _words_changed(edit: Edit) -> int:
    return sum(max(len(spelled(span.text)), len(spelled(edit.replacement or ""))) for span in edit.spans)


def _answer(probe: Probe, logits: Floats) -> dict[str, Any]:
    return {"predicted": probe.decision(logits), "probability": float(probe.probability(logits))}
