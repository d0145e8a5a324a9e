"""What every classifier offers, and the arithmetic on its logits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from llm_explainer.core.errors import InputError
from llm_explainer.core.example import CallPrice, ClassifierInfo, Example, Removal, TextInput

Floats = NDArray[np.float64]
Masks = NDArray[np.bool_]  # one row per copy of the text; True removes that unit
Baseline = Literal["pad", "mask"]

ALMOST_ZERO = 2.0**-54  # stands for a probability of 0; no float below 1 is this close to it


class Classifier(ABC):
    @abstractmethod
    def encode(self, source: TextInput) -> Example:
        """Tokenise once, and cut into units."""

    @abstractmethod
    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        """One row of logits per mask, one column per label."""

    def predict(self, source: TextInput) -> Floats:
        """The logits of another text, whole."""
        example = self.encode(source)
        logits: Floats = self.logits(example, masks_from([()], len(example.units)), example.classifier.removals[0])[0]
        return logits

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        """One row of logits for each text, whole. It is NaN where the classifier declines to answer."""
        return np.array([self.predict(source) for source in sources])

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        """Logits with each unit's embedding blended with the baseline's (`keep` 1 is the unit itself).

        Also the gradient of the target's log-odds with respect to `keep`; with no target, it has no columns.
        """
        raise InputError(f"{example.classifier.name} has no gradients")

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        """The logits with each mask's units deleted, and each unit's share in the target's log-odds there.

        A deleted unit's share is 0.
        """
        raise InputError(f"{example.classifier.name} cannot propagate relevance")

    def attention(self, example: Example) -> Floats:
        """The attention that the pooled position pays each unit in the last layer."""
        raise InputError(f"{example.classifier.name} has no attention weights")

    def for_threads(self) -> "Classifier":
        """The same classifier, in the form that many threads should share."""
        return self

    def for_budget(self, calls: int) -> "Classifier":
        """The same classifier, with an `encode` that suits so many calls a text, and states its `setup_calls`."""
        return self

    def asking_again(self) -> "Classifier":
        """The same classifier, with answers other than those that it may have cached."""
        return self

    def call_price(self, segments: Sequence[str]) -> CallPrice | None:
        """Of one call on this text, found without making it. None unless its calls go through the meter."""
        return None


def masks_from(index_lists: Sequence[Iterable[int]], size: int) -> Masks:
    masks = np.zeros((len(index_lists), size), dtype=bool)
    for mask, indices in zip(masks, index_lists, strict=True):
        mask[list(indices)] = True
    return masks


def log_odds(info: ClassifierInfo, logits: Floats, target: int) -> Floats:
    """logit(probability of the target), without passing through a probability that may round to 1.

    An output that is no probability has no log-odds, and stands for them itself.
    """
    if info.activation != "softmax":
        return logits[..., target]
    rivals: Floats = np.logaddexp.reduce(np.delete(logits, target, axis=-1), axis=-1)
    own = logits[..., target]
    if info.log_probabilities:  # a rounded row does not sum to 1, and scaling it would change the user's figure
        rest = np.log((-np.expm1(own)).clip(ALMOST_ZERO))
        rivals = np.where(np.abs(np.logaddexp(own, rivals)) < 1e-6, rivals, rest)
    return own - rivals


def log_odds_slope(info: ClassifierInfo, logits: Floats, target: int) -> Floats:
    """The derivative of `log_odds` with respect to each logit."""
    slope = np.zeros_like(logits)
    if info.activation == "softmax":
        rivals = logits[..., [target]] - log_odds(info, logits, target)[..., None]
        slope = -np.exp(np.minimum(logits - rivals, 0))
    slope[..., target] = 1
    return slope


def probability(info: ClassifierInfo, logits: Floats, target: int) -> Floats:
    """Or the output itself, if that is no probability."""
    return from_log_odds(info, log_odds(info, logits, target))


def from_log_odds(info: ClassifierInfo, odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -odds)) if info.gives_probabilities else odds


def chooses(info: ClassifierInfo, logits: Floats, target: int) -> Masks:
    """Whether the classifier decides for the target. Without a threshold, a value has no decision to lose."""
    if info.activation == "identity":
        return np.ones(logits.shape[:-1], dtype=bool)
    chosen = logits[..., target] >= 0 if info.activation == "sigmoid" else logits.argmax(axis=-1) == target
    return np.asarray(chosen)


def find_label(info: ClassifierInfo, wanted: str | int) -> int:
    """A label's number, from its exact name, its name in another case, or its number."""
    if isinstance(wanted, str):
        if wanted in info.labels:
            return info.labels.index(wanted)
        alike = [n for n, label in enumerate(info.labels) if label.casefold() == wanted.casefold()]
        if len(alike) == 1:
            return alike[0]
    if str(wanted).isdecimal() and int(wanted) < len(info.labels):
        return int(wanted)
    known = ", ".join(f"{n} ({label})" for n, label in enumerate(info.labels))
    raise InputError(f"unknown label {wanted!r}; the labels are {known}")
