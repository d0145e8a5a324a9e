"""The last step of `grounded`: code searches on from the evidence, and tests every claim."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Literal

import numpy as np
from pydantic import Field

from llm_explainer.core.classifier import Masks
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.findings import Criterion
from llm_explainer.core.probe import Probe
from llm_explainer.explainers import findings
from llm_explainer.explainers.edits.conclusions import with_edits
from llm_explainer.explainers.findings.claims import CALLS_PER_CLAIM
from llm_explainer.explainers.findings.criteria import read_criteria
from llm_explainer.explainers.findings.edits import rewrite
from llm_explainer.explainers.findings.findings import NOTHING_FOUND, find
from llm_explainer.explainers.schemes.context import StepContext
from llm_explainer.explainers.schemes.step import Step
from llm_explainer.explainers.schemes.steps.messages import ShowEvidence
from llm_explainer.explainers.search.rank_search import RankSearch
from llm_explainer.explainers.search.search import rank_search, refine


class Conclude(Step):
    """The search takes up to `calls` more, and tries the LLM's phrases early."""

    kind: Literal["conclude"]
    calls: int = Field(ge=0, le=100_000)
    ends = keeps_to_budget = True

    def algorithms(self) -> list[str]:
        return [RankSearch.name]

    def classifier_calls(self) -> int:
        return self.calls

    def most_calls(self, units: int) -> int:
        return self.calls + findings.CALLS

    def check_place(self, earlier: Sequence[Step]) -> None:
        if not any(isinstance(step, ShowEvidence) for step in earlier):
            raise ValueError("'conclude' needs an 'evidence' step before it")

    def run(self, context: StepContext) -> Attribution:
        span_index, criteria = context.environment.span_index, context.variables["criteria_list"]
        shown = [step.method for step in context.scheme.definition.steps if isinstance(step, ShowEvidence)]
        evidence = context.algorithms[shown[-1]]
        seed = evidence.options.seed

        def conclude(probe: Probe, start: Attribution) -> Attribution:
            read = read_criteria(context.variables["criteria"])
            if not context.scheme.definition.makes_edits:
                return searched_on(probe, start, read)
            found = start if start.findings and not self.calls else searched_on(probe, start, ())
            junk = context.conversation.faults["junk_edit"]
            led = with_edits(found.findings or NOTHING_FOUND, probe, context.edits, junk, context.junk_filter, read)
            return found.model_copy(update={"findings": led})

        def searched_on(probe: Probe, start: Attribution, read: Sequence[Criterion]) -> Attribution:
            hints = probe.masks([hypothesis.units for hypothesis in context.hypotheses])
            calls, may_test = self._divide(probe, hints, context.environment.budget.total)
            scores = refine(probe, np.array(start.scores) / probe.scale, hints, calls) * probe.scale
            rewrites = [rewrite(probe, span_index, quote, replacement) for quote, replacement in context.rewrites]
            tester = probe if may_test else replace(probe, closed=True)
            found = find(tester, span_index, scores, context.hypotheses, rewrites, read)
            return Attribution(scores=scores.tolist(), score_noise=start.score_noise, findings=found)

        return context.final_scores(
            lambda probe: conclude(probe, context.environment.attribution_of(evidence)),
            [
                self.calls,
                shown,
                [astuple(hypothesis) for hypothesis in context.hypotheses],
                list(context.rewrites),
                criteria,
                *(edit.model_dump(mode="json") for edit in context.edits),
            ],
            rebuild=lambda closed: conclude(closed, rank_search(closed, 0, seed)),
        )

    def _divide(self, probe: Probe, hints: Masks, total: int | None) -> tuple[int, bool]:
        """The search's calls, and whether the findings get their own. If not, they rest on what was measured."""
        if total is None or probe.closed:
            return self.calls, True
        if (spare := total - probe.calls - findings.CALLS - CALLS_PER_CLAIM * len(hints)) >= 0:
            return min(self.calls, spare), True
        # The LLM's hypotheses were tried under masks, and a claim rests on deletion.
        probe.logits(hints[: max(0, total - probe.calls)], probe.example.classifier.removals[-1])
        return min(self.calls, max(0, total - probe.calls)), False
