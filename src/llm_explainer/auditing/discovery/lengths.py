"""Whether length itself matters: texts are made longer by repeating their own words, which says nothing new."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.lab import Lab
from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.auditing.rules.passage import LengthUnit, Passage
from llm_explainer.core.classifier import Floats

_QUANTILES = (0.01, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 1)
_MOSTLY = 0.6  # a rule names the rarer side of a threshold, with some preference for "longer"


class Sweep(NamedTuple):
    """One opening at several lengths. `grid` is the lengths that all sweeps share."""

    texts: dict[int, Passage]
    scores: dict[int, Floats]
    grid: Sequence[int]


def sweep_lengths(lab: Lab, corpus: Corpus) -> Iterator[Sweep]:
    """After the grid, each sweep closes in on its largest step."""
    lengths = [text.length("words") for text in corpus.texts]
    grid = sorted({int(length) for length in np.quantile(lengths, _QUANTILES)})
    if len(grid) < 2:
        return
    for text in corpus.texts[:16]:
        opening = text.resized(min(len(text.words), max(grid[0], grid[len(grid) // 2] // 3)))
        sweep = Sweep({}, {}, grid)
        _extend(lab, sweep, opening, grid)
        low, high = max(pairwise(grid), key=lambda ends: _step(sweep, *ends))
        while high - low > 1 and _step(sweep, low, high):
            _extend(lab, sweep, opening, [middle := (low + high) // 2])
            low, high = max((low, middle), (middle, high), key=lambda ends: _step(sweep, *ends))
        if not np.isnan(list(sweep.scores.values())).any():
            yield sweep


def _extend(lab: Lab, sweep: Sweep, opening: Passage, lengths: Sequence[int]) -> None:
    texts = [opening.resized(length) for length in lengths]
    sweep.texts.update(zip(lengths, texts, strict=True))
    sweep.scores.update(zip(lengths, lab.scores(texts), strict=True))


def _step(sweep: Sweep, low: int, high: int) -> float:
    return float(np.nan_to_num(np.abs(sweep.scores[high] - sweep.scores[low])).max())


def best_threshold(sweeps: Sequence[Sweep], corpus: Corpus) -> list[Condition]:
    """The unit and threshold of the one step that best fits all the sweeps, each about its own mean."""
    fits: dict[tuple[LengthUnit, int], float] = {}
    for unit in get_args(LengthUnit) if sweeps else ():
        lengths = [np.array([text.length(unit) for text in sweep.texts.values()]) for sweep in sweeps]
        thresholds = np.unique(np.concatenate(lengths))[:-1]
        products, squares = 0.0, np.full((len(thresholds), 1), 1e-9)
        for own, sweep in zip(lengths, sweeps, strict=True):
            beyond = (own > thresholds[:, None]).astype(float)
            beyond -= beyond.mean(axis=1, keepdims=True)
            products += beyond @ np.array(list(sweep.scores.values()))
            squares += (beyond**2).sum(axis=1, keepdims=True)
        gains = (products**2 / squares).max(axis=1)
        fits.update(((unit, int(t)), round(float(gain), 6)) for t, gain in zip(thresholds, gains, strict=True))
    if not any(fits.values()):
        return []
    unit, threshold = max(fits, key=lambda key: fits[key])
    longer = Condition(longer_than=min(threshold, 99_999), unit=unit)
    return [longer if corpus.share(longer) <= _MOSTLY else Condition(shorter_than=longer.longer_than + 1, unit=unit)]  # type: ignore[operator]


def mean_curve(sweeps: Sequence[Sweep]) -> dict[int, Floats]:
    """By the number of words, how far the scores are from those at the shortest length."""
    grid = sweeps[0].grid if sweeps else ()
    return {n: np.mean([sweep.scores[n] - sweep.scores[grid[0]] for sweep in sweeps], axis=0) for n in grid}
