"""A causal model's next logits for many rows of tokens, reading what they share only once.

The keys and values of one row, the spine, are kept between calls. Where the rows leave it, they form a tree. Its nodes
are read as one sequence, each at its own position and attending only to its ancestors.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from llm_explainer.core.chat import shared_length

Ids = tuple[int, ...]
_NODES_PER_PASS = {"cpu": 384, "cuda": 4096}  # attention's cost grows with their square
_ON_OTHER_DEVICES = 1024


class Tree:
    """The rows that were added, as nodes beyond the spine. `ends` has each row's last node."""

    def __init__(self, spine: Ids) -> None:
        self._spine, self._nodes = spine, dict[tuple[int, int, int], int]()
        self.tokens, self.positions, self.ends = list[int](), list[int](), list[int]()
        self._parents, self._forks = list[int](), list[int]()

    def add(self, row: Ids) -> None:
        fork, parent = shared_length(self._spine, row[:-1]), -1
        for position, token in enumerate(row[fork:], fork):
            node = self._nodes.setdefault((fork, parent, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.positions.append(position)
                self._parents.append(parent)
                self._forks.append(fork)
            parent = node
        self.ends.append(parent)

    @property
    def spine_read(self) -> int:
        return max(self._forks)

    def visible(self) -> Any:
        """For each node, what it attends to: of the spine, and then of the nodes."""
        ancestors = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self._parents):
            if parent >= 0:
                ancestors[node] |= ancestors[parent]
        return np.hstack([np.arange(self.spine_read) < np.array(self._forks)[:, None], ancestors])


class TreeReader:
    def __init__(self, model: Any) -> None:
        self._model, self._spine = model, Ids()
        self._states: list[tuple[Tensor, Tensor]] = []  # each layer's keys and values for the spine
        self._nodes_per_pass = _NODES_PER_PASS.get(model.device.type, _ON_OTHER_DEVICES)

    @torch.no_grad()
    def hold(self, spine: Ids) -> None:
        """A spine that is only a start of the one held leaves that as it is."""
        if (shared := shared_length(self._spine, spine)) < len(spine):
            cache = self._cache(shared)
            read = self._model(self._tensor([spine[shared:]]), cache=cache, use_cache=True, logits_to_keep=1)
            self._after_spine = read.logits[0]
            self._spine, self._states = spine, [(layer.keys, layer.values) for layer in cache.layers]

    @torch.no_grad()
    def logits(self, rows: Sequence[Ids]) -> Iterator[tuple[list[int], Tensor]]:
        """Some of the rows' numbers at a time, with their logits."""
        yield from (([number], self._after_spine) for number, row in enumerate(rows) if row == self._spine)
        others = sorted((number for number, row in enumerate(rows) if row != self._spine), key=rows.__getitem__)
        tree, numbers = Tree(self._spine), list[int]()
        for place, number in enumerate(others, 1):
            tree.add(rows[number])
            numbers.append(number)
            if len(tree.tokens) >= self._nodes_per_pass or place == len(others):
                yield numbers, self._read(tree, None)
                tree, numbers = Tree(self._spine), []

    def weighted(self, rows: Sequence[Ids], start: int) -> tuple[Tensor, Tensor, list[int]]:
        """The logits as a function of a weight on each embedding from `start` on; the weights; their positions."""
        tree = Tree(self._spine[:start])
        for row in rows:
            tree.add(row)
        weights = torch.ones(1, len(tree.tokens), device=self._model.device, requires_grad=True)
        return self._read(tree, weights), weights, tree.positions

    def _read(self, tree: Tree, weights: Tensor | None) -> Tensor:
        embedded = self._model.get_input_embeddings()(self._tensor([tree.tokens]))
        hidden = torch.zeros((), dtype=embedded.dtype, device=embedded.device) + torch.finfo(embedded.dtype).min
        logits: Tensor = self._model(
            inputs_embeds=embedded if weights is None else embedded * weights[..., None],
            position_ids=self._tensor([tree.positions]),
            attention_mask=torch.where(self._tensor(tree.visible()), 0, hidden)[None, None],
            cache=self._cache(tree.spine_read),
            use_cache=True,
            logits_to_keep=self._tensor(tree.ends),
        ).logits[0]
        return logits

    def _cache(self, length: int) -> Any:
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(self._states if length else ()):
            cache.update(keys[:, :, :length], values[:, :, :length], layer)
        return cache

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self._model.device)


class PlainReader:
    """For a model that cannot read a tree, such as one with a recurrent state or a short sliding window."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def hold(self, spine: Ids) -> None:
        """It keeps nothing."""

    @torch.no_grad()
    def logits(self, rows: Sequence[Ids]) -> Iterator[tuple[list[int], Tensor]]:
        for number, row in enumerate(rows):
            ids = torch.tensor([row], device=self._model.device)
            yield [number], self._model(ids, use_cache=False, logits_to_keep=1).logits[:, -1]

    def weighted(self, rows: Sequence[Ids], start: int) -> tuple[Tensor, Tensor, list[int]]:
        weights = torch.ones(1, max(map(len, rows)), device=self._model.device, requires_grad=True)
        embed, logits = self._model.get_input_embeddings(), []
        for row in rows:
            embedded = embed(torch.tensor([row], device=self._model.device)) * weights[:, : len(row), None]
            logits.append(self._model(inputs_embeds=embedded, use_cache=False, logits_to_keep=1).logits[:, -1])
        return torch.cat(logits), weights, list(range(weights.shape[1]))
