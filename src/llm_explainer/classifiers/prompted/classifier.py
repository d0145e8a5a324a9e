"""A prompt as a classifier. Units are deleted from the text, and the prompt around it stays."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from llm_explainer.classifiers.draws import AGAIN
from llm_explainer.classifiers.editing import Editor, units_of
from llm_explainer.classifiers.prompted.file import Prompt, PromptFile
from llm_explainer.classifiers.prompted.labels import Verdict
from llm_explainer.classifiers.prompted.remote import RemoteJudge
from llm_explainer.classifiers.survey import FLOAT_NOISE, Inputs
from llm_explainer.core.classifier import Classifier, Floats, Masks, log_odds, log_odds_slope
from llm_explainer.core.errors import ClassifierError, InputError, Unavailable, reraise_if_fatal
from llm_explainer.core.example import CallPrice, ClassifierInfo, Example, Removal, TextInput
from llm_explainer.core.records import digest
from llm_explainer.metering.meter import count_calls, current_meter

if TYPE_CHECKING:
    from llm_explainer.classifiers.prompted.embedded import EmbeddedJudge

VERSION = 1  # raise it whenever the same replies could give other probabilities
RATING = "rating"
_FIRST_REPEATS, _MOST_REPEATS = 2, 7  # of the whole text: to see whether the answers differ, and then by how much
_CALLS_PER_REPEAT = 16
_ASK_FOR_LABEL = "; have the prompt ask for the label alone or, if a server reasons first, raise max_tokens"


class PromptClassifier(Classifier):
    def __init__(self, name: str, file: PromptFile, judge: "RemoteJudge | EmbeddedJudge") -> None:
        self.name, self.file, self._judge = name, file, judge
        self.prompt, self._ratings = Prompt(system=file.system, prompt=file.prompt), np.array(file.ratings)
        self._draw, self._repeats = 0, _MOST_REPEATS if isinstance(judge, RemoteJudge) else 0
        self._described: list[ClassifierInfo] = []  # once the first reply has shown whether it has probabilities
        if not isinstance(judge, RemoteJudge):
            self._described.append(self._describe(has_probabilities=True))
            self.info = self._described[0]

    def with_prompt(self, prompt: Prompt) -> Self:
        return self._changed(prompt=prompt)

    def for_budget(self, calls: int) -> Self:
        return self._changed(_repeats=min(self._repeats and _MOST_REPEATS, max(1, calls // _CALLS_PER_REPEAT)))

    def asking_again(self) -> Self:
        return self._changed(_draw=AGAIN)

    def call_price(self, segments: Sequence[str]) -> CallPrice:
        return self._judge.price(self.prompt, segments)

    def encode(self, source: TextInput) -> Example:
        source, units = units_of(source)
        count_calls(1)
        (verdict,) = self._verdicts([source.segments], source.segments)
        info = self._info_after(verdict)
        if not self._is_usable(info, verdict):
            how = "refused this text" if "refused" in verdict.irregular else "answered with none of its labels"
            advice = "" if "refused" in verdict.irregular else _ASK_FOR_LABEL
            raise InputError(f"{self.name} {how}, so there is no decision to explain: {verdict.said[:120]!r}{advice}")
        if not self._described and not current_meter().rehearsal:
            self._described.append(info)
        return Example(
            classifier=info,
            source=source,
            units=units,
            spellings=tuple(unit.text for unit in units),
            noise_by_label=self._noise(info, source, verdict),
            whole_logits=tuple(self._row(info, verdict).tolist()),
            setup_calls=self._repeats,
            call_price=self.call_price(source.segments),
        )

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        editor = Editor(example)
        verdicts = self._verdicts([editor.deleted(mask) for mask in masks], example.source.segments)
        return np.array([self._row(example.classifier, verdict) for verdict in verdicts])

    def predict(self, source: TextInput) -> Floats:
        (verdict,) = self._verdicts([source.segments], None)
        return self._row(self._info_after(verdict), verdict)

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        return np.array([row for row, _ in self.answers(sources)])

    def answers(self, sources: Sequence[TextInput]) -> list[tuple[Floats, bool]]:
        """Each text's logits, NaN if the answer says nothing of the labels, and whether it was one of them."""
        try:
            verdicts = self._verdicts([source.segments for source in sources], None)
        except ClassifierError as error:  # the attempts are used up, and many more texts would wait as long
            reraise_if_fatal(error)
            raise Unavailable(str(error)) from None
        info = self._info_after(verdicts[0])
        factors = [1 if self._is_usable(info, verdict) else np.nan for verdict in verdicts]
        return [
            (self._row(info, each) * f, each.answered is not None) for each, f in zip(verdicts, factors, strict=True)
        ]

    def described_by(self, sources: Sequence[TextInput]) -> ClassifierInfo:
        """The first of these texts that gets a label shows whether the answers come with probabilities."""
        for source in sources if not self._described else ():
            if (verdict := self._judge.verdicts(self.prompt, [source.segments], 0)[0]).logs is not None:
                self._described.append(self._describe(has_probabilities=verdict.has_probabilities))
                break
        return self._info_after(Verdict(None))

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        judge, info, editor = self._judge, example.classifier, Editor(example)
        if isinstance(judge, RemoteJudge) or "relevance" not in info.abilities:
            return super().relevance(example, masks, target)

        def slope(logs: Floats) -> Floats:
            return np.exp(logs) * self._ratings if self._ratings.size else log_odds_slope(info, logs, target)

        found = [judge.relevance(self.prompt, example, mask, editor.deleted(mask), slope) for mask in masks]
        return np.array([self._row(info, verdict) for verdict, _ in found]), np.array([shares for _, shares in found])

    def _changed(self, **attributes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def _verdicts(self, inputs: Inputs, whole: Sequence[str] | None) -> list[Verdict]:
        verdicts = self._judge.verdicts(self.prompt, inputs, self._draw, whole)
        for verdict in verdicts:
            expects_probabilities = self._described and self._described[0].log_probabilities
            for kind in verdict.irregular:
                if expects_probabilities or kind != "no_probabilities":
                    current_meter().note(kind)
        return verdicts

    def _noise(self, info: ClassifierInfo, source: TextInput, first: Verdict) -> tuple[float, ...]:
        """A seed guarantees nothing, so the whole text is asked about again."""
        rows, deviations = [self._row(info, first)], np.zeros(1)
        for draw in range(1, self._repeats + 1):
            if draw > _FIRST_REPEATS and deviations.max() <= FLOAT_NOISE:
                break
            count_calls(1)
            rows.append(self._row(info, self._judge.verdicts(self.prompt, [source.segments], draw)[0]))
            deviations = np.array([log_odds(info, np.array(rows), n).std(ddof=1) for n in range(len(info.labels))])
        return tuple(deviations.tolist()) if deviations.max() > FLOAT_NOISE else ()

    def _info_after(self, verdict: Verdict) -> ClassifierInfo:
        return self._described[0] if self._described else self._describe(has_probabilities=verdict.has_probabilities)

    def _describe(self, *, has_probabilities: bool) -> ClassifierInfo:
        file, judge = self.file, self._judge
        described: dict[str, Any] = {"labels": file.names, "activation": "argmax", "output": "label"}
        if self._ratings.size:
            described = {"labels": (RATING,), "activation": "identity", "output": "value"}
        elif has_probabilities:
            described = {"labels": file.names, "activation": "softmax"}
        if not isinstance(judge, RemoteJudge):
            abilities = ("relevance",) if judge.model.has_relevance else ()
            described |= {"abilities": abilities, "device": judge.model.device, "precision": judge.model.precision}
        fingerprint = digest(VERSION, file.system, file.prompt, file.names, file.answer_tokens, judge.identity)[:16]
        return ClassifierInfo(name=self.name, fingerprint=fingerprint, log_probabilities=has_probabilities, **described)

    @staticmethod
    def _is_usable(info: ClassifierInfo, verdict: Verdict) -> bool:
        return (verdict.logs if info.log_probabilities else verdict.answered) is not None

    def _row(self, info: ClassifierInfo, verdict: Verdict) -> Floats:
        """An answer that says nothing of the labels favours none of them."""
        count = len(self.file.labels)
        if not self._is_usable(info, verdict):
            logs = np.full(count, -np.log(count))
            chances = np.exp(logs)
        elif info.log_probabilities and verdict.logs is not None:
            logs, chances = verdict.logs, np.exp(verdict.logs)
        else:
            logs = chances = np.asarray(np.arange(count) == verdict.answered, dtype=float)
        if self._ratings.size:
            return np.array([chances @ self._ratings])
        return logs if info.gives_probabilities else chances
