"""Which tokens of an open model's vocabulary spell each label."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from llm_explainer.classifiers.prompted.labels import Labels
from llm_explainer.classifiers.prompted.packing import Ids
from llm_explainer.core.errors import InputError


class LabelTokens:
    """Where labels start alike, their shared tokens are a branch: the model is asked what would follow it."""

    def __init__(self, labels: Labels, tokenizer: Any, size: int) -> None:
        self._labels, self._size = labels, size
        pieces = tokenizer.backend_tokenizer.decode_batch([[n] for n in range(min(size, len(tokenizer)))], False)
        # Decoded alone, a SentencePiece token loses the space before it.
        written = tokenizer.convert_ids_to_tokens(range(len(pieces)))
        self._pieces = [" " * (own or "").startswith("▁") + piece for piece, own in zip(pieces, written, strict=True)]
        self.branches: list[Ids] = sorted({(), *self._shared_starts(tokenizer)})
        self._endings = [self._endings_of(branch) for branch in self.branches]
        for number, name in enumerate(labels.names):
            if not any(number in endings for endings in self._endings):
                raise InputError(f"the LLM has no token that starts the label {name!r}; choose another word")
        self._openings = {n for ids in self._endings[0].values() for n in ids} | {b[0] for b in self.branches if b}

    def log_probabilities(self, logits: Tensor) -> Tensor:
        """From the logits after each branch to the labels' log-probabilities, which sum to less than 1."""
        logs, paths = logits.log_softmax(dim=-1), defaultdict(list)
        for row, branch, endings in zip(logs, self.branches, self._endings, strict=True):
            reached = sum(logs[self.branches.index(branch[:n]), token] for n, token in enumerate(branch))
            for label, ids in endings.items():
                paths[label].append(row[ids] + reached)
        return torch.stack([torch.cat(paths[label]).logsumexp(dim=0) for label in range(len(self._labels.names))])

    def other_opening(self, logits: Tensor) -> str | None:
        """The likeliest first token, if it starts no label."""
        first = int(logits[0, : len(self._pieces)].argmax())
        return None if first in self._openings else self._pieces[first]

    def _shared_starts(self, tokenizer: Any) -> set[Ids]:
        names, starts = self._labels.names, set()
        for spelling in {lead + case for name in names for lead in ("", " ") for case in (name, name.capitalize())}:
            ids = tuple(tokenizer(spelling, add_special_tokens=False)["input_ids"])
            if spelling[0].isspace() and self._text(ids[:1]).isspace():  # an answer hardly starts with a bare space
                continue
            for length in range(1, len(ids) + 1):
                if len(self._labels.match(self._text(ids[:length])).candidates) < 2:
                    break
                starts.add(ids[:length])
        return starts

    def _endings_of(self, branch: Ids) -> dict[int, list[int]]:
        """For each label, the tokens that decide for it after the branch."""
        start, endings, branches = self._text(branch), defaultdict(list), set(self.branches)
        for token, piece in enumerate(self._pieces):
            complete, begun = self._labels.match(start + piece)
            label = begun[0] if complete is None and len(begun) == 1 else complete
            if label is not None and (*branch, token) not in branches:
                endings[label].append(token)
        return endings

    def _text(self, ids: Ids) -> str:
        return "".join(self._pieces[token] for token in ids)
