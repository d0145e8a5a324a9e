"""Measuring written rules on a classifier, with no search and no LLM, and holding each to its `must`."""

from collections.abc import Sequence

import numpy as np

from llm_explainer.auditing import gates
from llm_explainer.auditing.affording import Prices
from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.documents import in_random_order, joined
from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.options import CorpusOptions
from llm_explainer.auditing.preparation import SETUP_CALLS, open_meter, prepare
from llm_explainer.auditing.proof.effects import ends_of, example_of
from llm_explainer.auditing.result import Check, CheckedRule
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.rule import WrittenRule
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.classifier import find_label
from llm_explainer.core.errors import CallLimitReached, InputError
from llm_explainer.core.options import Settings
from llm_explainer.explainers.fitting import classifiers_share
from llm_explainer.metering.meter import MeterOptions
from llm_explainer.runs.intake import Intake

_PAIRS, _PAIRS_IN_DOUBT = 80, 640
_CALLS_PER_PAIR = 4
_MOST_DOCUMENTS = 20_000


def run_check(rules: Sequence[WrittenRule], intake: Intake, model: Model | None, settings: Settings) -> Check:
    seed, most_pairs = settings[CorpusOptions].seed, _pairs_within(settings[MeterOptions].call_limit, rules)
    cap = settings[MeterOptions].max_cost
    if cap is not None and (prices := Prices.find(model, settings, in_random_order(intake, seed))):
        calls = classifiers_share(cap, prices.whole, beside_an_llm=False) / prices.whole.expected
        most_pairs = min(most_pairs, max(2 * gates.FEWEST_PAIRS, _affordable_pairs(int(calls), rules)))
    with (
        open_meter(settings, None) as (folder, meter),
        prepare(intake, model, settings, folder, meter, reads_labels=False) as prepared,
    ):
        lab, distinct = prepared.lab, list(dict.fromkeys(map(joined, prepared.documents)))
        texts, checked = [Passage(text) for text in distinct[:_MOST_DOCUMENTS]], []
        # A word must not matter in the first sentence even if it matters as much elsewhere.
        corpora = {strict: Corpus(texts, seed, strict_controls=strict) for strict in (True, False)}
        labels = [_label(lab, rule) for rule in rules]
        for number, (rule, (label, sign)) in enumerate(zip(rules, labels, strict=True), 1):
            with lab.stage(f"checking rule {number} of {len(rules)}"):
                checked.append(_checked(lab, corpora[rule.must != "not matter"], rule, label, sign, most_pairs))
        notes = list(prepared.notes)
        if len(texts) < len(distinct):
            notes.append(f"The rules were measured on {len(texts):,} of the documents, drawn at random.")
        if lab.answers.failures:
            notes.append(f"The classifier failed on {len(lab.answers.failures):,} texts, which are left out.")
        return Check(
            classifier=lab.info.name,
            documents=len(texts),
            rules=tuple(checked),
            classifier_calls=lab.answers.calls,
            output=lab.info.output,
            usd=meter.ledger.committed,
            notes=tuple(notes),
        )


def _pairs_within(limit: int | None, rules: Sequence[WrittenRule]) -> int:
    """The most minimal pairs for one measurement."""
    before, per_pair = _calls(rules)
    if limit is not None and limit < (least := before + 2 * gates.FEWEST_PAIRS * per_pair):
        raise CallLimitReached(f"the --call-limit of {limit:,} is too low: these rules need at least {least:,} calls")
    return _PAIRS_IN_DOUBT if limit is None else min(_PAIRS_IN_DOUBT, _affordable_pairs(limit, rules))


def _affordable_pairs(calls: int, rules: Sequence[WrittenRule]) -> int:
    before, per_pair = _calls(rules)
    return (calls - before) // per_pair


def _calls(rules: Sequence[WrittenRule]) -> tuple[int, int]:
    """Those that any check takes, and those that each further pair adds."""
    members = [len(gates.members_of(rule)) for rule in rules]
    per_pair = _CALLS_PER_PAIR * max(1, sum(1 + min(gates.SUSPECTS, count) for count in members))
    return SETUP_CALLS + 2 * gates.SCREENING_PAIRS * sum(members), per_pair


def _label(lab: Lab, rule: WrittenRule) -> tuple[int | None, int]:
    """The watched label that a rule is measured on, and -1 if the rule names the other one of two."""
    if rule.label is None:
        return None, 1
    try:
        name = lab.info.labels[find_label(lab.info, rule.label)]
    except InputError as error:
        raise InputError(f"the rule {rule.name!r}: {error}; give the audit's --labels, or change the label") from None
    if name in lab.labels:
        return lab.labels.index(name), 1
    if len(lab.info.labels) == 2 and lab.info.has_rivals:
        return 0, -1
    raise InputError(f"the rule {rule.name!r} is about the label {name!r}; leave --target out")


def _checked(lab: Lab, corpus: Corpus, rule: WrittenRule, label: int | None, sign: int, most_pairs: int) -> CheckedRule:
    def measured(pairs: int) -> Evidence:
        return lab.measure(corpus, [rule.condition], pairs, controls=True, label=label)[0]

    evidence, earlier = measured(usual_pairs := min(_PAIRS, most_pairs)), rule.measured
    if gates.is_in_doubt(lab, rule, evidence):
        evidence = measured(most_pairs)
    if earlier and sign < 0:
        low, high = earlier.interval
        earlier = earlier.model_copy(update={"effect": -earlier.effect, "interval": (-high, -low)})
    is_measured, is_clear = len(evidence.pairs) >= gates.FEWEST_PAIRS, gates.is_clear(lab, evidence)
    keeps_sign = earlier is None or bool(np.sign(earlier.effect) == np.sign(evidence.effect))
    problem = gates.problem_of(lab, rule, evidence, keeps_sign)
    return CheckedRule(
        **dict(rule.condition),
        name=rule.name,
        named_by=rule.named_by,
        label=lab.labels[evidence.label],
        must=rule.must,
        earlier=earlier,
        effect=evidence.effect if is_measured else None,
        interval=ends_of(evidence.effects) if is_measured else None,
        control=evidence.controls.mean() if is_measured else None,
        pairs=len(evidence.pairs),
        documents=len(corpus.having(rule.condition)),
        share=evidence.share,
        confirmed=is_clear and keeps_sign,
        problem=problem or gates.member_that_matters(lab, corpus, rule, label, usual_pairs),
        example=example_of(lab, evidence) if is_clear else None,
    )
