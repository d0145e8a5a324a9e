"""The best and worst that any order could score on a text (Edin et al., "Normalized AOPC", 2025)."""

import heapq

import numpy as np

from llm_explainer.core.explanation import Limits
from llm_explainer.core.probe import Probe

EXACT_LIMITS_UP_TO = 10  # units; every subset of them is run


def find_limits(probe: Probe, beam: int | None) -> Limits | None:
    if probe.size <= EXACT_LIMITS_UP_TO:
        return limits(probe, None)
    return limits(probe, beam) if beam else None


def calls_for_limits(size: int, beam: int | None) -> int:
    return 1 << size if size <= EXACT_LIMITS_UP_TO else (beam or 0) * size * size


def limits(probe: Probe, beam: int | None) -> Limits:
    """With no `beam` the search keeps every subset, and is exact."""
    return Limits(upper=_search(probe, beam, 1), lower=-_search(probe, beam, -1), beam=beam)


def _search(probe: Probe, beam: int | None, sign: int) -> float:
    """The largest mean of `sign` times the fall. What an order can still gain depends only on the set removed."""
    size, original = probe.size, probe.probability(probe.original())
    totals = {0: 0.0}  # from a set, as bits, to the best sum of falls on the way to it
    for _ in range(size):
        reached: dict[int, float] = {}
        for removed, total in totals.items():
            for grown in (removed | 1 << unit for unit in range(size) if not removed >> unit & 1):
                reached[grown] = max(total, reached.get(grown, -np.inf))
        packed = np.array([list(removed.to_bytes(size // 8 + 1, "little")) for removed in reached], dtype=np.uint8)
        masks = np.unpackbits(packed, axis=1, count=size, bitorder="little").astype(bool)
        sums = np.array(list(reached.values())) + sign * (original - probe.probability(probe.logits(masks)))
        totals = dict(heapq.nlargest(beam or len(sums), zip(reached, sums.tolist(), strict=True), key=lambda x: x[1]))
    return max(totals.values()) / size
