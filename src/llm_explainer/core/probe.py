"""One text, one classifier and one target: all that a method or a metric sees."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from llm_explainer.core import classifier as arithmetic
from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.core.progress import Progress, silent

_Key = tuple[Removal | None, bytes]

MASKS_PER_CALL = 128
FEWEST_CALLS = 2  # the whole text, and the empty one
_ABSURD = 1e30  # arithmetic on such a logit would overflow
SCALES_ACROSS = 4  # from a low probability to a high one is about so much in log-odds
_ROUNDING = 1e-7  # the share of a probability that float32, or the way through logits, can lose


@dataclass
class Probe:
    """Runs each distinct mask once, however many methods and metrics ask for it."""

    classifier: Classifier
    example: Example
    target: int = 0
    threshold: float | None = None  # the target's probability from which it counts as chosen
    progress: Progress = silent
    closed: bool = False  # whether it has only the answers so far, as when an old cassette is rebuilt
    held_back: int = 0  # calls of a budget that are kept for later steps
    scale: float = 1.0  # the change in an output that is no probability which counts as much as 1 in log-odds
    _of_methods: dict[_Key, None] = field(default_factory=dict)  # what methods have asked, for any label
    _inherited: dict[_Key, None] = field(default_factory=dict)  # as much of that as there was before this label
    _answers: dict[_Key | TextInput, Floats] = field(default_factory=dict)
    _second_answers: dict[_Key | TextInput, Floats] = field(default_factory=dict)
    _asked: dict[_Key, None] = field(default_factory=dict)  # in order, so that a search can be repeated
    _other_texts: set[TextInput] = field(default_factory=set)
    _other_passes: int = 0

    @classmethod
    def for_target(
        cls, classifier: Classifier, example: Example, target: int | None, threshold: float | None = None
    ) -> "Probe":
        """With no `target`, it is the predicted label. With no `threshold`, it is any that the classifier has."""
        probe = cls(classifier, example)
        keys = _keys(probe.masks([(), range(probe.size)]), example.classifier.removals[0])
        known = zip(keys, (example.whole_logits, example.emptied_logits), strict=True)
        probe._answers.update((key, probe._finite(np.array(logits))) for key, logits in known if logits)
        if threshold is None and (own := example.own_threshold):
            target = (
                int(replace(probe, target=1, threshold=own).chooses(probe.original())) if target is None else target
            )
            threshold = own if target == 1 else 1 - own
        probe = replace(probe, target=int(probe.original().argmax()) if target is None else target, threshold=threshold)
        return replace(probe, scale=probe._own_scale())

    def _own_scale(self) -> float:
        """A value can be of any size, so it is measured against how far the whole text moves it from the empty one."""
        if (output := self.example.classifier.output) != "value":
            return 1 / SCALES_ACROSS if output == "label" else 1.0
        return float(np.ptp(self.log_odds(self.logits(self.masks([(), range(self.size)]))))) / SCALES_ACROSS or 1.0

    def pass_on(self) -> None:
        """Offers a method's masks to later labels. The scorer's must stay unseen, since they test the scores."""
        self._of_methods.update(self._asked)

    def for_label(self, target: int) -> "Probe":
        """For another label. What has been passed on counts as measured for it, and takes none of its calls."""
        probe = replace(self.fork(self.progress), target=target, _inherited=dict(self._of_methods))
        return replace(probe, scale=probe._own_scale())

    @property
    def follows_another_label(self) -> bool:
        return bool(self._inherited)

    def fork(self, progress: Progress = silent) -> "Probe":
        """The same answers, with a count of calls that starts at zero."""
        return replace(self, progress=progress, _asked={}, _other_texts=set(), _other_passes=0)

    def asking_again(self) -> "Probe":
        """A fork with a second set of answers, which no method has seen. All such forks share that set."""
        again = replace(self.fork(self.progress), _answers=self._second_answers, _inherited={})
        return replace(again, classifier=self.classifier.asking_again())

    @property
    def size(self) -> int:
        return len(self.example.units)

    @property
    def noise(self) -> float:
        """The standard deviation of the target's log-odds between answers to the same text."""
        return self.example.noise_by_label[self.target] if self.example.noise_by_label else 0.0

    @property
    def calls(self) -> int:
        """Passes that this probe's user would need alone. A backward pass counts as one more."""
        return len(self._asked) + len(self._other_texts) + self._other_passes

    def allowance(self, max_calls: int | None, usual: int) -> int:
        """The most that `calls` may reach: what is left of the user's `max_calls`, or else the method's `usual`.

        It counts on the method asking about the whole text and the empty one, which the set-up may have paid for.
        """
        if max_calls is None:
            return usual
        if (lacking := FEWEST_CALLS - (allowed := max_calls - self.example.setup_calls - self.held_back)) > 0:
            name = self.example.classifier.name
            raise InputError(f"--max-calls {max_calls} is too few for {name}; give at least {max_calls + lacking}")
        return allowed

    def masks(self, index_lists: Sequence[Iterable[int]]) -> Masks:
        return arithmetic.masks_from(index_lists, self.size)

    def original(self) -> Floats:
        logits: Floats = self.logits(np.zeros((1, self.size), dtype=bool))[0]
        return logits

    def logits(self, masks: Masks, removal: Removal | None = None) -> Floats:
        removal = removal or self.example.classifier.removals[0]
        keys = _keys(masks, removal)
        new = list({key: row for row, key in enumerate(keys) if key not in self._answers}.values())
        self._asked.update(dict.fromkeys(key for key in keys if key not in self._inherited))
        for start in range(0, len(new), MASKS_PER_CALL):
            rows = new[start : start + MASKS_PER_CALL]
            answers = self._finite(self.classifier.logits(self.example, masks[rows], removal))
            self._answers.update(zip([keys[row] for row in rows], answers, strict=True))
            self.progress(f"{self.calls - len(new) + start + len(rows)} classifier calls")
        return np.array([self._answers[key] for key in keys]).reshape(-1, len(self.example.classifier.labels))

    def can_answer(self, masks: Masks, removal: Removal) -> Masks:
        return np.array([not self.closed or key in self._answers for key in _keys(masks, removal)], dtype=bool)

    def measured(self, removal: Removal | None = None) -> Masks:
        """The masks that this probe's user has asked about, by default under the main removal."""
        wanted = None, removal or self.example.classifier.removals[0]
        packed = b"".join([bits for asked_with, bits in self._inherited | self._asked if asked_with in wanted])
        rows = np.frombuffer(packed, dtype=np.uint8).reshape(-1, -(-self.size // 8))
        return np.unpackbits(rows, axis=1, count=self.size).astype(bool)

    def predict(self, source: TextInput) -> Floats:
        if source not in self._answers:
            # A cached answer would confirm a finding with the very noise that suggested it.
            classifier = self.classifier.asking_again() if self.example.noise else self.classifier
            self._answers[source] = self._finite(classifier.predict(source))
        self._other_texts.add(source)
        return self._answers[source]

    def blend(self, keep: Floats, baseline: Baseline, *, gradients: bool) -> tuple[Floats, Floats]:
        logits, slopes = self.classifier.blend(self.example, keep, baseline, self.target if gradients else None)
        self._other_passes += len(keep) * (2 if gradients else 1)
        self.progress(f"{self.calls} classifier calls")
        return self._finite(logits), self._finite(slopes)

    def relevance(self, masks: Masks) -> tuple[Floats, Floats]:
        """A row costs two calls, and asking for its logits under deletion then costs no more."""
        logits, relevances = map(self._finite, self.classifier.relevance(self.example, masks, self.target))
        keys = _keys(masks, "delete")
        self._other_passes += 2 * len(keys) - len(set(keys) - self._asked.keys())
        self._asked.update(dict.fromkeys(keys))
        self.progress(f"{self.calls} classifier calls")
        return np.array([self._answers.setdefault(key, row) for key, row in zip(keys, logits, strict=True)]), relevances

    def attention(self) -> Floats:
        self._other_passes += 1
        return self._finite(self.classifier.attention(self.example))

    def log_odds(self, logits: Floats) -> Floats:
        return arithmetic.log_odds(self.example.classifier, logits, self.target)

    def probability(self, logits: Floats) -> Floats:
        return arithmetic.probability(self.example.classifier, logits, self.target)

    @property
    def has_decision(self) -> bool:
        """A value decides nothing until it is given a threshold."""
        return self.example.classifier.output != "value" or self.threshold is not None

    @property
    def boundary(self) -> float:
        """The `log_odds` from which the target is chosen. Without a decision, it is a little below the whole text's."""
        info, threshold = self.example.classifier, self.threshold
        if info.gives_probabilities:
            return math.log(threshold / (1 - threshold)) if threshold else 0.0
        if not self.has_decision:
            return float(self.log_odds(self.original())) - self.scale * SCALES_ACROSS / 2
        return threshold if threshold is not None else 0.5 if info.output == "label" else 0.0

    @property
    def extent(self) -> float:
        """What stands for the whole range of a probability."""
        return 1.0 if self.example.classifier.gives_probabilities else self.scale * SCALES_ACROSS

    def chooses(self, logits: Floats) -> Masks:
        if self.threshold is not None:
            return self.probability(logits) >= self.threshold - abs(self.threshold) * _ROUNDING
        return arithmetic.chooses(self.example.classifier, logits, self.target)

    def decision(self, logits: Floats) -> str:
        """The predicted label; for a multi-label classifier, the target or "not" the target."""
        info = self.example.classifier
        if info.output == "value" and self.threshold is not None:
            return f"{info.labels[self.target]} {'at least' if self.chooses(logits) else 'below'} {self.threshold:g}"
        if self.chooses(logits):
            return info.labels[self.target]
        if info.activation == "sigmoid":
            return f"not {info.labels[self.target]}"
        return info.labels[int(np.where(np.arange(len(logits)) == self.target, -np.inf, logits).argmax())]

    def _finite(self, values: Floats) -> Floats:
        if not (np.abs(values) < _ABSURD).all():
            raise ClassifierError(f"{self.example.classifier.name} answered with NaN, or a number above {_ABSURD:g}")
        return values


def _keys(masks: Masks, removal: Removal) -> list[_Key]:
    """The whole text is the same input under every removal."""
    packed = np.packbits(masks, axis=1)
    whole = bytes(packed.shape[1])
    return [(None if bits == whole else removal, bits) for bits in map(np.ndarray.tobytes, packed)]
