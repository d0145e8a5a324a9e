"""Layer-wise relevance propagation: one forward and one backward pass."""

from llm_explainer.core.explanation import Attribution
from llm_explainer.core.options import MethodOptions
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.explainer import Algorithm


class RelevancePropagation(Algorithm[MethodOptions]):
    name, version, needs = "lrp", 1, "relevance"

    def calls(self, units: int) -> int:
        return 2

    def attribute(self, probe: Probe) -> Attribution:
        _, relevances = probe.relevance(probe.masks([()]))
        return Attribution(scores=relevances[0].tolist())
