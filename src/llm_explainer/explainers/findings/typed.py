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

    @property
    def plainest_removal(self) -> Removal:
        """Deletion wherever it can be tried, since anyone can repeat it."""
        return "delete" if self._typist else self.probe.example.classifier.removals[0]

    def texts(self, mask: Masks, removal: Removal) -> dict[str, str]:
        """The fields `text` and `pair` of a finding."""
        return self._typist.texts(mask, removal) if self._typist else {}


class _Typist(Classifier):
    def __init__(self, probe: Probe, drops_unread: bool) -> None:
        self._probe, self._editor, self._drops_unread = probe, Editor(probe.example), drops_unread

    def encode(self, source: TextInput) -> Example:
        return self._probe.example

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return np.array([self._answer(mask, removal) for mask in masks])

    def texts(self, mask: Masks, removal: Removal) -> dict[str, str]:
        editor = self._editor
        edited = editor.masked(mask) if removal == "mask" else editor.deleted(mask, unread_too=self._drops_unread)
        return dict(zip(("text", "pair"), edited, strict=False))

    def _answer(self, mask: Masks, removal: Removal) -> Floats:
        texts, source = self.texts(mask, removal), self._probe.example.source
        if all(text.strip() for text in texts.values()):
            with suppress(InputError):
                return self._probe.predict(source.model_copy(update=texts))
        # A text with no unit left cannot be encoded, and has nothing that could be tokenised another way.
        answer: Floats = self._probe.logits(mask[None], removal)[0]
        return answer
