"""SHAP's partition explainer on the target's log-odds, masking units instead of strings."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from typing import Any

import numpy as np

from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.core.errors import ExplainerError
from llm_explainer.core.example import NO_UNIT, Example, Span
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.probe import Probe
from llm_explainer.explainers.baselines.simple import occlude
from llm_explainer.explainers.explainer import USUAL_CALLS, BudgetedAlgorithm, CallBudgetOptions

_BATCH_SIZE = 5  # shap's own for text; it decides which groups are split first, so it changes the scores
_LONGEST_TREE = 600  # shap's clustering takes quadratic time, so longer texts are clustered in parts
_COMPILED_MODULES = ("shap.explainers._partition", "shap.utils._masked_model")
_GLOBAL_GENERATOR = threading.Lock()


class PartitionShap(BudgetedAlgorithm):
    name, version = "shap", 1

    def attribute(self, probe: Probe) -> Attribution:
        return partition_shap(probe, self.options)


def partition_shap(probe: Probe, options: CallBudgetOptions, cuts: Sequence[set[int]] | None = None) -> Attribution:
    """`cuts` replaces shap's hierarchy: for each level, from the top, the units that start a group."""
    if probe.size == 1:  # nothing to partition: the one unit's Shapley value is its effect
        return occlude(probe)
    import shap

    masker = _UnitMasker(probe.example, cuts)
    calls = probe.allowance(options.max_calls, USUAL_CALLS) // 2 * 2  # shap asks in pairs, and would round up

    def model(kept: Masks) -> Floats:
        return probe.log_odds(probe.logits(~kept))

    def explain(uncompiled: Sequence[str], **link: Any) -> Any:
        with seeded_globally(options.seed), _uncompiled(uncompiled):
            explainer = shap.PartitionExplainer(model, masker, linearize_link=False, **link)
            return explainer(np.ones((1, probe.size)), max_evals=calls, batch_size=_BATCH_SIZE, silent=True)

    try:
        result = explain(_COMPILED_MODULES, link=lambda odds: odds)  # shap's own identity link is compiled too
    except ExplainerError:
        raise
    except Exception:  # shap's private code has changed, so it runs as it is; the probe still has the answers so far
        result = explain(())
    return Attribution(scores=result.values[0].tolist(), details={"base_log_odds": float(result.base_values[0])})


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """shap breaks ties with NumPy's global generator, which its own `seed=` does not reach."""
    with _GLOBAL_GENERATOR:
        state = np.random.get_state()
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(state)


@contextmanager
def _uncompiled(modules: Sequence[str]) -> Iterator[None]:
    """In every process numba would take five seconds to compile a few loops that need milliseconds as Python."""
    with ExitStack() as patches:
        for names in (vars(sys.modules[module]) for module in modules if module in sys.modules):
            plain = {name: value.py_func for name, value in names.items() if hasattr(value, "py_func")}
            patches.callback(names.update, {name: names[name] for name in plain})
            names.update(plain)
        yield


class _UnitMasker:
    """Hands shap's mask to the model as it is."""

    immutable_outputs = True

    def __init__(self, example: Example, cuts: Sequence[set[int]] | None) -> None:
        self.shape = (1, len(example.units))
        self.clustering = _Tree(example).linkage(cuts)

    def __call__(self, kept: Masks, _row: Any) -> tuple[Masks]:
        return (kept[None],)


class _Tree:
    """shap's own hierarchy for the text, in SciPy's linkage form, with the special tokens pruned."""

    def __init__(self, example: Example) -> None:
        self._example = example
        self._sizes = [1] * len(example.units)
        self._rows: list[tuple[int, int, int, int]] = []

    def linkage(self, cuts: Sequence[set[int]] | None) -> Floats:
        roots = []
        for _, group in groupby(enumerate(self._example.units), key=lambda item: item[1].segment):
            numbers = [number for number, _ in group]
            if cuts is not None:
                roots.append(self._cut(numbers, cuts))
                continue
            parts = np.array_split(numbers, -(-len(numbers) // _LONGEST_TREE))
            roots.append(self._join_evenly([self._cluster(part.tolist()) for part in parts]))
        self._join_evenly(roots)
        return np.array(self._rows, dtype=float)

    def _cut(self, numbers: list[int], cuts: Sequence[set[int]]) -> int:
        if not cuts:
            return self._join_evenly(numbers)
        parts = np.split(numbers, [place for place, number in enumerate(numbers) if place and number in cuts[0]])
        return self._join_evenly([self._cut(part.tolist(), cuts[1:]) for part in parts])

    def _cluster(self, numbers: list[int]) -> int:
        import shap

        units = self._example.units
        # Special tokens get no credit, but they shape the tree that shap would build on its own.
        owners = self._example.windows[0].owners if self._example.windows else (0,)
        nodes = [NO_UNIT] * (owners[0] == NO_UNIT) + numbers + [NO_UNIT] * (owners[-1] == NO_UNIT)
        if len(nodes) == 1:
            return nodes[0]
        text = self._example.source.segments[units[numbers[0]].segment][: units[numbers[-1]].end]
        tokenizer = _GivenTokens([None if node == NO_UNIT else units[node] for node in nodes])
        for left, right, _, _ in shap.maskers.Text(tokenizer, mask_token=0).clustering(text):
            nodes.append(self._join(nodes[int(left)], nodes[int(right)]))
        return nodes[-1]

    def _join_evenly(self, nodes: list[int]) -> int:
        half = len(nodes) // 2
        return self._join(self._join_evenly(nodes[:half]), self._join_evenly(nodes[half:])) if half else nodes[0]

    def _join(self, left: int, right: int) -> int:
        if NO_UNIT in (left, right):
            return max(left, right)
        size = self._sizes[left] + self._sizes[right]
        self._sizes.append(size)
        self._rows.append((left, right, size, size))
        return len(self._sizes) - 1


class _GivenTokens:
    """A tokenizer, as shap's text masker expects one, that reports units already cut."""

    def __init__(self, units: Sequence[Span | None]) -> None:
        self._offsets = [(unit.start, unit.end) if unit else (0, 0) for unit in units]

    def __call__(self, text: str, return_offsets_mapping: bool = False) -> dict[str, list[Any]]:
        offsets = self._offsets if text else []
        return {"input_ids": list(range(len(offsets))), "offset_mapping": offsets}
