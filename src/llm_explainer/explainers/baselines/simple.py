"""The baselines that take a few lines each."""

import numpy as np

from llm_explainer.core.explanation import Attribution
from llm_explainer.core.options import MethodOptions
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.explainer import USUAL_CALLS, Algorithm, BudgetedAlgorithm
from llm_explainer.faithfulness.draws import generator_for

_LIME_KERNEL_WIDTH = 0.25


def occlude(probe: Probe) -> Attribution:
    """The fall in the target's log-odds when a unit alone is removed."""
    without = probe.log_odds(probe.logits(np.eye(probe.size, dtype=bool)))
    return Attribution(scores=(probe.log_odds(probe.original()) - without).tolist())


class Occlusion(Algorithm[MethodOptions]):
    name, version = "occlusion", 1

    def calls(self, units: int) -> int:
        return units

    def attribute(self, probe: Probe) -> Attribution:
        return occlude(probe)


class Lime(BudgetedAlgorithm):
    """Ridge regression of the log-odds on random removals, weighted by closeness (Ribeiro et al. 2016)."""

    name, version = "lime", 2
    can_rebuild = True

    def attribute(self, probe: Probe) -> Attribution:
        from sklearn.linear_model import Ridge

        generator = generator_for(self.name, probe, self.options.seed)
        calls = probe.allowance(self.options.max_calls, USUAL_CALLS)
        counts = generator.integers(1, probe.size, size=(calls, 1), endpoint=True)
        counts[0] = 0
        if self.options.max_calls and probe.example.setup_calls:
            counts[1] = probe.size  # the set-up has paid for the empty text
        masks = generator.permuted(np.arange(probe.size) < counts, axis=1)
        kept = (~masks).astype(float)
        cosine_distance = 1 - np.sqrt(kept.mean(axis=1))
        weights = np.exp(-0.5 * (cosine_distance / _LIME_KERNEL_WIDTH) ** 2)
        fit = Ridge(alpha=1).fit(kept, probe.log_odds(probe.logits(masks)), sample_weight=weights)
        return Attribution(scores=fit.coef_.tolist())


class Attention(Algorithm[MethodOptions]):
    name, version, needs = "attention", 1, "attention"
    signed = False

    def calls(self, units: int) -> int:
        return 1

    def attribute(self, probe: Probe) -> Attribution:
        return Attribution(scores=probe.attention().tolist())


class Random(Algorithm[MethodOptions]):
    name, version = "random", 2
    can_rebuild = True

    def calls(self, units: int) -> int:
        return 0

    def attribute(self, probe: Probe) -> Attribution:
        generator = generator_for(self.name, probe, self.options.seed)
        return Attribution(scores=generator.uniform(-1, 1, probe.size).tolist())
