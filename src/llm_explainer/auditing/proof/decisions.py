"""How many decisions and errors turn on a rule, found by taking it out of the documents that have it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.rules.passage import Passage


class Case(NamedTuple):
    """A document that has the rule. `truth` is its label, if it has one that the decision can be set against."""

    text: Passage
    decision: str
    truth: str | None


@dataclass
class Impact:
    """`blamed` counts the errors that the rule pushes the wrong way, and `mended` those that come right without it."""

    turned: float = 0.0
    blamed: int = 0
    mended: float = 0.0
    broken: float = 0.0
    is_exact: bool = True
    mended_is_exact: bool = True
    mended_texts: set[str] = field(default_factory=set)


def impact_of(lab: Lab, corpus: Corpus, rule: Evidence, cases: Sequence[Case], calls: int) -> Impact:
    """The cases are in a random order. Where there are more than `calls` allows, each kind of case is sampled."""
    label, groups = lab.labels[rule.label], defaultdict(list)
    for case in cases:
        goes_along = (case.decision == label) == (rule.effect > 0)
        is_wrong_about_label = case.truth is not None and (case.truth == label) != (case.decision == label)
        groups["blamed" if goes_along and is_wrong_about_label else "along" if goes_along else "against"].append(case)
    impact, left = (
        Impact(blamed=len(groups["blamed"])),
        calls // (2 if any(c.is_length for c in rule.condition.cues) else 1),
    )
    for name, share in (("blamed", 0.55), ("against", 0.15), ("along", 1)):
        size = left if len(cases) <= calls // 2 else max(1, int(share * left))
        sample, group = groups[name][: max(0, size)], groups[name]
        left -= len(sample)
        counts = _count(lab, corpus, rule, sample, impact.mended_texts)
        scale = len(group) / len(sample) if sample else 0
        impact.turned += scale * counts["turned"]
        impact.broken += scale * counts["broken"]
        impact.is_exact &= counts["answered"] == len(group)
        if name == "blamed":
            impact.mended, impact.mended_is_exact = scale * counts["mended"], counts["answered"] == len(group)
    return impact


def _count(lab: Lab, corpus: Corpus, rule: Evidence, cases: Sequence[Case], mended: set[str]) -> Counter[str]:
    """A text that cannot lose the rule, or that the classifier then fails on, is not `answered`."""
    made = [(case, corpus.toggler.pair(rule.condition, case.text, corpus.random(case.text))) for case in cases]
    pairs = [(case, pair) for case, pair in made if pair]
    decisions = lab.decisions([text for _, pair in pairs for text in pair[:2]], rule.label)
    counts: Counter[str] = Counter()
    # A shortened text has lost content too. It counts only if repeating its own words restores the decision.
    for (case, _), with_rule, without in zip(pairs, decisions[::2], decisions[1::2], strict=True):
        counts["answered"] += None not in (with_rule, without)
        if with_rule == case.decision and without not in (None, case.decision):
            counts.update(turned=1, mended=without == case.truth, broken=case.decision == case.truth)
            mended.update([case.text] if without == case.truth else [])
    return counts
