"""The methods that need no LLM, by name."""

from collections.abc import Callable
from dataclasses import dataclass

from llm_explainer.core.example import Ability
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.methods import simple
from llm_explainer.methods.integrated_gradients import integrated_gradients
from llm_explainer.methods.partition import partition_shap
from llm_explainer.methods.search.search import rank_search
from llm_explainer.methods.settings import MethodSettings


@dataclass(frozen=True)
class Method:
    """`calls` is about how many it takes for a number of units, and `options` are the settings that it reads."""

    run: Callable[[Probe, MethodSettings], Attribution]
    calls: Callable[[int, MethodSettings], int]
    options: tuple[str, ...] = ()
    needs: Ability | None = None


def _budget(units: int, settings: MethodSettings) -> int:
    return min(settings.max_calls, 1 << units)


def _ig_calls(_units: int, settings: MethodSettings) -> int:
    return 2 * (200 if settings.ig_steps == "auto" else settings.ig_steps)


METHODS = {
    "rank-search": Method(rank_search, _budget, ("max_calls",)),
    "shap": Method(partition_shap, _budget, ("max_calls",)),
    "ig": Method(integrated_gradients, _ig_calls, ("ig_steps", "ig_baseline"), needs="gradients"),
    "occlusion": Method(simple.occlusion, lambda units, _: units),
    "lime": Method(simple.lime, _budget, ("max_calls",)),
    "attention": Method(simple.attention, lambda *_: 1, needs="attention"),
    "random": Method(simple.random, lambda *_: 0),
}
