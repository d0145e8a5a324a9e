"""The search as a method. Its code loads SciPy, so it is imported only when it runs."""

from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.core.versions import Versions
from llm_explainer.explainers import findings
from llm_explainer.explainers.explainer import USUAL_CALLS, BudgetedAlgorithm


class RankSearch(BudgetedAlgorithm):
    name, version = "rank-search", 2
    can_rebuild = True
    optimises_gap = True

    @classmethod
    def versions(cls) -> Versions:
        return super().versions() | {"findings": findings.VERSION}

    def attribute(self, probe: Probe) -> Attribution:
        from llm_explainer.explainers.search.search import rank_search

        made = probe.calls if self.options.max_calls else 0
        return rank_search(probe, probe.allowance(self.options.max_calls, USUAL_CALLS) - made, self.options.seed)
