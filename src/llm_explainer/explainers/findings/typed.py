"""Asking the classifier about an edited text as a string, so that a reader who types it in gets the same answer.

Removing token ids is quicker, but can differ: the rest may be tokenised another way, or unread text may move up.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from llm_explainer.classifiers.editing import Editor
from llm_explainer.core.classifier import Classifier, Floats, Masks
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.decision import NOISE_MARGIN

_SAME, _ROUNDING = 0.1, 1e-5  # in log-odds, and in probability


@dataclass(frozen=True)
class Typed:
    """`probe` answers for the edited strings. Where none can be asked about, it is the probe that was given.

    That is so for a row of a table, and for an old cassette, which holds only the answers that were recorded.
    """

    probe: Probe
    _typist: "_Typist | None" = None

    @classmethod
    def of(cls, probe: Probe, *, drops_unread: bool = False) -> "Typed":
        if probe.closed or probe.example.classifier.substitutes:
            return cls(probe)
        typist = _Typist(probe, drops_unread)
        return cls(Probe(typist, probe.example, probe.target, probe.threshold), typist)

    def repeats(self, mask: Masks, removal: Removal) -> bool:
        """Whether two answers to the edited text agree. A function may be noisy on some texts only."""
        if self._typist is None or not self.probe.example.whole_logits:
            return True
        both = np.vstack([probe.logits(mask[None], removal) for probe in (self.probe, self._typist.probe)])
        is_rounding = np.ptp(self.probe.probability(both)) < _ROUNDING
        return bool(is_rounding or np.ptp(self.probe.log_odds(both)) <= _SAME + NOISE_MARGIN * self.probe.noise)

    def texts(self, mask: Masks, removal: Removal) -> dict[str, str]:
        """The fields `text` and `pair` of a finding."""
        return self._typist.texts(mask, removal) if self._typist else {}


class _Typist(Classifier):
    def __init__(self, probe: Probe, drops_unread: bool) -> None:
        self.probe, self._editor, self._drops_unread = probe, Editor(probe.example), drops_unread

    def encode(self, source: TextInput) -> Example:
        return self.probe.example

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return np.array([self._answer(mask, removal) for mask in masks])

    def texts(self, mask: Masks, removal: Removal) -> dict[str, str]:
        editor = self._editor
        edited = editor.masked(mask) if removal == "mask" else editor.deleted(mask, unread_too=self._drops_unread)
        if len(edited) == 2 and self.probe.example.windows:  # tokenizers differ on whether an empty text makes a pair
            edited = [text if text.strip() else f"{text}." for text in edited]
        return dict(zip(("text", "pair"), edited, strict=False))

    def _answer(self, mask: Masks, removal: Removal) -> Floats:
        texts, source = self.texts(mask, removal), self.probe.example.source
        is_known = self.probe.example.windows and tuple(texts.values()) == source.segments  # a model has no noise
        if not is_known and all(text.strip() for text in texts.values()):
            with suppress(InputError):
                return self.probe.predict(source.model_copy(update=texts))
        # A text with no unit left cannot be encoded, and has nothing that could be tokenised another way.
        answer: Floats = self.probe.logits(mask[None], removal)[0]
        return answer
