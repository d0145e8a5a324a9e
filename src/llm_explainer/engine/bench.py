"""The classifier's answers as the LLM sees them.

They are part of the next request, so a last digit that rounded the other way would miss the cache and be paid for
again. What was shown before is therefore stored, and reused for as long as fresh answers agree with it.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from llm_explainer.classifiers.passages import Mask, Passages
from llm_explainer.core.classifier import Floats
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.llm.cache import Store
from llm_explainer.methods.registry import METHODS
from llm_explainer.methods.search.findings import own_phrases
from llm_explainer.methods.settings import MethodSettings

Outcome = dict[str, Any]  # logits, the target's probability and the fall in its log-odds, rounded
Evidence = dict[str, Any]

_LOGIT_DECIMALS, _PROBABILITY_DECIMALS, _EFFECT_DECIMALS = 3, 4, 2
_NOISE = 1e-3  # logits this close are the same answer, computed in another batch or on another machine


class Bench:
    def __init__(self, probe: Probe, settings: MethodSettings, store: Store | None) -> None:
        self.probe, self.settings, self._store = probe, settings, store
        self.passages = Passages(probe.example)
        self.scores: Floats | None = None  # of the last method that gave evidence
        self._text = (probe.example.classifier.name, probe.example.source.model_dump())
        self._original = self._steady([()], probe.original()[None])

    def measure(self, masks: Sequence[Mask]) -> list[Outcome]:
        return self._outcomes(self._steady(masks, self.probe.logits(self.probe.masks(masks)))) if masks else []

    def rewrite(self, source: TextInput) -> Outcome:
        return self._outcomes(self._steady(source.model_dump(), self.probe.predict(source)[None]))[0]

    def evidence(self, method: str) -> Evidence:
        """A search magnifies noise, so here agreement is judged on two plain answers."""
        self.scores = np.array(METHODS[method].run(self.probe, self.settings).scores)
        if (stored := self._stored_evidence(method)) is not None:
            return stored
        evidence = self._described(method, self.scores)
        if self._store:
            self._store.put(*self._evidence_key(method), value=json.dumps(evidence))
        return evidence

    def _stored_evidence(self, method: str) -> Evidence | None:
        stored: Evidence | None = json.loads((self._store and self._store.get(*self._evidence_key(method))) or "null")
        return stored

    def _evidence_key(self, method: str) -> tuple[Any, ...]:
        half = [tuple(range(0, self.probe.size, 2))]
        witnesses = [self._original.tolist(), self._steady(half, self.probe.logits(self.probe.masks(half))).tolist()]
        return "evidence", *self._text, self.probe.target, method, self.settings.model_dump(), witnesses

    def _described(self, method: str, scores: Floats) -> Evidence:
        masks = [hypothesis.units for hypothesis in own_phrases(self.probe, self.passages, scores)]
        phrases = [
            {"text": self.passages.spans(mask)[0].text, **outcome}
            for mask, outcome in zip(masks, self.measure(masks), strict=True)
        ]
        return {"method": method, "scores": [float(f"{score:.3g}") for score in scores], "phrases": phrases}

    def _steady(self, question: Any, logits: Floats) -> Floats:
        if self._store is None:
            return logits
        stored = np.array(json.loads(self._store.get("answers", *self._text, question) or "[]"))
        if stored.shape == logits.shape and np.allclose(stored, logits, rtol=0, atol=_NOISE):
            return stored
        self._store.put("answers", *self._text, question, value=json.dumps(logits.tolist()))
        return logits

    def _outcomes(self, logits: Floats) -> list[Outcome]:
        probe = self.probe
        effects = probe.log_odds(self._original) - probe.log_odds(logits)
        columns = (
            logits.round(_LOGIT_DECIMALS) + 0.0,  # adding zero turns -0.0 into 0.0
            probe.probability(logits).round(_PROBABILITY_DECIMALS),
            effects.round(_EFFECT_DECIMALS) + 0.0,
        )
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [dict(zip(("logits", "probability", "effect"), row, strict=True)) for row in rows]


class PretendBench(Bench):
    """For rehearsals. Once `pretending`, it makes up answers that take as many digits as real ones."""

    pretending = False

    def measure(self, masks: Sequence[Mask]) -> list[Outcome]:
        if not self.pretending:
            return super().measure(masks)
        noise = np.random.default_rng(0).normal(size=(len(masks), self._original.shape[1]))
        return self._outcomes(self._original + noise)

    def rewrite(self, source: TextInput) -> Outcome:
        return self.measure([()])[0] if self.pretending else super().rewrite(source)

    def evidence(self, method: str) -> Evidence:
        if not self.pretending and (stored := self._stored_evidence(method)) is not None:
            return stored
        self.pretending = True
        return self._described(method, np.random.default_rng(0).normal(size=self.probe.size) / 10)
