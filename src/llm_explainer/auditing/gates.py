"""Whether a measured rule keeps to its `must`. A gate never passes for lack of evidence."""

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.proof.effects import FALSE_DISCOVERIES, ends_of, p_value
from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.auditing.rules.naming import describe
from llm_explainer.auditing.rules.rule import WrittenRule

FEWEST_PAIRS = 10
SCREENING_PAIRS, SUSPECTS = 4, 3
_SCREENING_DOCUMENTS = 200
_DOUBT = 4  # an interval that reaches so many times the tolerance cannot show that a rule does not matter


def is_clear(lab: Lab, evidence: Evidence, tests: int = 1) -> bool:
    """Whether the effect is beyond chance and beats the controls, as one of so many tests."""
    tests *= len(lab.labels) if evidence.wanted_label is None else 1
    is_measured = len(evidence.pairs) >= FEWEST_PAIRS
    return is_measured and p_value(evidence.effects, evidence.controls) <= FALSE_DISCOVERIES / tests


def is_in_doubt(lab: Lab, rule: WrittenRule, evidence: Evidence) -> bool:
    if rule.must != "not matter" or len(evidence.pairs) < FEWEST_PAIRS or is_clear(lab, evidence):
        return False
    reaches = (max(map(abs, ends_of(values))) for values in (evidence.effects, evidence.effects - evidence.controls))
    return min(reaches) > _DOUBT * rule.tolerance


def problem_of(lab: Lab, rule: WrittenRule, evidence: Evidence, keeps_sign: bool) -> str | None:
    if rule.must is None:
        return None
    if len(evidence.pairs) < FEWEST_PAIRS:
        advice = "give the pattern some instances" if rule.pattern and not evidence.share else "give more documents"
        return f"it could be switched on or off in only {len(evidence.pairs)} texts, so it was not measured; {advice}"
    clear, effect = is_clear(lab, evidence), f"its effect is {evidence.effect:+.2f}"
    matters = clear and abs(evidence.effect) >= rule.tolerance
    if is_in_doubt(lab, rule, evidence):
        ends = "{:+.2f} and {:+.2f}".format(*ends_of(evidence.effects))
        return f"it must not matter, but its effect could be anywhere between {ends}; give more documents"
    if rule.must == "not matter":
        return f"it must not matter, but {effect}" if matters else None
    if not matters:
        return f"it must matter, but {effect}, which is {f'below {rule.tolerance}' if clear else 'not clear of chance'}"
    return None if keeps_sign else f"it must matter as it did, but {effect}, which is the other way"


def members_of(rule: WrittenRule) -> list[Condition]:
    """The rule with one word of a list at a time, if no word of it may matter."""
    members = []
    for place, cue in enumerate(rule.cues):
        if rule.must == "not matter" and len(cue.words) > 1 and not cue.absent:
            for word in cue.words:
                cues = [*rule.cues[:place], cue.changed(words=(word,)), *rule.cues[place + 1 :]]
                members.append(Condition.of_cues(*cues))
    return members


def member_that_matters(lab: Lab, corpus: Corpus, rule: WrittenRule, label: int | None, pairs: int) -> str | None:
    """A list's mean hides a word that is rare, or that another cancels. So each is tried, and the likeliest tested."""
    if not (members := members_of(rule)):
        return None
    small = Corpus(corpus.texts[:_SCREENING_DOCUMENTS], corpus.random("members").getrandbits(32), strict_controls=False)
    screened = sorted(lab.measure(small, members, SCREENING_PAIRS, label=label), key=lambda each: -abs(each.effect))
    suspects = [each.condition for each in screened[:SUSPECTS]]
    for evidence in lab.measure(corpus, suspects, pairs, controls=True, label=label):
        if is_clear(lab, evidence, SUSPECTS) and abs(evidence.effect) >= rule.tolerance:
            return f"it must not matter, but {describe(evidence.condition)} has an effect of {evidence.effect:+.2f}"
    return None
