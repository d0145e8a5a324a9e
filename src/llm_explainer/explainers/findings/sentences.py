"""Findings as a few plain sentences. An LLM contributes no word to them but a concept's name or a rewrite."""

import math
import re
from collections.abc import Iterator

from llm_explainer.core.classifier import ALMOST_ZERO
from llm_explainer.core.example import QUANTITIES, Output
from llm_explainer.core.findings import Claim, Edit, Findings
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.claims import beyond_noise
from llm_explainer.explainers.findings.quoting import quote_places
from llm_explainer.explainers.findings.span_index import SpanIndex

ERRATIC = "The classifier is noisy: it gave two different answers to one edited text. So nothing is claimed."
NO_FLIP = "No edit was found that changes the decision."
_CLAIMS = 4
_SHORT_TEXT = 300  # characters; a longer edited text is printed only if the quotations do not identify the edit
_TELLING_REWRITE = 0.1  # the least change in probability that is worth a sentence
_REMOVING = {"mask": "masking", "delete": "deleting", "substitute": "replacing"}


def summary(findings: Findings, probe: Probe, span_index: SpanIndex, *, decision_is_firm: bool) -> tuple[str, ...]:
    writer = _Writer(probe, span_index)
    sentences = [*map(writer.claim, findings.claims[:_CLAIMS])] or [writer.no_claim()]
    sentences += writer.telling_rewrite(findings)
    if decision_is_firm:
        sentences.append(writer.flip(findings.flip) if findings.flip else NO_FLIP)
    elif probe.has_decision:
        sentences.append("The classifier's noise can change its decision on this text, without any edit.")
    if findings.enough:
        sentences.append(writer.enough(findings.enough))
    if findings.criteria:
        sentences.append("The LLM was given your criteria, but whether the classifier follows them was not tested.")
    return tuple(sentences)


class _Writer:
    def __init__(self, probe: Probe, span_index: SpanIndex) -> None:
        self._probe, self._span_index, self._info = probe, span_index, probe.example.classifier
        self._target, self._before = self._info.labels[probe.target], float(probe.probability(probe.original()))

    def claim(self, claim: Claim) -> str:
        quotes, is_complete = quote_places(self._span_index, claim.spans)
        named = f", which the LLM calls “{claim.concept}”" if claim.concept else ""
        removing = _REMOVING[claim.removal or self._info.removals[0]]
        odds = float(self._probe.log_odds(self._probe.original()))
        is_infinite = any(math.isclose(abs(each), -math.log(ALMOST_ZERO)) for each in (odds, odds - claim.effect))
        in_log_odds = self._info.gives_probabilities and not is_infinite
        return (
            f"{'For' if claim.direction == 'supports' else 'Against'} {self._target}: {quotes}{named}. "
            f"{removing.capitalize()} {'it' if len(claim.spans) == 1 else 'them together'} "
            f"takes the {QUANTITIES[self._info.output]} from {self._shown(self._before)} to "
            f"{self._shown(claim.probability)}"
            f"{f' (log-odds {-claim.effect:+.1f})' if in_log_odds else ''}.{self._to_repeat(claim, is_complete)}"
        )

    def no_claim(self) -> str:
        if self._probe.noise:
            return "The classifier is noisy, and no phrase that was tested has an effect beyond that noise."
        return "No phrase that was tested stands out from others of its size."

    def telling_rewrite(self, findings: Findings) -> Iterator[str]:
        claimed = {span for claim in findings.claims for span in claim.spans}
        rewrites = [edit for edit in findings.rewrites if edit != findings.flip and claimed.issuperset(edit.spans)]
        for edit in sorted(rewrites, key=lambda edit: -abs(edit.probability - self._before))[:1]:
            change = abs(_logit(edit.probability) - _logit(self._before))
            if abs(edit.probability - self._before) >= _TELLING_REWRITE and beyond_noise(self._probe, change):
                how, is_complete = self._how(edit)
                shown = "" if is_complete else _then_reads(edit)
                yield f"After {how}, the probability is {chance(edit.probability)}.{shown}"

    def flip(self, edit: Edit) -> str:
        how, is_complete = self._how(edit)
        masks = " That needs mask tokens: no deletion was found that does it." if edit.removal == "mask" else ""
        shown = _then_reads(edit) if _is_short(edit) else self._to_repeat(edit, is_complete)
        return f"The decision changes to {edit.predicted} on {how} ({self._probability(edit)}).{masks}{shown}"

    def enough(self, edit: Edit) -> str:
        decided = f"for {edit.predicted} ({self._probability(edit)})"
        if edit.text is not None and (edit.text + (edit.pair or "")).strip():
            return f"The text {_whole(edit)} alone is enough {decided}."
        if not edit.spans:
            return f"Nothing needs to be kept {decided}{' if all is masked' if edit.removal == 'mask' else ''}."
        rest = ", and masking the rest," if edit.removal == "mask" else ""
        return f"Keeping only {quote_places(self._span_index, edit.spans)[0]}{rest} is enough {decided}."

    def _to_repeat(self, edited: Claim | Edit, is_complete: bool) -> str:
        """What a reader needs beside the quotations, if striking those out would not give the text that was tested."""
        if not is_complete or edited.text is None or edited.removal != "delete":
            return "" if is_complete else _then_reads(edited)
        struck = list(self._probe.example.source.segments)
        for span in reversed(edited.spans):
            struck[span.segment] = struck[span.segment][: span.start] + struck[span.segment][span.end :]
        tested = [edited.text, edited.pair or ""][: len(struck)]
        if [*map(_layout, struck)] == [*map(_layout, tested)]:
            return ""
        if _is_short(edited) or "".join("".join(struck).split()) != "".join("".join(tested).split()):
            return _then_reads(edited)
        return " Line breaks stay, and a space keeps the neighbours apart."

    def _how(self, edit: Edit) -> tuple[str, bool]:
        quotes, is_complete = quote_places(self._span_index, edit.spans)
        how = f"{_REMOVING[edit.removal]} {quotes}" if edit.removal else f"rewriting {quotes} as “{edit.replacement}”"
        return how, is_complete

    def _probability(self, edit: Edit) -> str:
        return f"{QUANTITIES[self._info.output]} of {self._target} {self._shown(edit.probability)}"

    def _shown(self, output: float) -> str:
        return shown_output(self._info.output, output)


def _layout(text: str) -> list[list[str]]:
    return [line.split() for line in text.split("\n")]


def _is_short(edited: Claim | Edit) -> bool:
    return len(edited.text or "") + len(edited.pair or "") <= _SHORT_TEXT


def _then_reads(edited: Claim | Edit) -> str:
    return "" if edited.text is None else f" The text then reads {_whole(edited)}."


def _whole(edited: Claim | Edit) -> str:
    both = f"“{edited.text}”" + ("" if edited.pair is None else f" with the second text “{edited.pair}”")
    return on_one_line(both)


def on_one_line(text: str) -> str:
    return re.sub(r"\r?\n", "↵", text)


def _logit(probability: float) -> float:
    return math.log(max(probability, ALMOST_ZERO) / max(1 - probability, ALMOST_ZERO))


def shown_output(kind: Output, output: float) -> str:
    return chance(output) if kind == "probability" else f"{output:z,.0f}" if abs(output) >= 1000 else f"{output:z.4g}"


def chance(probability: float) -> str:
    if not 0.0001 <= probability <= 0.9999:
        return "under 0.0001" if probability < 0.5 else "over 0.9999"
    return f"{probability:.2f}" if 0.01 <= probability <= 0.99 else f"{probability:.4f}"
