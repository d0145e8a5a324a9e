"""Integrated gradients by captum, along the line from the baseline's embeddings to the text's.

The inputs are the units' blending weights. That equals integrating over the embeddings and summing over
their dimensions, and it works for any classifier that can blend, wherever it runs.
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from llm_explainer.core.classifier import Baseline, Floats
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.options import MethodOptions, option
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.explainer import Algorithm

_FIRST_STEPS, _USUAL_AUTO_STEPS, _MOST_STEPS = 30, 200, 1000
_GOOD_ENOUGH = 0.05  # of the change in log-odds that the scores should add up to
_STEPS_PER_CALL = 10


class IntegratedGradientsOptions(MethodOptions):
    ig_steps: Annotated[int, Field(ge=2, le=_MOST_STEPS)] | Literal["auto"] = option(
        _FIRST_STEPS, "IG's steps; auto doubles them until it converges", "N|auto"
    )
    ig_baseline: Baseline = option("pad", "the token that IG starts from")


class IntegratedGradients(Algorithm[IntegratedGradientsOptions]):
    name, version, needs = "ig", 1, "gradients"

    def calls(self, units: int) -> int:
        return 2 * (_USUAL_AUTO_STEPS if self.options.ig_steps == "auto" else self.options.ig_steps)

    def most_calls(self, probe: Probe) -> int:
        """Steps that double add up to less than twice the last. The baseline and the whole text take a call each."""
        return 2 * (2 * _MOST_STEPS if self.options.ig_steps == "auto" else self.options.ig_steps) + 2

    def attribute(self, probe: Probe) -> Attribution:
        wanted, baseline = self.options.ig_steps, self.options.ig_baseline
        at_baseline = probe.blend(np.zeros((1, probe.size)), baseline, gradients=False)[0][0]
        change = float(probe.log_odds(probe.original()) - probe.log_odds(at_baseline))
        steps = _FIRST_STEPS if wanted == "auto" else wanted
        while True:
            scores = _integrate(probe, baseline, steps)
            delta = float(scores.sum()) - change  # captum's convergence delta, without its two extra passes
            converged = abs(delta) <= _GOOD_ENOUGH * abs(change)
            if converged or wanted != "auto" or 2 * steps > _MOST_STEPS:
                break
            steps *= 2
        return Attribution(
            scores=scores.tolist(),
            details={
                "steps": steps,
                "baseline": baseline,
                "baseline_probability": float(probe.probability(at_baseline)),
                "log_odds_change": change,
                "convergence_delta": delta,
                "converged": converged,
            },
        )


def _integrate(probe: Probe, baseline: Baseline, steps: int) -> Floats:
    import captum.attr
    import torch

    def log_odds(keep: torch.Tensor) -> Any:
        logits, slopes = probe.blend(keep.detach().numpy(), baseline, gradients=True)
        # Adds zero, but hands autograd the gradient that the classifier computed.
        linear = ((keep - keep.detach()) * torch.from_numpy(slopes)).sum(dim=1)
        return torch.from_numpy(probe.log_odds(logits)) + linear

    with torch.inference_mode(False):
        text = torch.ones(1, probe.size, dtype=torch.float64)
        explainer = captum.attr.IntegratedGradients(log_odds)
        scores = explainer.attribute(text, n_steps=steps, internal_batch_size=_STEPS_PER_CALL)
    return np.asarray(scores[0].detach().numpy())
