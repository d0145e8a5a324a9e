"""The classifier and the algorithms, as the LLM sees them through its tool.

Their answers are part of the next request, so a last digit that rounded the other way would miss the cache and be paid
for again. What was shown before is therefore cached too, and reused for as long as fresh answers agree with it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from llm_explainer.classifiers import segmentation
from llm_explainer.core.classifier import Floats
from llm_explainer.core.example import TextInput
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.core.records import Record
from llm_explainer.core.versions import FORMAT_1_DEFAULTS, Versions, revised
from llm_explainer.explainers import findings
from llm_explainer.explainers.edits.junk import JunkFilter
from llm_explainer.explainers.explainer import Algorithm
from llm_explainer.explainers.findings.findings import own_phrases
from llm_explainer.explainers.findings.span_index import SpanIndex, UnitSet
from llm_explainer.explainers.schemes.budget import RANDOM_EDITS, Budget
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.tape import Stage, Tape

_LOGIT_DECIMALS, _PROBABILITY_DECIMALS, _EFFECT_DECIMALS = 3, 4, 2
_NOISE = 1e-3  # logits this close are the same answer, computed in another batch or on another machine
_HALF_PRECISION_NOISE = 0.2
_PROBABILITY_NOISE, _MOST_ROUNDING = 2e-6, 0.02  # the second is in the logits that the LLM is shown
_LONGEST_PHRASE = 1000  # characters; the occurrences of a word that is repeated on end make one span
_DEVIATIONS = 5  # of a noisy classifier, by which two of its answers may differ
_SHARES_REMOVED = np.linspace(0.05, 0.95, RANDOM_EDITS)  # by the random edits that cached evidence is checked on


class Measurement(Record):
    """The classifier's answer to an edited text, rounded. `effect` is the fall in the target's log-odds."""

    logits: list[float]
    probability: float
    effect: float


class Evidence(Record):
    """What a method found: a score for each unit, and the measured effects of its strongest phrases."""

    method: str
    scores: list[float]
    phrases: list[dict[str, Any]]  # each has its `text`, and the fields of a Measurement


class _CachedEvidence(Record):
    """With the answers that vouch for it: to the whole text, to the removal of each phrase, and to random edits."""

    evidence: Evidence
    unit_sets: list[UnitSet]
    logits: list[list[float]]


class ToolEnvironment:
    """In a rehearsal it is real for as long as the conversation is in the cache, and `pretending` from then on."""

    def __init__(
        self,
        probe: Probe,
        tape: Tape,
        cache: Cache | None,
        budget: Budget,
        junk_filter: JunkFilter,
        *,
        is_rehearsal: bool = False,
    ) -> None:
        self.probe, self.tape, self._cache, self.budget = probe, tape, cache, budget
        probe.held_back = budget.held_back
        self.is_rehearsal, self.pretending = is_rehearsal, False
        self.span_index, self.junk_filter = SpanIndex(probe.example), junk_filter
        self._attributions: dict[str, Attribution] = {}
        self._text = (probe.example.classifier.name, probe.example.source.model_dump())
        self._noise = _NOISE + _DEVIATIONS * probe.example.noise
        self._original = self._as_shown_before([()], probe.original()[None])

    def measure(self, unit_sets: Sequence[UnitSet]) -> list[Measurement]:
        if self.pretending or not unit_sets:
            return self._made_up_measurements(len(unit_sets))
        return self.rounded(self._as_shown_before(unit_sets, self.probe.logits(self.probe.masks(unit_sets))))

    def measure_text(self, source: TextInput) -> Measurement:
        return self.rounded(self.answers_to(source)[1][None])[0]

    def answers_to(self, source: TextInput) -> tuple[Floats, Floats]:
        """The logits of an edited text: as they are now, and as the LLM is to be shown them."""
        if self.pretending:
            return (made_up := np.array(self._made_up_measurements(1)[0].logits)), made_up
        fresh = self.probe.predict(source)
        return fresh, self._as_shown_before(source.model_dump(), fresh[None])[0]

    def attribution_of(self, algorithm: Algorithm[Any]) -> Attribution:
        """Each algorithm runs once in a conversation."""
        if algorithm.name not in self._attributions:
            self._attributions[algorithm.name] = algorithm.attribute(self.probe)
        return self._attributions[algorithm.name]

    def scores_of(self, algorithm: Algorithm[Any]) -> Floats:
        return np.array(self.attribution_of(algorithm).scores)

    def evidence(self, algorithm: Algorithm[Any]) -> Evidence:
        stage = Stage(
            f"evidence of {algorithm.name}",
            _evidence_versions(algorithm),
            Evidence,
            lambda _: self._find_evidence(algorithm),
            # The cassette's own message takes the place of the one that is written from this.
            rebuild=lambda _: self._described(algorithm, None),
            options=[algorithm.options],
            fits=lambda evidence: len(evidence.scores) == self.probe.size,
        )
        return self.tape.run(stage, self.probe)

    def _find_evidence(self, algorithm: Algorithm[Any]) -> Evidence:
        scores = None if self.is_rehearsal else self.scores_of(algorithm)
        if self._cache is None or self.pretending or not self.budget.caches_evidence:
            return self._described(algorithm, scores)
        older_phrases = None
        if stored := self._cache.get(key := self._evidence_key(algorithm)):
            cached = _CachedEvidence.model_validate(stored)
            if self._still_holds(cached):
                return cached.evidence
        elif older_phrases := self._phrases_of_an_older_release(algorithm, self._cache):
            scores = self.scores_of(algorithm)  # in a rehearsal too, since only real evidence finds its replies
        self.pretending = scores is None
        evidence = self._described(algorithm, scores, older_phrases)
        if scores is not None:
            unit_sets = older_phrases or self._phrases(scores)
            logits = self._vouching_answers(unit_sets).tolist()
            self._cache.put(key, _CachedEvidence(evidence=evidence, unit_sets=unit_sets, logits=logits).model_dump())
        return evidence

    def _phrases_of_an_older_release(self, algorithm: Algorithm[Any], cache: Cache) -> list[UnitSet] | None:
        """Those that a release up to 0.3.0 showed. Measured afresh, they find its paid replies if they still hold."""
        answers = [cache.get(("answers", *self._text, [units])) for units in ((), (*range(0, self.probe.size, 2),))]
        options = FORMAT_1_DEFAULTS | algorithm.options.model_dump(mode="json", exclude_none=True)
        stored = cache.get(["evidence", *self._text, self.probe.target, algorithm.name, options, answers]) or {}
        unit_sets = [self.span_index.find(phrase["text"]) for phrase in stored.get("phrases", ())]
        return unit_sets[: self.budget.phrases] if all(unit_sets) else None

    def _still_holds(self, cached: _CachedEvidence) -> bool:
        """A search magnifies noise, so whether the classifier is the same is judged on plain answers."""
        info = self.probe.example.classifier
        # Half precision varies with the batch, and the key has already shown the weights to be the same.
        noise = _HALF_PRECISION_NOISE if info.fingerprint and info.precision in ("bf16", "fp16") else self._noise
        stored, fresh = np.array(cached.logits), self._vouching_answers(cached.unit_sets)
        shown = len(fresh) - len(_SHARES_REMOVED)
        return self._agree(stored[:shown], fresh[:shown], noise, _MOST_ROUNDING) and self._agree(
            stored[shown:], fresh[shown:], noise, np.inf
        )

    def _agree(self, stored: Floats, fresh: Floats, noise: float, most_rounding: float) -> bool:
        """Near 0 and 1, the last digit of a probability moves its logit far. So much of that is allowed for."""
        if stored.shape != fresh.shape:
            return False
        rounding = _PROBABILITY_NOISE * np.exp(np.abs(self.probe.log_odds(fresh)).clip(max=100))
        return bool((np.abs(stored - fresh).max(axis=1) <= noise + rounding.clip(max=most_rounding)).all())

    def _vouching_answers(self, unit_sets: Sequence[UnitSet]) -> Floats:
        draws = np.random.default_rng(0).random((len(_SHARES_REMOVED), self.probe.size))
        masks = np.vstack([self.probe.masks([(), *unit_sets]), draws < _SHARES_REMOVED[:, None]])
        return self.probe.fork().logits(masks)  # a fork, so that having a cache changes no result

    def _made_up_measurements(self, count: int) -> list[Measurement]:
        return self.rounded(self._original + np.random.default_rng(0).normal(size=(count, self._original.shape[1])))

    def _evidence_key(self, algorithm: Algorithm[Any]) -> list[Any]:
        probe, info = self.probe, self.probe.example.classifier
        versions = revised(_evidence_versions(algorithm) | {"units": segmentation.UNITS_VERSION})
        question = probe.size, probe.target, probe.threshold, algorithm.name, algorithm.options.model_dump(mode="json")
        return ["evidence", *self._text, info.fingerprint, info.precision, *question, *versions.items()]

    def _phrases(self, scores: Floats) -> list[UnitSet]:
        return [hypothesis.units for hypothesis in own_phrases(self.probe, self.span_index, scores)][
            : self.budget.phrases
        ]

    def _described(
        self, algorithm: Algorithm[Any], found: Floats | None, unit_sets: Sequence[UnitSet] | None = None
    ) -> Evidence:
        """If no scores were found, the evidence is made up. It is about as long as real evidence, and takes no call."""
        scores = np.random.default_rng(0).normal(size=self.probe.size) / 10 if found is None else found
        unit_sets = unit_sets or self._phrases(scores)
        measurements = self._made_up_measurements(len(unit_sets)) if found is None else self.measure(unit_sets)
        phrases = [
            {"text": self.span_index.spans(units)[0].text[:_LONGEST_PHRASE], **dict(measurement)}
            for units, measurement in zip(unit_sets, measurements, strict=True)
        ]
        return Evidence(method=algorithm.name, scores=[float(f"{score:.3g}") for score in scores], phrases=phrases)

    def _as_shown_before(self, question: Any, logits: Floats) -> Floats:
        if self._cache is None:
            return logits
        key = "answers", *self._text, question
        stored = np.array(self._cache.get(key) or [])
        if self._agree(stored, logits, self._noise, _MOST_ROUNDING):
            return stored
        self._cache.put(key, logits.tolist())
        return logits

    def rounded(self, logits: Floats) -> list[Measurement]:
        effects = self.probe.log_odds(self._original) - self.probe.log_odds(logits)
        columns = (
            logits.round(_LOGIT_DECIMALS) + 0.0,  # adding zero turns -0.0 into 0.0
            self.probe.probability(logits).round(_PROBABILITY_DECIMALS),
            effects.round(_EFFECT_DECIMALS) + 0.0,
        )
        return [Measurement.of(row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def _evidence_versions(algorithm: Algorithm[Any]) -> Versions:
    return algorithm.versions() | {"findings": findings.VERSION}
