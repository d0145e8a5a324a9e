"""The rules that every edit is held to, whoever proposes it, and what counts as its outcome."""

from collections.abc import Sequence

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo, TextInput
from llm_explainer.core.findings import Change, MeasuredEdit, Outcome
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.edits.changes import Refused, count_words, edited, size_of
from llm_explainer.explainers.edits.junk import JunkFilter
from llm_explainer.explainers.findings.claims import beyond_noise
from llm_explainer.explainers.findings.decision import Decision
from llm_explainer.explainers.findings.span_index import SpanIndex

LEAST_MOVE = 0.1  # of the decision's probability, for an edit to weaken or strengthen it
_ALWAYS_ALLOWED, _MOST_WORDS = 5, 40


def most_words(span_index: SpanIndex) -> int:
    """That an edit may change: half of the text, since a new text would explain nothing about this one."""
    return min(max(sum(map(count_words, span_index.texts)) // 2, _ALWAYS_ALLOWED), _MOST_WORDS)


def check_can_edit(method: str, classifier: ClassifierInfo) -> None:
    if classifier.removals[0] == "substitute":
        raise InputError(f"{method} edits text, which {classifier.name} does not take; use rank-search or grounded@1")


class EditTester:
    def __init__(self, probe: Probe, span_index: SpanIndex, junk_filter: JunkFilter | None) -> None:
        self._probe, self._junk_filter, self._most_words = probe, junk_filter, most_words(span_index)
        self.decision = Decision(probe)

    def admit(self, changes: Sequence[Change], earlier: Sequence[MeasuredEdit]) -> TextInput:
        """The edited input. It raises Refused if the edit breaks a rule, and takes no call of the classifier."""
        if (words := size_of(changes)) > self._most_words:
            raise Refused("too_large", f"it changes {words} words, and the limit is {self._most_words}")
        source = edited(original := self._probe.example.source, changes)
        if source == original:
            raise Refused("unchanged_text", "it changes nothing")
        if any((edit.text, edit.pair) == (source.text, source.pair) for edit in earlier):
            raise Refused("repeated_edit", "it was tested before, and the first prediction stands")
        if self._junk_filter and self._junk_filter.is_junk(original, changes):
            raise Refused("junk_edit", "a language model finds it unlikely that a person would write this")
        return source

    def measured(self, changes: Sequence[Change], source: TextInput, logits: Floats) -> MeasuredEdit:
        return MeasuredEdit(
            changes=tuple(changes),
            words=size_of(changes),
            text=source.text,
            pair=source.pair,
            predicted=self._probe.decision(logits),
            probability=float(self._probe.probability(logits)),
            outcome=self.outcome(logits),
        )

    def outcome(self, logits: Floats) -> Outcome:
        decision, original = self.decision, self._probe.original()
        if decision.stands(original) and decision.changes(logits):
            return "flips"
        move = float(decision.probability(logits) - decision.probability(original))
        shift = abs(float(decision.margin(logits) - decision.margin(original)))
        if abs(move) < LEAST_MOVE * self._probe.extent or not beyond_noise(self._probe, shift):
            return "same"
        return "strengthens" if move > 0 else "weakens"
