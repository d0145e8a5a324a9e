"""Any classifier, with each text that it is sent counted against the meter's limit."""

from collections.abc import Sequence

from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.metering.meter import count_calls


class Counted(Classifier):
    """A backward pass is one more call. A classifier whose `encode` makes calls counts those itself."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier

    def encode(self, source: TextInput) -> Example:
        return self._classifier.encode(source)

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        count_calls(len(masks))
        return self._classifier.logits(example, masks, removal)

    def predict(self, source: TextInput) -> Floats:
        count_calls(1)
        return self._classifier.predict(source)

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        count_calls(len(sources))
        return self._classifier.predict_many(sources)

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        count_calls(len(keep) * (1 if target is None else 2))
        return self._classifier.blend(example, keep, baseline, target)

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        count_calls(2 * len(masks))
        return self._classifier.relevance(example, masks, target)

    def attention(self, example: Example) -> Floats:
        count_calls(1)
        return self._classifier.attention(example)

    def for_threads(self) -> "Counted":
        return Counted(self._classifier.for_threads())

    def for_budget(self, calls: int) -> "Counted":
        return Counted(self._classifier.for_budget(calls))
