"""A cue that acts in only some documents may be part of a phrase, need a place or a count, or need a partner.

The variants are ranked by how well they fit the cue's pairs. The best get pairs of their own, which tell them apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery.variants import narrower
from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.merging import switches
from llm_explainer.auditing.rules.conditions import Condition, Cue
from llm_explainer.auditing.rules.passage import NUMBER, Passage, is_number
from llm_explainer.auditing.rules.toggling import MinimalPair

_PAIRS, _PAIRS_OF_A_VARIANT = 20, 5
_ROUNDS, _VARIANTS_A_ROUND = 4, 2
_STEADY = 0.9  # the share of the pairs' sum of squares that a constant effect explains, if no variant is needed
_BETTER = 0.45  # the most that a variant may leave of what the cue leaves unexplained
_STRONG_TEXTS = 3


@dataclass
class _Observations:
    """Pairs of texts, and the change that each made towards the cue's side."""

    lab: Lab
    cue: Evidence
    pairs: list[tuple[Passage, Passage]] = field(default_factory=list)
    changes: list[float] = field(default_factory=list)
    _switched: dict[Condition, list[float]] = field(default_factory=dict)

    def add(self, pairs: Sequence[tuple[Passage, Passage]]) -> list[float]:
        sign = np.sign(self.cue.effects[np.abs(self.cue.effects).argsort()[-_STRONG_TEXTS:]].sum())
        changes = [float(change) for change in sign * self.lab.changes(pairs)[:, self.cue.label]]
        for pair, change in zip(pairs, changes, strict=True):
            if not np.isnan(change) and pair not in self.pairs:
                self.pairs.append(pair)
                self.changes.append(change)
        return changes

    def unexplained(self, variant: Condition | None = None) -> float:
        """The sum of squares that is left by the cue, and the variant on top of it. The variant must do the most."""
        columns = np.transpose([self._column(each) for each in filter(None, (self.cue.condition, variant))])
        weights = np.linalg.solve(columns.T @ columns + 1e-6 * np.eye(columns.shape[1]), columns.T @ self.changes)
        if variant and weights[1] <= abs(weights[0]):
            return np.inf
        return round(float(((self.changes - columns @ weights) ** 2).sum()), 4)

    def _column(self, condition: Condition) -> list[float]:
        known = self._switched.setdefault(condition, [])
        known += switches(condition, self.pairs[len(known) :]).tolist()
        return known


def refine(
    lab: Lab, corpus: Corpus, conditions: Sequence[Condition], suspects: Sequence[Condition]
) -> Iterator[Condition]:
    found: list[Condition] = []
    for condition in conditions:
        (cue,) = lab.measure(corpus, [condition], _PAIRS)
        if len(cue.pairs) < _STRONG_TEXTS or not cue.effects.any():
            continue
        seen = _Observations(lab, cue)
        seen.add([pair[:2] for pair in cue.pairs])
        if seen.unexplained() < (1 - _STEADY) * np.square(seen.changes).sum():
            continue
        if any(seen.unexplained(earlier) < 0.2 * seen.unexplained() for earlier in found):
            continue
        if variant := _best_variant(corpus, seen, suspects):
            found.append(variant)
            yield variant


def _best_variant(corpus: Corpus, seen: _Observations, suspects: Sequence[Condition]) -> Condition | None:
    condition = seen.cue.condition
    strongest = [seen.pairs[n] for n in np.argsort(seen.changes)[::-1][:_STRONG_TEXTS]]
    variants = [*narrower(condition, [on for on, _ in strongest])]
    variants += [suspect for suspect in suspects if switches(suspect, strongest).sum() > 1]
    variants = [variant for variant in dict.fromkeys(variants) if variant != condition]
    best = _compete(corpus, seen, variants)
    if not condition.form and (best is None or seen.unexplained(best) > 0.15 * seen.unexplained()):
        partners = _partners(corpus, seen, strongest[0][0], suspects)
        best = _compete(corpus, seen, [*variants, *(Condition.of_cues(condition, partner) for partner in partners)])
    return best


def _compete(corpus: Corpus, seen: _Observations, variants: Sequence[Condition]) -> Condition | None:
    tried: set[Condition] = set()
    for _ in range(_ROUNDS):
        ranked = sorted(variants, key=seen.unexplained)
        # A partner that is one of a family fits the cue's other pairs badly, so its own pairs must speak for it.
        partnered = [each for each in ranked if each.together_with and each not in tried][:1] if not tried else []
        fitting = [each for each in ranked if seen.unexplained(each) < 1.4 * _BETTER * seen.unexplained()]
        close = [each for each in fitting if seen.unexplained(each) <= 1.5 * seen.unexplained(ranked[0]) + 1e-3]
        if not (chosen := [each for each in close if each not in tried][:_VARIANTS_A_ROUND] + partnered):
            break
        for variant in chosen:
            tried.add(variant)
            seen.add([*_telling_pairs(corpus, seen.cue.condition, variant)])
    best = min(variants, key=seen.unexplained, default=None)
    limit = 1.5 * _BETTER if best and best.together_with else _BETTER
    return best if best and best in tried and seen.unexplained(best) < limit * seen.unexplained() else None


def _telling_pairs(corpus: Corpus, cue: Condition, variant: Condition) -> Iterator[tuple[Passage, Passage]]:
    """The variant's own pairs, and any controls in which the cue changes although the variant does not."""
    pair: MinimalPair
    for _, pair in corpus.pairs(variant, _PAIRS_OF_A_VARIANT):
        yield pair.on, pair.off
        if variant.where != cue.where or variant.together_with:
            yield pair.control_on, pair.control_off


def _partners(corpus: Corpus, seen: _Observations, text: Passage, suspects: Sequence[Condition]) -> list[Cue]:
    """Finds by bisection the shortest opening beside which the cue still acts. Its last word is needed."""
    condition = seen.cue.condition
    own = list(condition.occurrences(text))
    others = [n for n, (a, b) in enumerate(text.spans) if not any(a < end and start < b for start, end in own)]

    def effect(kept: int) -> float:
        on = text.without(text.spans[n] for n in others[kept:])
        off = on.without(list(condition.occurrences(on)))
        if not off.is_readable:
            return 0.0
        sign = np.sign(seen.lab.changes([(text, text.without(own))])[0, seen.cue.label])
        return float(sign * np.nan_to_num(seen.lab.changes([(on, off)])[0, seen.cue.label]))

    low, high = 0, len(others)
    if (
        not others
        or not (whole := effect(high))
        or (effect(1) > whole / 2 and effect(2) > whole / 2 and _acts_alone(seen))
    ):
        return []
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if effect(middle) > whole / 2 else (middle, high)
    if effect(high) - effect(low) < whole / 2:
        return []
    token, (start, end) = text.tokens[others[low]], text.spans[others[low]]
    covering = [each for each in suspects if any(a < end and start < b for a, b in each.occurrences(text))]
    phrase = " ".join(text[text.spans[max(0, others[low] - 1)][0] : end].lower().split())
    return [Cue(words=(NUMBER if is_number(token) else token,)), Cue(words=(phrase[-100:],)), *covering]


def _acts_alone(seen: _Observations) -> bool:
    return bool(np.median(seen.changes) > max(seen.changes) / 2)
