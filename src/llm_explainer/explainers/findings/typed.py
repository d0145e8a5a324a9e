"""Asking the classifier about an edited text as a string, so that a reader who types it in gets the same answer.

Removing token ids is quicker, but can differ: the rest may be tokenised another way, or unread text may move up.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from llm_explainer.classifiers.editing import Editor
from llm_explainer.core.classifier import Classifier, Floats, Masks
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.decision import NOISE_MARGIN

_SAME, _ROUNDING = 0.1, 1e-5  # in log-odds, and in probability


class Typed:
    """The edited strings of one text, for all its findings.

    A row of a table has none, and nor has an old cassette, which holds only the answers that were recorded.
    """

    def __init__(self, probe: Probe) -> None:
        self._given = probe
        self._editor = None if probe.closed or probe.example.classifier.substitutes else Editor(probe.example)
        self.has_met_noise = False  # beyond what was measured on the whole text

    def new_probe(self, *, drops_unread: bool = False) -> Probe:
        """One that answers for the edited strings. Where there are none, it is the probe that was given."""
        given = self._given
        if self._editor is None:
            return given
        typist = _Typist(given, partial(self.texts, drops_unread=drops_unread))
        return Probe(typist, given.example, given.target, given.threshold, scale=given.scale)

    def look_for_noise(self, strings: Probe, mask: Masks, removal: Removal) -> None:
        """Sets the answer of a `new_probe` beside that of the given one. A function may be noisy on some texts only."""
        given = self._given
        if self._editor is None or not given.example.whole_logits:
            return
        both = np.vstack([probe.logits(mask[None], removal) for probe in (strings, given)])
        is_rounding = np.ptp(given.probability(both)) < _ROUNDING * given.extent
        if not is_rounding and np.ptp(given.log_odds(both)) > _SAME * given.scale + NOISE_MARGIN * given.noise:
            self.has_met_noise = True

    def texts(self, mask: Masks, removal: Removal, *, drops_unread: bool = False) -> dict[str, str]:
        """The fields `text` and `pair` of a finding."""
        if (editor := self._editor) is None:
            return {}
        edited = editor.masked(mask) if removal == "mask" else editor.deleted(mask, unread_too=drops_unread)
        if len(edited) == 2 and editor.example.windows:  # tokenizers differ on whether an empty text makes a pair
            edited = [text if text.strip() else f"{text}." for text in edited]
        return dict(zip(("text", "pair"), edited, strict=False))


class _Typist(Classifier):
    def __init__(self, probe: Probe, texts: Callable[[Masks, Removal], dict[str, str]]) -> None:
        self.probe, self._texts = probe, texts

    def encode(self, source: TextInput) -> Example:
        return self.probe.example

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return np.array([self._answer(mask, removal) for mask in masks])

    def _answer(self, mask: Masks, removal: Removal) -> Floats:
        texts, source = self._texts(mask, removal), self.probe.example.source
        is_known = self.probe.example.windows and tuple(texts.values()) == source.segments  # a model has no noise
        if not is_known and all(text.strip() for text in texts.values()):
            with suppress(InputError):
                return self.probe.predict(source.model_copy(update=texts))
        # A text with no unit left cannot be encoded, and has nothing that could be tokenised another way.
        answer: Floats = self.probe.logits(mask[None], removal)[0]
        return answer
