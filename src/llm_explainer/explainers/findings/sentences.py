"""Findings as a few plain sentences. An LLM contributes no word to them but a concept's name or a rewrite."""

from collections.abc import Iterator, Sequence

from llm_explainer.core.example import Span
from llm_explainer.core.findings import Claim, Edit, Findings
from llm_explainer.core.probe import Probe

_CLAIMS, _QUOTES, _QUOTE_LENGTH = 4, 8, 60
_TELLING_REWRITE = 0.1  # the least change in probability that is worth a sentence
_REMOVING = {"mask": "masking", "delete": "deleting", "substitute": "replacing"}


def summary(findings: Findings, probe: Probe) -> tuple[str, ...]:
    return tuple(_sentences(findings, probe))


def _sentences(findings: Findings, probe: Probe) -> Iterator[str]:
    info, before = probe.example.classifier, float(probe.probability(probe.original()))
    target, removing, decision = (
        info.labels[probe.target],
        _REMOVING[info.removals[0]],
        probe.decision(probe.original()),
    )
    for claim in findings.claims[:_CLAIMS]:
        named = f", which the LLM calls “{claim.concept}”" if claim.concept else ""
        yield (
            f"{'For' if claim.direction == 'supports' else 'Against'} {target}: {_quoted(claim.spans)}{named}. "
            f"{removing.capitalize()} it takes the probability from {_chance(before)} to {_chance(claim.probability)} "
            f"(log-odds {-claim.effect:+.1f})."
        )
    if not findings.claims:
        yield "No phrase that was tested moves the classifier much on its own."
    claimed = {span for claim in findings.claims for span in claim.spans}
    rewrites = [edit for edit in findings.rewrites if edit != findings.flip and claimed.issuperset(edit.spans)]
    for edit in sorted(rewrites, key=lambda edit: -abs(edit.probability - before))[:1]:
        if abs(edit.probability - before) >= _TELLING_REWRITE:
            yield f"After {_edit(edit, removing)}, the probability is {_chance(edit.probability)}."
    if flip := findings.flip:
        yield f"The decision changes to {flip.predicted} on {_edit(flip, removing)} ({_probability_of(flip, target)})."
    else:
        yield "No edit was found that changes the decision."
    if enough := findings.enough:
        kept = f"Keeping only {_quoted(enough.spans)} is enough" if enough.spans else "Nothing needs to be kept"
        yield f"{kept} for {decision} ({_probability_of(enough, target)})."
    if findings.criteria:
        yield from _on_criteria(findings)


def _on_criteria(findings: Findings) -> Iterator[str]:
    def evidence(number: int | None) -> list[Claim]:
        return [claim for claim in findings.claims if claim.criterion == number]

    for number, criterion in enumerate(findings.criteria, 1):
        shown = "; ".join(f"{_quoted(claim.spans)} {claim.direction}" for claim in evidence(number))
        yield f"Criterion {number}, {_shortened(criterion.text)}: {criterion.verdict}{f' ({shown})' if shown else ''}."
    if others := evidence(None):
        yield f"Matched to no criterion, it also leans on {_quoted([s for claim in others for s in claim.spans])}."


def _edit(edit: Edit, removing: str) -> str:
    quoted = _quoted(edit.spans)
    return f"rewriting {quoted} as “{edit.replacement}”" if edit.kind == "rewrite" else f"{removing} {quoted}"


def _probability_of(edit: Edit, target: str) -> str:
    return f"probability of {target} {_chance(edit.probability)}"


def _chance(probability: float) -> str:
    if not 0.0001 <= probability <= 0.9999:
        return "under 0.0001" if probability < 0.5 else "over 0.9999"
    return f"{probability:.2f}" if 0.01 <= probability <= 0.99 else f"{probability:.4f}"


def _quoted(spans: Sequence[Span]) -> str:
    texts = list({span.text.casefold(): span.text for span in spans}.values())
    more = f" and {len(texts) - _QUOTES} more" if len(texts) > _QUOTES else ""
    return ", ".join(map(_shortened, texts[:_QUOTES])) + more


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return f"“{text}”" if len(text) <= _QUOTE_LENGTH else f"“{text[: _QUOTE_LENGTH - 1]}…”"
