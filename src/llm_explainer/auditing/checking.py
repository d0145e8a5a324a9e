"""Measuring written rules on a classifier, with no search and no LLM, and holding each to its `must`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.documents import joined
from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.options import CorpusOptions
from llm_explainer.auditing.preparation import SETUP_CALLS, open_meter, prepare
from llm_explainer.auditing.proof.effects import FALSE_DISCOVERIES, ends_of, example_of, p_value
from llm_explainer.auditing.result import Check, CheckedRule
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.rule import WrittenRule
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.classifier import find_label
from llm_explainer.core.errors import CallLimitReached, InputError
from llm_explainer.core.options import Settings
from llm_explainer.metering.meter import MeterOptions
from llm_explainer.runs.intake import Intake

_PAIRS, _FEWEST_PAIRS = 80, 10
_CALLS_PER_PAIR = 4
_MOST_DOCUMENTS = 20_000


def run_check(rules: Sequence[WrittenRule], intake: Intake, model: Model | None, settings: Settings) -> Check:
    seed, pairs = settings[CorpusOptions].seed, _pairs_within(settings[MeterOptions].call_limit, len(rules))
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
                corpus = corpora[rule.must != "not matter"]
                (evidence,) = lab.measure(corpus, [rule.condition], pairs, controls=True)
                checked.append(_judged(lab, rule, replace(evidence, wanted_label=label), sign, len(texts)))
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
            usd=meter.ledger.committed,
            notes=tuple(notes),
        )


def _pairs_within(limit: int | None, rules: int) -> int:
    per_pair = _CALLS_PER_PAIR * max(1, rules)
    if limit is not None and limit < (least := SETUP_CALLS + 2 * _FEWEST_PAIRS * per_pair):
        raise CallLimitReached(f"the --call-limit of {limit:,} is too low: these rules need at least {least:,} calls")
    return _PAIRS if limit is None else min(_PAIRS, (limit - SETUP_CALLS) // per_pair)


def _label(lab: Lab, rule: WrittenRule) -> tuple[int | None, int]:
    """The watched label that a rule is measured on, and -1 if the rule names the other one of two."""
    if rule.label is None:
        return None, 1
    try:
        name = lab.info.labels[find_label(lab.info, rule.label)]
    except InputError as error:
        raise InputError(f"the rule {rule.name!r}: {error}; change the rule's label") from None
    if name in lab.labels:
        return lab.labels.index(name), 1
    if len(lab.info.labels) == 2 and lab.info.activation == "softmax":
        return 0, -1
    raise InputError(f"the rule {rule.name!r} is about the label {name!r}; leave --target out")


def _judged(lab: Lab, rule: WrittenRule, evidence: Evidence, sign: int, documents: int) -> CheckedRule:
    label, earlier = lab.labels[evidence.label], rule.measured
    if earlier and sign < 0:
        low, high = earlier.interval
        earlier = earlier.model_copy(update={"effect": -earlier.effect, "interval": (-high, -low)})
    is_measured = len(evidence.pairs) >= _FEWEST_PAIRS
    level = FALSE_DISCOVERIES / (len(lab.labels) if rule.label is None else 1)
    is_clear = is_measured and p_value(evidence.effects, evidence.controls) <= level
    keeps_sign = earlier is None or np.sign(earlier.effect) == np.sign(evidence.effect)
    return CheckedRule(
        **dict(rule.condition),
        name=rule.name,
        named_by=rule.named_by,
        label=label,
        must=rule.must,
        earlier=earlier,
        effect=evidence.effect if is_measured else None,
        interval=ends_of(evidence.effects) if is_measured else None,
        control=evidence.controls.mean() if is_measured else None,
        pairs=len(evidence.pairs),
        documents=round(evidence.share * documents),
        share=evidence.share,
        confirmed=bool(is_clear and keeps_sign),
        problem=_problem(rule, evidence, is_clear, bool(keeps_sign)),
        example=example_of(lab, evidence) if is_clear else None,
    )


def _problem(rule: WrittenRule, evidence: Evidence, is_clear: bool, keeps_sign: bool) -> str | None:
    """A rule that cannot be measured fails either `must`, since a gate must not pass on no evidence."""
    if rule.must is None:
        return None
    if len(evidence.pairs) < _FEWEST_PAIRS:
        advice = "give the pattern some instances" if rule.pattern and not evidence.share else "give more documents"
        return f"it could be switched on or off in only {len(evidence.pairs)} texts, so it was not measured; {advice}"
    matters, effect = is_clear and abs(evidence.effect) >= rule.tolerance, f"its effect is {evidence.effect:+.2f}"
    if rule.must == "not matter":
        return f"it must not matter, but {effect}" if matters else None
    if not matters:
        return (
            f"it must matter, but {effect}, which is {f'below {rule.tolerance}' if is_clear else 'not clear of chance'}"
        )
    return None if keeps_sign else f"it must matter as it did, but {effect}, which is the other way"
