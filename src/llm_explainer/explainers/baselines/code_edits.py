"""The search, and then edits that code writes. It shows what `grounded` would find with no LLM."""

from typing import Any

import numpy as np

from llm_explainer.core.example import ClassifierInfo
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.options import Settings
from llm_explainer.core.probe import Probe
from llm_explainer.core.versions import Versions
from llm_explainer.explainers import edits
from llm_explainer.explainers.edits.junk import JunkFilter, JunkOptions
from llm_explainer.explainers.explainer import BudgetedAlgorithm, Estimate
from llm_explainer.explainers.search.rank_search import RankSearch

EDITS = 12  # as many as `grounded` may test


class CodeEdits(BudgetedAlgorithm):
    name, version = "code-edits", 1
    optimises_gap = makes_edits = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._search, self._junk_options = RankSearch(settings), settings[JunkOptions]

    @classmethod
    def versions(cls) -> Versions:
        return super().versions() | RankSearch.versions() | {"edits": edits.VERSION}

    def signature(self) -> dict[str, Any]:
        return super().signature() | {"junk_filter": self._junk_options.junk_filter}

    def check(self, classifier: ClassifierInfo) -> None:
        from llm_explainer.explainers.edits.trials import check_can_edit

        check_can_edit(self.name, classifier)

    def most_calls(self, probe: Probe) -> int:
        return self._search.most_calls(probe) + (0 if self.options.max_calls else EDITS)

    def estimate(self, probe: Probe) -> Estimate:
        return Estimate(min(self._search.estimate(probe).classifier_calls + EDITS, self.most_calls(probe)))

    def attribute(self, probe: Probe) -> Attribution:
        from llm_explainer.explainers.edits.proposer import with_code_edits
        from llm_explainer.explainers.findings.findings import NOTHING_FOUND

        calls = min(EDITS, self.most_calls(probe) // 4)
        probe.held_back = calls
        found = self._search.attribute(probe)
        scores, junk_filter = np.array(found.scores), JunkFilter(self._junk_options)
        findings = with_code_edits(found.findings or NOTHING_FOUND, probe, scores, junk_filter, calls)
        return found.model_copy(update={"findings": findings})
