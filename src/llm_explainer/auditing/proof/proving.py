"""The held-out test of the candidates, and what is then counted for the rules that pass."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.documents import Documents
from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.merging import distinct
from llm_explainer.auditing.proof.decisions import Case, Impact, impact_of
from llm_explainer.auditing.proof.effects import discoveries, ends_of, example_of, has_rule
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.rule import NamedRule, Rule

MOST_RULES = 15
_PAIRS, _FEWEST_PAIRS, _MOST_CANDIDATES = 40, 20, 24
_NEGLIGIBLE = 0.01  # of the strongest rule's strength


def put_to_test(lab: Lab, held_out: Corpus, candidates: Sequence[NamedRule], calls: int) -> list[Evidence]:
    """The candidates and their labels are fixed before any held-out document is edited."""
    pairs = int(np.clip(calls / 2 / _MOST_CANDIDATES, _FEWEST_PAIRS, _PAIRS))

    def measured(rule: NamedRule) -> Evidence:
        return lab.measure(held_out, [rule.condition], pairs, controls=True, label=lab.labels.index(str(rule.label)))[0]

    return lab.gather("testing on held-out documents", calls, map(measured, candidates[:_MOST_CANDIDATES]))


def prove(
    lab: Lab, held_out: Corpus, documents: Documents, names: Sequence[NamedRule], tested: Sequence[Evidence], calls: int
) -> tuple[list[Rule], list[Impact]]:
    passed = discoveries(tested)
    p_values, by_condition = {each.condition: p for each, p in passed}, {rule.condition: rule for rule in names}
    having: dict[object, list[int]] = {condition: [] for condition in p_values}
    with lab.stage("counting the documents that have each rule"):
        for number, document in enumerate(documents.classified):
            text = Passage(document.text)
            for condition in p_values:
                having[condition] += [number] * condition.applies_to(text)
    total = len(documents.classified)
    kept = distinct(replace(each, share=len(having[each.condition]) / total) for each, _ in passed)
    kept = [each for each in kept if each.strength >= _NEGLIGIBLE * kept[0].strength or not each.share][:MOST_RULES]
    rules, impacts = [], []
    with lab.stage("counting the decisions that turn on each rule"):
        last_call = lab.answers.calls + calls
        for done, evidence in enumerate(kept):
            own = [documents.classified[number] for number in having[evidence.condition]]
            decisions = lab.decisions([each.text for each in own], evidence.label)
            cases = [Case(Passage(each.text), str(said), each.truth) for each, said in zip(own, decisions, strict=True)]
            share = (last_call - lab.answers.calls) // (len(kept) - done)
            impacts.append(impact_of(lab, held_out, evidence, cases, share))
            rules.append(_rule(lab, by_condition[evidence.condition], evidence, p_values[evidence.condition], len(own)))
    counted = [{"decisions": round(impact.turned), "is_exact": impact.is_exact} for impact in impacts]
    return [rule.changed(**counts) for rule, counts in zip(rules, counted, strict=True)], impacts


def _rule(lab: Lab, named: NamedRule, evidence: Evidence, p_value: float, documents: int) -> Rule:
    natural = np.array(has_rule(evidence))
    taken_out, put_in = (evidence.effects[side].mean() if side.any() else None for side in (natural, ~natural))
    return Rule(
        **dict(named),
        effect=evidence.effect,
        interval=ends_of(evidence.effects),
        control=evidence.controls.mean(),
        taken_out=taken_out,
        put_in=put_in,
        pairs=len(evidence.pairs),
        p_value=p_value,
        documents=documents,
        share=evidence.share,
        strength=evidence.strength,
        example=example_of(lab, evidence),
    )
