"""Explaining a prompt from start to end: leave each part out, and then all the idle ones together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from llm_explainer.auditing.options import PromptOptions
from llm_explainer.auditing.prompt.parts import CONTROL_LINES, Part, parts_of, text_of, with_controls, without
from llm_explainer.auditing.prompt.result import PartVerdict, PromptExplanation, PromptForecast, PromptPart, Turned
from llm_explainer.auditing.prompt.trials import Answers, Change, Controls, ask
from llm_explainer.classifiers.prompted.classifier import PromptClassifier
from llm_explainer.classifiers.prompted.file import Prompt
from llm_explainer.core.errors import BudgetError, CallLimitReached, InputError
from llm_explainer.core.example import CallPrice, TextInput
from llm_explainer.core.options import Settings
from llm_explainer.core.progress import ProgressOptions, prefixed
from llm_explainer.explainers.fitting import classifiers_share
from llm_explainer.metering.ledger import dollars
from llm_explainer.metering.meter import MeterOptions, current_meter
from llm_explainer.metering.tally import described_counts
from llm_explainer.runs.intake import Document, Intake
from llm_explainer.runs.labels import LabelMap
from llm_explainer.runs.options import InputOptions

_PRICED = 200  # documents


@dataclass(frozen=True)
class Plan:
    parts: list[Part]
    documents: Sequence[Document]
    forecast: PromptForecast


def plan(classifier: PromptClassifier, documents: Sequence[Document], settings: Settings, cap: float | None) -> Plan:
    """The documents are in a random order, and as many of the first are taken as the limits allow."""
    options, limit = settings[PromptOptions], settings[MeterOptions].call_limit
    parts = parts_of(classifier.prompt, options.by)
    usual = 1 + len(CONTROL_LINES) + len(parts) + 1
    most = usual + sum(part.kind != "block" for part in parts) + 1
    prices = [classifier.call_price(_source(each).segments) for each in documents[:_PRICED]]
    price = CallPrice(expected=fmean(each.expected for each in prices), worst=max(each.worst for each in prices))
    allowed = {"--sample": options.sample, "--call-limit": limit // most if limit else len(documents)}
    if cap is not None and price.expected:
        allowed["--max-cost"] = int(classifiers_share(cap, price, beside_an_llm=False) / (most * price.expected))
    flag = min(allowed, key=allowed.__getitem__)
    if (count := min(len(documents), allowed[flag])) < 1:
        needs = f"one text takes up to {most} calls, which cost about {dollars(most * price.expected + price.worst)}"
        raise (CallLimitReached if flag == "--call-limit" else BudgetError)(f"{needs}; raise {flag}")
    note = f"{count:,} of the {len(documents):,} texts were drawn at random; a higher {flag} takes more."
    forecast = PromptForecast(
        texts=count,
        parts=len(parts),
        expected_calls=count * usual,
        most_calls=count * most,
        expected_usd=count * usual * price.expected,
        notes=(note,) if count < len(documents) else (),
    )
    return Plan(parts, documents[:count], forecast)


class Examination:
    def __init__(self, classifier: PromptClassifier, planned: Plan, settings: Settings, intake: Intake | None) -> None:
        self._classifier, self._plan, self._intake = classifier, planned, intake
        self._progress, self._prompt = settings[ProgressOptions].progress, classifier.prompt
        self._documents = list(planned.documents)
        self._info = classifier.described_by([_source(document) for document in self._documents[:20]])
        whole = self._ask("the whole prompt", self._prompt)
        if not (answered := [row for row, decision in enumerate(whole.decisions) if decision]):
            raise InputError(f"{classifier.name} answered no text with one of its labels, so there is no decision")
        self._whole, self._documents = whole.of(answered), [self._documents[row] for row in answered]
        self._truths = self._labels(settings)
        controls = [self._ask("a control", prompt) for prompt in with_controls(self._prompt, planned.parts)]
        self._controls = Controls([Change.between(self._whole, answers) for answers in controls], self._info)

    def explanation(self) -> PromptExplanation:
        parts, meter = self._plan.parts, current_meter()
        found = {part: self._examined(part, f"part {n} of {len(parts)}") for n, part in enumerate(parts, 1)}
        backed_up, turned = self._together([p for p in parts if p.kind != "block" and found[p].verdict == "no effect"])
        found |= {part: found[part].model_copy(update={"verdict": "backed up"}) for part in backed_up}
        notes = list(self._plan.forecast.notes)
        if unanswered := len(self._plan.documents) - len(self._documents):
            notes.append(f"Left out, since the whole prompt gets no label for them: {unanswered:,} texts.")
        if irregular := meter.tally.take(meter.payer):
            notes.append(f"Of all the answers: {described_counts(irregular)}.")
        return PromptExplanation(
            classifier=self._info.name,
            output=self._info.output,
            texts=len(self._documents),
            decisions=Counter(self._whole.decisions),
            labelled=sum(truth is not None for truth in self._truths),
            errors=self._errors(self._whole),
            parts=tuple(found.values()),
            control_size=self._controls.size,
            control_changed=self._controls.changed,
            turned_by_idle=turned,
            notes=tuple(notes),
            input=self._intake.report if self._intake else None,
            classifier_calls=meter.calls.used,
            usd=meter.ledger.committed,
        )

    def _examined(self, part: Part, title: str) -> PromptPart:
        lacking, controls = self._ask(title, without(self._prompt, [part])), self._controls
        change, text = Change.between(self._whole, lacking), text_of(self._prompt, part.role)
        turned, label = np.flatnonzero(controls.moved(change) & change.flips), int(change.gains.mean(axis=0).argmax())
        tests: dict[PartVerdict, bool] = {
            "decides": controls.decides(change),
            "keeps the form": controls.keeps_form(change),
            "moves": controls.moves(change),
            "no effect": True,
        }
        shortest = min(turned.tolist(), key=lambda row: len(self._documents[row].text), default=None)
        return PromptPart(
            kind=part.kind,
            role=part.role,
            lines=(text.count("\n", 0, part.start) + 1, text.count("\n", 0, part.end) + 1),
            text=text[part.start : part.end],
            verdict=next(verdict for verdict, holds in tests.items() if holds),
            towards=self._info.labels[label],
            effect=change.gains[:, label].mean(),
            size=change.sizes.mean(),
            changed=int(change.flips.sum()),
            turned=len(turned),
            moved=int(controls.moved(change).sum()),
            off_label=change.off_label,
            errors=self._errors(lacking),
            example=None if shortest is None or not tests["decides"] else self._turned(shortest, lacking),
        )

    def _together(self, idle: list[Part]) -> tuple[list[Part], int | None]:
        """A part can look idle because another says the same. It then shows as the only one of them that is kept.

        Returns those parts, and how many decisions change when all the others are left out.
        """
        if not idle:
            return [], None
        lacking, backed_up = self._ask("all the idle parts", without(self._prompt, idle)), []
        if len(idle) > 1 and self._matters(self._whole, lacking):
            for number, part in enumerate(idle, 1):
                alone = without(self._prompt, [other for other in idle if other != part])
                if self._matters(self._ask(f"idle part {number} of {len(idle)}", alone), lacking):
                    backed_up.append(part)
        if backed_up == idle:
            return backed_up, None
        if backed_up:
            lacking = self._ask("all the idle parts", without(self._prompt, [p for p in idle if p not in backed_up]))
        return backed_up, int(np.not_equal(self._whole.decisions, lacking.decisions).sum())

    def _matters(self, having: Answers, lacking: Answers) -> bool:
        change = Change.between(having, lacking)
        return self._controls.moves(change) or self._controls.keeps_form(change)

    def _ask(self, title: str, prompt: Prompt) -> Answers:
        sources = [_source(document) for document in self._documents]
        return ask(self._classifier, prompt, self._info, sources, prefixed(self._progress, title))

    def _labels(self, settings: Settings) -> list[str | None]:
        if self._intake is None or not any(document.label for document in self._documents):
            return [None] * len(self._documents)
        self._intake.map_labels(LabelMap(self._info, None, settings[InputOptions].label_map or {}))
        return [self._intake.report.labels.get(document.label or "") for document in self._documents]

    def _errors(self, answers: Answers) -> int | None:
        pairs = [(truth, said) for truth, said in zip(self._truths, answers.decisions, strict=True) if truth]
        return sum(truth != said for truth, said in pairs) if pairs else None

    def _turned(self, row: int, lacking: Answers) -> Turned:
        document = self._documents[row]
        return Turned(
            id=document.id, text=document.text, decision=self._whole.decisions[row], without=lacking.decisions[row]
        )


def _source(document: Document) -> TextInput:
    return TextInput.of_user(document.text, document.pair, "word", by_windows=False)
