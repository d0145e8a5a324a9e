"""A cue that acts in only some documents may be part of a phrase, need a place or a count, or need a partner.

The variants are ranked by how well they fit the cue's pairs. The best get pairs of their own, which tell them apart.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery.hosts import Slot, fill
from llm_explainer.auditing.discovery.variants import narrower
from llm_explainer.auditing.lab import Evidence, Lab, leading_label
from llm_explainer.auditing.merging import switches
from llm_explainer.auditing.rules.conditions import Condition, Cue
from llm_explainer.auditing.rules.passage import NUMBER, Passage, is_number
from llm_explainer.auditing.rules.toggling import MinimalPair
from llm_explainer.core.classifier import Floats

_PAIRS, _PAIRS_OF_A_VARIANT = 20, 5
_ROUNDS, _VARIANTS_A_ROUND = 4, 2
_STEADY = 0.9  # the share of the pairs' sum of squares that a constant effect explains, if no variant is needed
_BETTER = 0.45  # the most that a variant may leave of what the cue leaves unexplained
_STRONG_TEXTS = 3
_ENOUGH = 0.75  # of a phrase's effect, for a part to stand for it


@dataclass
class _Observations:
    """Pairs of texts, and the change that each made towards the cue's side.

    A trained shortcut may not add a constant, but take any text to the end of the scale. Then a pair's change is
    expected to be its `room`: how far the text without the cue was from that end.
    """

    lab: Lab
    corpus: Corpus
    cue: Evidence
    pairs: list[tuple[Passage, Passage]] = field(default_factory=list)
    changes: list[float] = field(default_factory=list)
    room: list[float] = field(default_factory=list)
    _switched: dict[Condition, list[float]] = field(default_factory=dict)

    @cached_property
    def sign(self) -> float:
        return float(np.sign(self.cue.effects[np.abs(self.cue.effects).argsort()[-_STRONG_TEXTS:]].sum()))

    def scores(self, texts: Sequence[Passage]) -> Floats:
        return self.sign * self.lab.scores(texts)[:, self.cue.label]

    def add(self, pairs: Sequence[tuple[Passage, Passage]]) -> None:
        scores = self.scores([text for pair in pairs for text in pair]).reshape(-1, 2)
        end = np.quantile(self.scores(self.corpus.texts[:100]), 0.95)
        for pair, (on, off) in zip(pairs, scores.tolist(), strict=True):
            if not np.isnan(on - off) and pair not in self.pairs:
                self.pairs.append(pair)
                self.changes.append(on - off)
                self.room.append(max(0, end - off))

    def unexplained(self, variant: Condition | None = None) -> float:
        """The sum of squares that is left by the cue, and the variant on top of it. The variant must do the most."""
        switched = np.array([self._column(each) for each in filter(None, (self.cue.condition, variant))])
        left = [np.inf]
        for rows in (switched, switched * self.room):
            weights = np.linalg.solve(rows @ rows.T + 1e-6 * np.eye(len(rows)), rows @ self.changes)
            if not variant or weights[1] > abs(weights[0]):
                left.append(round(float(((self.changes - weights @ rows) ** 2).sum()), 4))
        return min(left)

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
        seen = _Observations(lab, corpus, cue)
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
        partners = [*_needed_beside(seen, strongest[0][0], suspects), *_common_to_strong_texts(seen)]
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


def _needed_beside(seen: _Observations, text: Passage, suspects: Sequence[Condition]) -> list[Cue]:
    """Finds by bisection the shortest opening beside which the cue still acts. Its last word is needed."""
    condition = seen.cue.condition
    own = list(condition.occurrences(text))
    others = [n for n, (a, b) in enumerate(text.spans) if not any(a < end and start < b for start, end in own)]

    def effect(kept: int) -> float:
        on = text.without(text.spans[n] for n in others[kept:])
        off = on.without(list(condition.occurrences(on)))
        return float(np.nan_to_num(np.subtract(*seen.scores([on, off])))) if off.is_readable else 0.0

    low, high = 0, len(others)
    if not others or (whole := effect(high)) <= 0:
        return []
    if min(effect(1), effect(2), np.median(seen.changes)) > whole / 2:  # it acts alone, and in most texts
        return []
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if effect(middle) > whole / 2 else (middle, high)
    if effect(high) - effect(low) < whole / 2:
        return []
    token, (start, end) = text.tokens[others[low]], text.spans[others[low]]
    covering = [each for each in suspects if any(a < end and start < b for a, b in each.occurrences(text))]
    phrase = " ".join(text[text.spans[max(0, others[low] - 1)][0] : end].lower().split())
    return [Cue(words=(NUMBER if is_number(token) else token[:200],)), Cue(words=(phrase[-100:],)), *covering]


def _common_to_strong_texts(seen: _Observations) -> list[Cue]:
    """The few words that nearly all the texts have in which the cue did much, and the fewest others have."""
    strong = [off for (_, off), change in zip(seen.pairs, seen.changes, strict=True) if change > max(seen.changes) / 2]
    counts = Counter(token for text in strong for token in dict.fromkeys(text.tokens) if token.isalpha())
    shared = [token for token, count in counts.items() if count >= max(_STRONG_TEXTS, 0.75 * len(strong))]
    return [Cue(words=(token[:200],)) for token in sorted(shared, key=lambda token: seen.corpus.frequencies[token])[:3]]


def shortened(lab: Lab, slots: Sequence[Slot], condition: Condition) -> Condition:
    """A phrase without the words at its ends that it does not need, as "but I" may be only "but".

    Two words that do no more together than apart are no phrase, and the stronger one is kept.
    """
    if condition.kind != "phrase" or condition.at_least > 1 or not slots:
        return condition
    phrase = Passage(condition.words[0])
    parts = [phrase[phrase.spans[1][0] :], phrase[: phrase.spans[-2][1]]]
    whole, *others = fill(lab, slots, [phrase, *parts]).mean(axis=1)
    shares = [other[leading_label(whole)] / (whole[leading_label(whole)] or np.inf) for other in others]
    if max(*shares, sum(shares) if len(phrase.spans) == 2 else 0) < _ENOUGH or NUMBER in phrase:
        return condition
    return shortened(lab, slots, condition.changed(words=(parts[int(np.argmax(shares))],)))
