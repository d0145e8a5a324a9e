"""Random draws that belong to one text. A draw that all texts shared would never average out over a run."""

import numpy as np

from llm_explainer.core.probe import Probe
from llm_explainer.core.records import digest


def generator_for(purpose: str, probe: Probe, seed: int) -> np.random.Generator:
    """The same for the same purpose, text and seed, and independent of any other."""
    if probe.closed:  # an old cassette has answers only for what the seed alone drew
        return np.random.default_rng(seed)
    return np.random.default_rng(int(digest(purpose, seed, probe.example.source.segments), 16))
