"""The last step of `grounded`: code searches on from the evidence, and tests every claim."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Literal

import numpy as np
from pydantic import Field

from llm_explainer.core.classifier import Floats
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.findings.criteria import read_criteria
from llm_explainer.explainers.findings.edits import rewrite
from llm_explainer.explainers.findings.findings import find
from llm_explainer.explainers.schemes.context import StepContext
from llm_explainer.explainers.schemes.step import Step
from llm_explainer.explainers.schemes.steps.messages import ShowEvidence
from llm_explainer.explainers.search.rank_search import RankSearch
from llm_explainer.explainers.search.search import rank_search, refine


class Conclude(Step):
    """The search takes up to `calls` more, and tries the LLM's phrases early."""

    kind: Literal["conclude"]
    calls: int = Field(ge=60, le=100_000)
    ends = True

    def algorithms(self) -> list[str]:
        return [RankSearch.name]

    def classifier_calls(self) -> int:
        return self.calls

    def check_place(self, earlier: Sequence[Step]) -> None:
        if not any(isinstance(step, ShowEvidence) for step in earlier):
            raise ValueError("'conclude' needs an 'evidence' step before it")

    def run(self, context: StepContext) -> Attribution:
        span_index, criteria = context.environment.span_index, context.variables["criteria_list"]
        shown = [step.method for step in context.scheme.definition.steps if isinstance(step, ShowEvidence)]
        evidence = context.algorithms[shown[-1]]
        seed = evidence.options.seed

        def conclude(probe: Probe, start: Floats) -> Attribution:
            hints = probe.masks([hypothesis.units for hypothesis in context.hypotheses])
            scores = refine(probe, start, hints, self.calls, seed)
            rewrites = [rewrite(probe, span_index, quote, replacement) for quote, replacement in context.rewrites]
            found = find(
                probe, span_index, scores, context.hypotheses, rewrites, read_criteria(context.variables["criteria"])
            )
            return Attribution(scores=scores.tolist(), findings=found)

        return context.final_scores(
            lambda probe: conclude(probe, context.environment.scores_of(evidence)),
            [
                self.calls,
                shown,
                [astuple(hypothesis) for hypothesis in context.hypotheses],
                list(context.rewrites),
                criteria,
            ],
            rebuild=lambda closed: conclude(closed, np.array(rank_search(closed, 0, seed).scores)),
        )
