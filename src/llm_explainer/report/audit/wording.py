"""What the terminal and the page both say about an audit."""

from collections.abc import Iterator, Sequence

from llm_explainer.auditing.result import Audit, Cause, CheckedRule, CriterionResult
from llm_explainer.auditing.rules.naming import describe
from llm_explainer.auditing.rules.rule import NamedRule, Rule
from llm_explainer.core.example import QUANTITIES, Output
from llm_explainer.explainers.findings.sentences import shown_output
from llm_explainer.metering.ledger import dollars

LLM_NAME = "The name is the LLM's word. What was tested is"
_EFFECT = (
    "An effect is the change in log-odds that a rule makes, with its 95% interval: "
    "+1 takes a probability from 0.50 to 0.73, and +3 to 0.95."
)
_LEADING = 3


def units(output: Output) -> str:
    return "log-odds" if output == "probability" else f"the {QUANTITIES[output]}'s own units"


def effect(audit: Audit) -> str:
    if audit.output == "probability":
        return _EFFECT
    return f"An effect is the change in the {quantity(audit)} that a rule makes, with its 95% interval."


def quantity(audit: Audit) -> str:
    return QUANTITIES[audit.output]


def side(audit: Audit, rule: Rule) -> str:
    """Where the rule pushes a text."""
    if audit.output == "value":
        return f"to a {'higher' if rule.effect > 0 else 'lower'} {rule.label}"
    others = [label for label in audit.labels if label != rule.label]
    if rule.effect < 0 and len(others) == 1 and not audit.is_multi_label:
        return f"towards {label_named(others[0])}"
    return f"{'towards' if rule.effect > 0 else 'away from'} {label_named(str(rule.label))}"


def label_named(name: str) -> str:
    return f"label {name}" if name.isdecimal() else name


def count(number: int, is_exact: bool = True) -> str:
    return f"{number:,}" if is_exact else f"about {number:,}"


def several(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def chance(audit: Audit, probability: float) -> str:
    if audit.output != "probability":
        return shown_output(audit.output, probability)
    return f"{probability:.2f}" if 0.01 <= probability <= 0.99 else f"{probability:.4f}"


def with_interval(effect: float | None, interval: tuple[float, float] | None) -> str:
    return "-" if effect is None or interval is None else f"{effect:+z.2f} ({interval[0]:+z.2f} to {interval[1]:+z.2f})"


def marked_name(rule: NamedRule) -> str:
    return f"{rule.name}*" if rule.named_by == "llm" else rule.name


def tested_as(rule: NamedRule) -> str:
    return describe(rule, words_shown=8)


def headline(audit: Audit) -> str:
    if not audit.rules:
        return "No rule passed the test, so this audit cannot say what the classifier relies on."
    return f"The classifier relies most on {marked_name(audit.rules[0])}."


def answer(audit: Audit) -> Iterator[str]:
    """The sentences that follow the headline."""
    for rule in audit.rules[:_LEADING]:
        turns = f"{count(rule.decisions, rule.is_exact)} decision{' turns' if rule.decisions == 1 else 's turn'}"
        yield (
            f"{_capitalised(marked_name(rule))}: pushes a text {side(audit, rule)}. "
            f"It is in {rule.documents:,} of the {audit.documents:,} documents"
            f"{'' if audit.output == 'value' and not rule.decisions else f', and {turns} on it'}."
        )
    if audit.explained is None:
        yield "None of the random edits changed the classifier's answer."
    elif audit.rules:
        yield (
            f"Together, the rules predict {audit.explained:.0%} of what unseen edits do to the classifier's answer. "
            f"The 15 strongest single words predict {audit.explained_by_words or 0:.0%}. The rest is unexplained."
        )
    yield from _about_errors(audit)
    yield from _about_criteria(audit)


def _capitalised(name: str) -> str:
    return name[0].upper() + name[1:]


def _about_errors(audit: Audit) -> Iterator[str]:
    if errors := audit.errors:
        sentence = f"It is wrong on {errors.count:,} of {errors.labelled:,} labelled documents"
        sentence += f" ({errors.count / errors.labelled:.1%})." if errors.count else "."
        if errors.causes and (cause := errors.causes[0]).mended:
            sentence += f" Without {marked_name(audit.rules[cause.rule])}, {mending(cause)}."
        yield sentence


def mending(cause: Cause) -> str:
    mended = count(cause.mended, cause.is_exact)
    return (
        f"{mended} of them would come right, and {count(cause.broken, cause.is_broken_exact)} right ones would go wrong"
    )


def _about_criteria(audit: Audit) -> Iterator[str]:
    for verdict, lead in (
        ("reacts to the word", "reacts to the bare words of"),
        ("goes against", "goes against"),
        ("ignores", "ignores"),
        ("follows", "follows"),
    ):
        if texts := [f"“{each.text[:80]}”" for each in audit.criteria if each.verdict == verdict]:
            yield f"Of your criteria, it {lead} {_some(texts)}."
    if names := [marked_name(audit.rules[place]) for place in audit.possible_shortcuts]:
        yield f"No criterion accounts for these strong rules, so they may be shortcuts: {_some(names)}."


def _some(items: Sequence[str]) -> str:
    return "; ".join(items[:_LEADING]) + (f"; and {len(items) - _LEADING} others" if len(items) > _LEADING else "")


def criterion_verdict(criterion: CriterionResult) -> str:
    direction = "raises" if criterion.meets.effect > criterion.denies.effect else "lowers"
    return {
        "follows": f"follows it: meeting it {direction} {label_named(criterion.label)}",
        "goes against": f"goes against it: meeting it {direction} {label_named(criterion.label)}",
        "ignores": "ignores it",
        "reacts to the word": "reacts to the bare words, also when they are denied or only mentioned",
        "unclear": "unclear",
    }[criterion.verdict]


def checked_verdict(rule: CheckedRule) -> str:
    if rule.must:
        return f"{'FAILS' if rule.problem else 'passes'} (must {rule.must})"
    if rule.effect is None:
        return "not measured"
    return "holds" if rule.confirmed else "not confirmed"


def method(audit: Audit) -> Iterator[str]:
    yield (
        f"{several(audit.candidates, 'candidate')} {'was' if audit.candidates == 1 else 'were'} tested on "
        f"{audit.held_out:,} documents that no proposer saw, by switching each on and off beside matched controls. "
        f"The audit took {audit.classifier_calls:,} classifier calls."
    )
    if talk := audit.conversation:
        yield f"{talk.llm} proposed rules by the scheme {talk.scheme}, in {several(talk.requests, 'request')}."
    if audit.usd:
        yield f"In all, this audit's folder has spent {dollars(audit.usd)}."


def caveats(audit: Audit) -> list[str]:
    failures = [f"{name} ({error})" for name, error in audit.failures.items()]
    failed = [f"The classifier failed on {several(len(failures), 'document')}, left out: {_some(failures)}."]
    return [*(failed if failures else ()), *audit.notes]
