"""The methods that need no LLM, by name."""

from collections.abc import Callable
from dataclasses import dataclass

from llm_explainer.core.example import Ability
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.methods import simple
from llm_explainer.methods.integrated_gradients import integrated_gradients
from llm_explainer.methods.partition import partition_shap
from llm_explainer.methods.settings import MethodSettings


@dataclass(frozen=True)
class Method:
    run: Callable[[Probe, MethodSettings], Attribution]
    needs: Ability | None = None


METHODS = {
    "shap": Method(partition_shap),
    "ig": Method(integrated_gradients, needs="gradients"),
    "occlusion": Method(simple.occlusion),
    "lime": Method(simple.lime),
    "attention": Method(simple.attention, needs="attention"),
    "random": Method(simple.random),
}
