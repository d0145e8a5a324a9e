"""A classifier whose answers stand in a cassette, under names that say what was asked and never in what order."""

import copy
import re
from collections.abc import Callable

import numpy as np

from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.core.records import digest

# Gives a row for each key. It is told their width, and how to ask a live classifier for them.
LookUp = Callable[[list[str], int, Callable[[Classifier], Floats]], Floats]
_RUN = r"(\d{1,5})(?:-(\d{1,5}))?"


class TapedClassifier(Classifier):
    def __init__(self, encode: Callable[[TextInput], Example], look_up: LookUp) -> None:
        self._encode, self._look_up = encode, look_up

    def encode(self, source: TextInput) -> Example:
        example = self._encode(source)
        self._labels = len(example.classifier.labels)
        return example

    def asking_again(self) -> "TapedClassifier":
        again = copy.copy(self)
        again._look_up = lambda keys, width, ask: self._look_up(keys, width, lambda live: ask(live.asking_again()))
        return again

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return self._look_up(mask_keys(masks, removal), self._labels, lambda live: live.logits(example, masks, removal))

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        """The answer under each key is the logits, and after them any gradient."""
        weights = [f"{row[0]}" if np.ptp(row) == 0 else digest(row.tolist())[:16] for row in keep.round(6)]
        keys = [f"blend {baseline} {weight}" + ("" if target is None else f" gradient {target}") for weight in weights]
        width = self._labels + (0 if target is None else len(example.units))
        rows = self._look_up(keys, width, lambda live: np.hstack(live.blend(example, keep, baseline, target)))
        return rows[:, : self._labels], rows[:, self._labels :]

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        """The logits are also kept as plain answers, since a probe will not ask for them again."""
        deletions = mask_keys(masks, "delete")
        keys, width = [f"relevance {target} {key}" for key in deletions], self._labels + len(example.units)
        rows = self._look_up(keys, width, lambda live: np.hstack(live.relevance(example, masks, target)))
        return self._look_up(deletions, self._labels, lambda _: rows[:, : self._labels]), rows[:, self._labels :]

    def predict(self, source: TextInput) -> Floats:
        key = f"text {digest(source.text, source.pair)[:16]}"
        return self._look_up([key], self._labels, lambda live: live.predict(source)[None]).ravel()

    def attention(self, example: Example) -> Floats:
        return self._look_up(["attention"], len(example.units), lambda live: live.attention(example)[None]).ravel()


def mask_keys(masks: Masks, removal: Removal) -> list[str]:
    """Such as "mask 0-3,7"."""
    keys = []
    for mask in masks:
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
        runs = ",".join(str(start) if end == start + 1 else f"{start}-{end - 1}" for start, end in edges)
        keys.append(f"{removal} {runs}" if runs else "original")
    return keys


def mask_of(key: str, size: int) -> Masks:
    """The reverse of `mask_keys`, for one key."""
    mask = np.zeros(size, dtype=bool)
    for first, last in re.findall(_RUN, key):
        mask[int(first) : int(last or first) + 1] = True
    return mask
