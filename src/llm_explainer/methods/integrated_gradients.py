"""Integrated gradients by captum, along the line from the baseline's embeddings to the text's.

The inputs are the units' blending weights. That equals integrating over the embeddings and summing over
their dimensions, and it works for any classifier that can blend, wherever it runs.
"""

from typing import Any

import numpy as np

from llm_explainer.core.classifier import Baseline, Floats
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.methods.settings import MAX_IG_STEPS, MethodSettings

_FIRST_STEPS = 30
_GOOD_ENOUGH = 0.05  # of the change in log-odds that the scores should add up to
_STEPS_PER_CALL = 10


def integrated_gradients(probe: Probe, settings: MethodSettings) -> Attribution:
    baseline = probe.blend(np.zeros((1, probe.size)), settings.ig_baseline, gradients=False)[0][0]
    change = float(probe.log_odds(probe.original()) - probe.log_odds(baseline))
    steps = _FIRST_STEPS if settings.ig_steps == "auto" else settings.ig_steps
    while True:
        scores = _integrate(probe, settings.ig_baseline, steps)
        delta = float(scores.sum()) - change  # captum's convergence delta, without its two extra passes
        converged = abs(delta) <= _GOOD_ENOUGH * abs(change)
        if converged or settings.ig_steps != "auto" or 2 * steps > MAX_IG_STEPS:
            break
        steps *= 2
    return Attribution(
        scores.tolist(),
        details={
            "steps": steps,
            "baseline": settings.ig_baseline,
            "baseline_probability": float(probe.probability(baseline)),
            "log_odds_change": change,
            "convergence_delta": delta,
            "converged": converged,
        },
    )


def _integrate(probe: Probe, baseline: Baseline, steps: int) -> Floats:
    import torch
    from captum.attr import IntegratedGradients

    def log_odds(keep: torch.Tensor) -> Any:
        logits, slopes = probe.blend(keep.detach().numpy(), baseline, gradients=True)
        # Adds zero, but hands autograd the gradient that the classifier computed.
        linear = ((keep - keep.detach()) * torch.from_numpy(slopes)).sum(dim=1)
        return torch.from_numpy(probe.log_odds(logits)) + linear

    with torch.inference_mode(False):
        text = torch.ones(1, probe.size, dtype=torch.float64)
        scores = IntegratedGradients(log_odds).attribute(text, n_steps=steps, internal_batch_size=_STEPS_PER_CALL)
    return np.asarray(scores[0].detach().numpy())
