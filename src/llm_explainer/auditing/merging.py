"""Rules that say the same are one rule: the strongest of them."""

from collections.abc import Iterable, Sequence

import numpy as np

from llm_explainer.auditing.lab import Evidence
from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.auditing.rules.passage import Passage, tokens_of
from llm_explainer.auditing.rules.patterns import PATTERNS
from llm_explainer.core.classifier import Floats

_OWN_SHARE = 0.5  # of its effect, which stronger rules must leave unexplained for a rule to stand by itself
_SIMPLER = 0.88  # of two rules that are about as strong, the simpler one is kept


def switches(condition: Condition, pairs: Iterable[Sequence[Passage]]) -> Floats:
    """1 for each pair whose first text alone has the condition, -1 if the second alone has it, and else 0."""
    return np.array([condition.applies_to(on) - condition.applies_to(off) for on, off, *_ in pairs], dtype=float)


def distinct(candidates: Iterable[Evidence], leniency: float = 1) -> list[Evidence]:
    """Strongest first. "Japan" gives way to the countries, and a word to the phrase in which alone it acts."""
    kept: list[Evidence] = []
    for candidate in sorted(candidates, key=lambda each: -each.strength * _SIMPLER ** _extras(each.condition)):
        if candidate.effect and _own_share(candidate, kept) >= _OWN_SHARE / leniency:
            kept.append(candidate)
    return sorted(kept, key=lambda each: -each.strength)


def _extras(condition: Condition) -> int:
    """How many things a condition demands beyond one word, or one usual pattern."""
    is_phrase = bool(condition.words) and len(tokens_of(condition.words[0])) > 1
    is_unusual = bool(condition.pattern) and condition.pattern not in PATTERNS.values()
    return is_phrase + is_unusual + bool(condition.where) + bool(condition.together_with)


def _own_share(candidate: Evidence, stronger: Sequence[Evidence]) -> float:
    """A pair that also switches a stronger rule is credited to that rule, up to its usual effect."""
    sign, credit = np.sign(candidate.effect), np.zeros(len(candidate.pairs))
    for rule in stronger:
        credit += sign * rule.changes[:, candidate.label].mean() * switches(rule.condition, candidate.pairs)
    own = (sign * candidate.effects - credit.clip(0)).mean()
    return float(own / abs(candidate.effect))
