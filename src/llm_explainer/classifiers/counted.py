"""Any classifier, with each text that it is sent counted against the meter's limit."""

from collections.abc import Sequence

from llm_explainer.classifiers.own_units import encode_with_own_units
from llm_explainer.classifiers.wrapper import Wrapper
from llm_explainer.core.classifier import Baseline, Floats, Masks
from llm_explainer.core.example import Example, Removal, TextInput
from llm_explainer.metering.meter import count_calls


class Counted(Wrapper):
    """A backward pass is one more call. A classifier whose `encode` makes calls counts those itself."""

    def encode(self, source: TextInput) -> Example:
        return encode_with_own_units(self._inner, source)

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        count_calls(len(masks))
        return super().logits(example, masks, removal)

    def predict(self, source: TextInput) -> Floats:
        count_calls(1)
        return super().predict(source)

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        count_calls(len(sources))
        return super().predict_many(sources)

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        count_calls(len(keep) * (1 if target is None else 2))
        return super().blend(example, keep, baseline, target)

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        count_calls(2 * len(masks))
        return super().relevance(example, masks, target)

    def attention(self, example: Example) -> Floats:
        count_calls(1)
        return super().attention(example)
