"""The search as a method, and its budget. Its code loads SciPy, so it is imported only when it runs."""

from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.core.versions import Versions
from llm_explainer.explainers import findings
from llm_explainer.explainers.explainer import USUAL_CALLS, BudgetedAlgorithm, Estimate

FEW_UNITS = 12  # up to here, the search can weigh every subset
FINDINGS_FROM = 120  # calls; a smaller budget goes to the scores alone
_TOKENS_TO_READ = 9000  # in all the passes of a search by relevance, whose time follows that
_FEWEST_CALLS, _MOST_CALLS = 24, 240
DEAR_CALLS, _DEAR_CALLS_WITH_RELEVANCE = 128, 48  # where each costs money, or a pass of an LLM
_FOR_ANOTHER_LABEL = 12  # beside all the answers that the labels before it got


def usual_calls(probe: Probe) -> int:
    """For the scores. Relevance tells of every unit in one pass, and without it each takes about a call."""
    has_relevance = "relevance" in probe.example.classifier.abilities
    if probe.follows_another_label:
        return _FOR_ANOTHER_LABEL
    if probe.example.call_price:
        return _DEAR_CALLS_WITH_RELEVANCE if has_relevance else DEAR_CALLS
    if probe.size <= FEW_UNITS:
        return _MOST_CALLS
    if has_relevance:
        return min(max(_TOKENS_TO_READ // max(1, probe.example.token_count), _FEWEST_CALLS), _MOST_CALLS)
    return USUAL_CALLS - findings.CALLS


class RankSearch(BudgetedAlgorithm):
    name, version = "rank-search", 3
    can_rebuild = True
    optimises_gap = True

    @classmethod
    def versions(cls) -> Versions:
        return super().versions() | {"findings": findings.VERSION}

    def most_calls(self, probe: Probe) -> int:
        return probe.allowance(self.options.max_calls, usual_calls(probe) + findings.CALLS)

    def estimate(self, probe: Probe) -> Estimate:
        return Estimate(min(self.most_calls(probe), (1 << probe.size) + findings.CALLS))

    def attribute(self, probe: Probe) -> Attribution:
        from llm_explainer.explainers.search.search import rank_search

        calls = self.most_calls(probe) - (probe.calls if self.options.max_calls else 0)
        with_findings = not self.options.max_calls or calls + probe.example.setup_calls >= FINDINGS_FROM
        # Just short of that, calls go unused. Otherwise a larger budget would leave less for the scores.
        calls = calls - findings.CALLS if with_findings else min(calls, FINDINGS_FROM - findings.CALLS)
        calls = min(calls, _FOR_ANOTHER_LABEL) if probe.follows_another_label else calls
        found = rank_search(probe, calls, self.options.seed, with_findings=with_findings)
        scores = [score and score * probe.scale for score in found.scores]  # back in the output's own units
        return found.model_copy(update={"scores": scores, "score_noise": found.score_noise * probe.scale})
