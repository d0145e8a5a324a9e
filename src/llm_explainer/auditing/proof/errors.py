"""Where the classifier disagrees with the user's labels, and which rules are behind that."""

from collections import Counter
from collections.abc import Sequence

from llm_explainer.auditing.documents import Classified, Documents
from llm_explainer.auditing.proof.decisions import Impact
from llm_explainer.auditing.result import Cause, Errors, Mistake
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.rule import Rule

_CONFIDENT = 0.9
_MOST_MISTAKES, _MOST_SUSPECTS = 500, 50


def find_errors(documents: Documents, rules: Sequence[Rule], impacts: Sequence[Impact]) -> Errors | None:
    if not (labelled := [each for each in documents.classified if each.truth is not None]):
        return None
    cells = Counter((each.truth, each.decision) for each in labelled)
    wrong = sorted((each for each in labelled if each.truth != each.decision), key=lambda each: -each.confidence)
    mended = set().union(*(impact.mended_texts for impact in impacts))
    suspects = [each for each in wrong if each.confidence >= _CONFIDENT and each.text not in mended]
    causes = [_cause(place, rule, impacts[place]) for place, rule in enumerate(rules) if impacts[place].blamed]
    return Errors(
        labels=documents.outcomes,
        confusion=tuple(tuple(cells[truth, said] for said in documents.outcomes) for truth in documents.outcomes),
        labelled=len(labelled),
        count=len(wrong),
        causes=tuple(sorted(causes, key=lambda cause: (-cause.mended, -cause.errors))),
        suspect_labels=tuple(_mistake(each, rules) for each in suspects[:_MOST_SUSPECTS]),
        mistakes=tuple(_mistake(each, rules) for each in wrong[:_MOST_MISTAKES]),
    )


def _cause(place: int, rule: Rule, impact: Impact) -> Cause:
    return Cause(
        rule=place,
        name=rule.name,
        kind="false positive" if rule.effect > 0 else "false negative",
        label=str(rule.label),
        errors=impact.blamed,
        mended=round(impact.mended),
        broken=round(impact.broken),
        is_exact=impact.mended_is_exact,
        is_broken_exact=impact.is_exact,
    )


def _mistake(document: Classified, rules: Sequence[Rule]) -> Mistake:
    text = Passage(document.text)
    first, *second = map(str, text.segments)
    return Mistake(
        id=document.id,
        text=first,
        pair=next(iter(second), None),
        label=str(document.truth),
        predicted=document.decision,
        probability=document.confidence,
        rules=tuple(place for place, rule in enumerate(rules) if rule.applies_to(text)),
    )
