"""Running an NLI network as if it read a text alone and had one logit for each hypothesis."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from llm_explainer.classifiers.neural.merging import Runner
from llm_explainer.classifiers.neural.network import Row, Slope
from llm_explainer.classifiers.neural.tokenisation import Tokeniser
from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import InputError


class _Frame:
    """The tokens that stand before and after a text: special ones, and those of any hypothesis."""

    def __init__(self, tokenizer: Any, hypothesis: str | None) -> None:
        encoded = tokenizer("a", hypothesis, return_token_type_ids=True)
        row = np.array([encoded["input_ids"], encoded["token_type_ids"]], dtype=np.int64)
        text = [place for place, segment in enumerate(encoded.sequence_ids()) if segment == 0]
        self._before, self._after, self._type_id = row[:, : text[0]], row[:, text[-1] + 1 :], row[1, text[0]]
        self.start, self.size = text[0], row.shape[1] - len(text)

    def around(self, ids: NDArray[np.int64]) -> Row:
        return np.hstack([self._before, np.stack([ids, np.full_like(ids, self._type_id)]), self._after])


class Hypotheses:
    """A hypothesis's logit is the sum of the network's logits on that pair, times `weights`."""

    def __init__(
        self, runner: Runner, tokeniser: Tokeniser, tokenizer: Any, hypotheses: Sequence[str], weights: Floats
    ) -> None:
        self._runner, self._weights, self._limit = runner, weights, tokeniser.reading.limit
        self._alone, self._frames = _Frame(tokenizer, None), [_Frame(tokenizer, each) for each in hypotheses]
        self._reads_the_end = tokenizer.truncation_side == "left"
        rooms = [self._limit - frame.size for frame in self._frames]
        if min(rooms) < 1:
            raise InputError(f"the classifier reads {self._limit} tokens, and a candidate leaves no room for a text")
        # The longest row of a text alone that fits beside every hypothesis, and beside any.
        self.limits = min(rooms) + self._alone.size, max(rooms) + self._alone.size

    def run_by(self, runner: Runner) -> Self:
        other = copy.copy(self)
        other._runner = runner
        return other

    def logits(self, rows: Sequence[Row]) -> Floats:
        pairs = [frame.around(row[0, self._read(row, frame)]) for row in rows for frame in self._frames]
        return (self._runner.logits(pairs) @ self._weights).reshape(len(rows), -1)

    def blend(self, row: Row, keep: Floats, baseline_id: int | None, slope: Slope | None) -> tuple[Floats, Floats]:
        logits, gradients = [], np.zeros((len(self._frames), *keep.shape))
        for frame, gradient in zip(self._frames, gradients, strict=True):
            read = self._read(row, frame)
            pair, text = frame.around(row[0, read]), slice(frame.start, frame.start + len(read))
            pair_keep = np.ones((len(keep), pair.shape[1]))
            pair_keep[:, text] = keep[:, read]
            own, by_position = self._runner.blend(pair, pair_keep, baseline_id, self._slope if slope else None)
            logits.append(own @ self._weights)
            if slope:
                gradient[:, read] = by_position[:, text]
        return _chained(logits, gradients, slope)

    def relevance(self, rows: Sequence[Row], baseline_id: int | None, slope: Slope) -> tuple[Floats, Floats]:
        logits, shares = [], np.zeros((len(self._frames), len(rows), max(row.shape[1] for row in rows)))
        for frame, share in zip(self._frames, shares, strict=True):
            reads = [self._read(row, frame) for row in rows]
            pairs = [frame.around(row[0, read]) for row, read in zip(rows, reads, strict=True)]
            own, by_position = self._runner.relevance(pairs, baseline_id, self._slope)
            logits.append(own @ self._weights)
            for number, read in enumerate(reads):
                share[number, read] = by_position[number, frame.start : frame.start + len(read)]
        return _chained(logits, shares, slope)

    def attention(self, row: Row) -> Floats:
        raise InputError("a zero-shot classifier has other attention weights for each candidate; use another method")

    def _read(self, row: Row, frame: _Frame) -> NDArray[np.int64]:
        """The positions of the text's own tokens, as far as they fit beside this hypothesis."""
        places, room = self._alone.start + np.arange(row.shape[1] - self._alone.size), self._limit - frame.size
        return places[-room:] if self._reads_the_end else places[:room]

    def _slope(self, logits: Floats, _part: slice) -> Floats:
        return np.tile(self._weights, (len(logits), 1))


def _chained(by_hypothesis: list[Floats], gradients: Floats, slope: Slope | None) -> tuple[Floats, Floats]:
    """Each hypothesis's weight in the target's log-odds is known only once all have been run."""
    logits = np.stack(by_hypothesis, axis=1)
    if slope is None:
        return logits, np.empty((len(logits), 0))
    return logits, np.einsum("rh,hrp->rp", slope(logits, slice(None)), gradients)
