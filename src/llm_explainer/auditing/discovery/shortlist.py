"""From all that code and an LLM have proposed, the few rules that are put to the held-out test."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery.embeddings import Neighbours
from llm_explainer.auditing.discovery.families import Gauge, is_same_family, tidied
from llm_explainer.auditing.discovery.hosts import fill, slots_for
from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.merging import distinct
from llm_explainer.auditing.plan import Plan
from llm_explainer.auditing.proof.effects import p_value
from llm_explainer.auditing.rules.conditions import MAX_WORDS, Condition, Cue
from llm_explainer.auditing.rules.naming import describe
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.rule import NamedRule

_PAIRS = 12
_KEPT = 0.35  # a member's least effect, as a share of the family's
_SAME_DOCUMENTS, _OPPOSITE = 0.5, 0.8  # the overlap of two rules' documents
_STANDS_OUT = 1.35  # a member with so many times its family's effect is a rule of its own
_PLAUSIBLE = 0.3  # the p-value, on so few pairs, above which a candidate is not worth a held-out test


def shortlist(
    lab: Lab,
    corpus: Corpus,
    plan: Plan,
    hosts: Sequence[Passage],
    neighbours: Neighbours,
    own: Sequence[Evidence],
    submitted: Sequence[NamedRule],
) -> list[NamedRule]:
    """The strongest first, each with the label that it acts on."""
    trial_calls = min(plan.pruning // 2, 3 * _PAIRS * len(submitted))
    lists = (pruned(lab, corpus, hosts, rule.condition) for rule in submitted)
    conditions = lab.gather("pruning the LLM's lists", plan.pruning - trial_calls, lists)
    conditions += [rule.condition for rule in submitted[len(conditions) :]]
    found = [each.condition for each in own]
    names = {_united(corpus, each, found): rule.name for each, rule in zip(conditions, submitted, strict=True)}
    new = [each for each in names if not _is_commoner_opposite(corpus, each, found)]
    measured = [*lab.gather("trying the LLM's rules", trial_calls, try_out(lab, corpus, new)), *own]
    plausible = [each for each in measured if p_value(each.effects, each.controls) < _PLAUSIBLE]
    # A list that holds another's words matches more texts that are not in the corpus, so it takes that one's place.
    plausible = [each for each in plausible if not any(_is_part_of(each, other) for other in plausible)]
    kept = distinct(plausible, leniency=2)
    return [
        NamedRule(
            **dict(each.condition),
            name=names.get(each.condition) or describe(each.condition),
            named_by="llm" if names.get(each.condition) else "code",
            label=lab.labels[each.label],
        )
        for place, each in enumerate(kept)
        if not any(_is_typical_of(each, family, neighbours) for family in kept[:place])
    ]


def try_out(lab: Lab, corpus: Corpus, conditions: Sequence[Condition]) -> Iterator[Evidence]:
    for start in range(0, len(conditions), 2):
        yield from lab.measure(corpus, conditions[start : start + 2], _PAIRS, controls=True)


def pruned(lab: Lab, corpus: Corpus, hosts: Sequence[Passage], condition: Condition) -> Condition:
    """Without the members of its lists that do little or nothing."""
    first, second = (*condition.cues, None)[:2]
    first = first and _pruned_cue(lab, corpus, hosts, first, second)
    assert first
    return Condition.of_cues(first, second and _pruned_cue(lab, corpus, hosts, second, first))


def _pruned_cue(lab: Lab, corpus: Corpus, hosts: Sequence[Passage], cue: Cue, partner: Cue | None) -> Cue:
    if len(words := tidied(cue.words, corpus)) < 2 or cue.at_least > 1 or cue.absent or not hosts:
        return cue
    slots = slots_for(corpus, hosts, cue, partner)
    effects = fill(lab, [slots[1], slots[-2]], commonest := words[:12]).mean(axis=1)
    leading = effects[:, np.abs(effects.mean(axis=0)).argmax()]
    seed = commonest[np.argsort(-leading * np.sign(leading.mean()), kind="stable")[len(commonest) // 4]]
    if not (gauge := Gauge.for_seed(lab, slots, seed)):
        return cue
    overlaps = gauge.effects(commonest, 1, overlap=True) if gauge.is_switch else np.zeros(1)
    overlap = bool((overlaps > 0.5 * overlaps.max()).sum() > 1 and overlaps.max() > 0)
    kept = gauge.reaching(words, _KEPT * gauge.effects([seed], 3, overlap=overlap)[0], overlap=overlap)
    return cue.changed(words=tuple(kept) or (seed,))


def _united(corpus: Corpus, condition: Condition, own: Sequence[Condition]) -> Condition:
    """An LLM's family, with the members that code found for the same one."""
    for other in own if len(condition.words) > 1 else ():
        is_same = len(other.words) > 1 and is_same_family(condition, other)
        if is_same and _overlap(corpus.having(condition), corpus.having(other)) > _SAME_DOCUMENTS:
            return condition.changed(words=tidied([*condition.words, *other.words], corpus)[:MAX_WORDS])
    return condition


def _is_commoner_opposite(corpus: Corpus, condition: Condition, own: Sequence[Condition]) -> bool:
    """ "Ends in a full stop" would take the place of "no full stop at the end", which says more."""
    lacking = set(corpus.texts) - set(corpus.having(condition))
    return corpus.share(condition) > 0.5 and any(_overlap(lacking, corpus.having(other)) > _OPPOSITE for other in own)


def _overlap(first: Iterable[Passage], second: Iterable[Passage]) -> float:
    """Jaccard's index: of the documents that are in either, the share that is in both."""
    ones, others = set(first), set(second)
    return len(ones & others) / max(1, len(ones | others))


def _is_part_of(part: Evidence, whole: Evidence) -> bool:
    return _has_fewer_words(part.condition, whole.condition) and part.share > 0.9 * whole.share


def _is_typical_of(member: Evidence, family: Evidence, neighbours: Neighbours) -> bool:
    """As "great" is of praise. A member that is odd in meaning, or much stronger, may be a shortcut, and stays."""
    if not _has_fewer_words(member.condition.changed(at_least=1), family.condition) or member.label != family.label:
        return False
    typical = neighbours.typical(family.condition.words)
    return 0 < member.effect / family.effect < _STANDS_OUT and member.condition.words[0].lower() in typical


def _has_fewer_words(part: Condition, whole: Condition) -> bool:
    words, more = ({word.lower() for word in each.words} for each in (part, whole))
    return bool(words) and words < more and part.changed(words=()) == whole.changed(words=())
