"""From minimal pairs to a claim: an effect, its interval, and how easily chance could have given it.

If a rule does nothing, each pair's change is as likely to have either sign. So sum(x) / sqrt(sum(x^2)) is close to
normal, whatever the changes' distribution. A rule must pass that test twice: against nothing, and against its controls.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.rule import BeforeAndAfter, Version
from llm_explainer.core.classifier import Floats, from_log_odds
from llm_explainer.faithfulness.statistics import interval_of

FALSE_DISCOVERIES = 0.05
_ROUNDING = 1e-4  # in log-odds; answers this close differ only by their batch


def chance_of(values: Floats) -> float:
    """The two-sided p-value of their mean."""
    values = np.where(np.abs(values) < _ROUNDING, 0, values)
    size = float(np.sqrt(values @ values))
    return 2 * NormalDist().cdf(-abs(float(values.sum())) / size) if size else 1.0


def p_value(effects: Floats, controls: Floats) -> float:
    excess = effects - controls
    return max(chance_of(effects), chance_of(excess)) if effects.sum() * excess.sum() > 0 else 1.0


def discoveries(tested: Sequence[Evidence]) -> list[tuple[Evidence, float]]:
    """With their p-values. The procedure is Benjamini and Yekutieli's, which allows for rules that overlap."""
    from scipy.stats import false_discovery_control

    values = [p_value(each.effects, each.controls) for each in tested]
    adjusted = false_discovery_control(values, method="by") if values else []
    return [(each, p) for each, p, q in zip(tested, values, adjusted, strict=True) if q <= FALSE_DISCOVERIES]


def ends_of(values: Floats) -> tuple[float, float]:
    """Of the mean's 95% interval. It takes two values."""
    interval = interval_of(values)
    assert interval.low is not None and interval.high is not None
    return interval.low, interval.high


def has_rule(evidence: Evidence) -> list[bool]:
    """For each pair, whether its document had the rule by itself."""
    return [evidence.condition.applies_to(document) for document in evidence.documents]


def example_of(lab: Lab, evidence: Evidence) -> BeforeAndAfter:
    """A pair with at least the rule's usual effect: a real occurrence if possible, one that flips, and a short one."""
    sign, natural = np.sign(evidence.effect), has_rule(evidence)
    flips = [len(set(lab.decisions(pair[:2], evidence.label))) > 1 for pair in evidence.pairs]
    typical = sign * evidence.effects >= min(abs(evidence.effect), np.median(sign * evidence.effects)) - _ROUNDING
    best = min(
        np.flatnonzero(typical).tolist(), key=lambda n: (not natural[n], not flips[n], len(evidence.pairs[n].on))
    )
    on, off = (_version(lab, text, evidence.label) for text in evidence.pairs[best][:2])
    if natural[best]:
        return BeforeAndAfter(before=on, after=off, edit="taken out")
    return BeforeAndAfter(before=off, after=on, edit="put in")


def _version(lab: Lab, text: Passage, label: int) -> Version:
    first, *second = map(str, text.segments)
    probability = float(from_log_odds(lab.info, lab.scores([text])[0, label]))
    predicted = str(lab.decisions([text], label)[0])
    return Version(text=first, pair=next(iter(second), None), probability=probability, predicted=predicted)
