"""Running a Hugging Face model on rows of token ids: in batches that fit the device, and never padded."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import groupby, repeat
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from llm_explainer.classifiers.neural import architecture
from llm_explainer.classifiers.neural.attention import attention_read
from llm_explainer.classifiers.neural.encoder import Encoder
from llm_explainer.classifiers.neural.passes import Pass, Plain, Shortcuts, agree
from llm_explainer.classifiers.neural.relevance import RelevanceRules, is_linear
from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import ClassifierError, first_line
from llm_explainer.core.example import Precision
from llm_explainer.inference.dense import DTYPES
from llm_explainer.inference.heap import trim_now_and_then

Row = NDArray[np.int64]  # shape (2, length): token ids above type ids
Slope = Callable[[Floats, slice], Floats]  # from some rows' logits to the weight that each has in the gradient

# A CPU is fastest while a batch stays in its cache; a GPU needs many tokens to be busy.
_TOKENS_PER_BATCH = {"cpu": 2048, "cuda": 65_536}
_ON_OTHER_DEVICES = 8192


class Network:
    def __init__(
        self, model: Any, samples: Sequence[Row], precision: Precision, *, uses_type_ids: bool, values: bool = False
    ) -> None:
        """Each shortcut must give the plain answers on `samples` before it is used."""
        self._model, self._gives_values = model.eval().requires_grad_(False), values
        architecture.allow_unpadded_batches(model)
        self.plain = Plain(model, uses_type_ids)
        self.tokens_per_batch = _TOKENS_PER_BATCH.get(model.device.type, _ON_OTHER_DEVICES)
        self._samples, self._shortcuts = samples, Shortcuts(self.plain, DTYPES[precision])
        self.lock = threading.Lock()  # the passes, blending and attention all change the model while they run
        self.forward = self._shortcuts.fastest(lambda run: self._logits(run, samples))

    def has_gradients(self) -> bool:
        """A few architectures embed their tokens in a way that cannot be blended."""
        try:
            return bool(np.isfinite(self._trial_gradient(self.plain)).all())
        except (ClassifierError, RuntimeError):
            return False

    @cached_property
    def differentiable(self) -> Pass:
        return self._shortcuts.fastest(self._trial_gradient)

    def _trial_gradient(self, run: Pass) -> Floats:
        row = self._samples[0]
        keep = np.linspace(0.5, 1, row.shape[1])[None]
        return self._blend(run, row, keep, None, _every_label)

    def plain_blend(self, row: Row, keep: Floats, baseline_id: int) -> tuple[Floats, Floats]:
        """Like `blend` without shortcuts. The gradient is that of the logits' sum, weighted by 1, 2, 3 and so on."""
        answers = self._blend(self.plain, row, keep, baseline_id, _every_label)
        return answers[:, : -row.shape[1]], answers[:, -row.shape[1] :]

    def has_relevance(self) -> bool:
        """Whether the rules leave this model's values as they are, and catch all in it that is not linear."""
        row = self._samples[-1]
        try:
            # The fused kernels of attention have no second derivative.
            with sdpa_kernel(SDPBackend.MATH), self._propagated(self.plain, [row], None) as (logits, (keep,)):
                values, linear = as_floats(logits), is_linear(logits, keep)
        except (ClassifierError, RuntimeError, TypeError):
            return False
        return linear and agree(values, self.logits([row], self.plain))

    @cached_property
    def propagation(self) -> Pass:
        return self._shortcuts.fastest(lambda run: self._relevance(run, self._samples[:1], None, _every_label))

    def logits(self, rows: Sequence[Row], run: Pass | None = None) -> Floats:
        order = sorted(range(len(rows)), key=lambda n: rows[n].shape[1])
        by_length = [rows[n] for n in order]
        lengths = [row.shape[1] for row in by_length]
        answers = self._in_batches(lengths, lambda part: self._logits(run or self.forward, by_length[part]))
        return answers[np.argsort(order)]

    def blend(self, row: Row, keep: Floats, baseline_id: int | None, slope: Slope | None) -> tuple[Floats, Floats]:
        """`keep` has a column per position. With no `baseline_id` the baseline is the zero vector."""

        def run(part: slice) -> Floats:
            if slope is None:
                return self._blend(self.forward, row, keep[part], baseline_id, None)
            return self._blend(self.differentiable, row, keep[part], baseline_id, lambda y, _: slope(y, part))

        answers = self._in_batches([row.shape[1]] * len(keep), run)
        labels = answers.shape[1] - (row.shape[1] if slope else 0)
        return answers[:, :labels], answers[:, labels:]

    def relevance(self, rows: Sequence[Row], baseline_id: int | None, slope: Slope) -> tuple[Floats, Floats]:
        """The logits, and a column for each position of the longest row."""
        lengths = [row.shape[1] for row in rows]

        def run(part: slice) -> Floats:
            answers = self._relevance(self.propagation, rows[part], baseline_id, lambda y, _: slope(y, part))
            return np.pad(answers, ((0, 0), (0, max(lengths) - max(lengths[part]))))

        answers = self._in_batches(lengths, run)
        return answers[:, : -max(lengths)], answers[:, -max(lengths) :]

    def attention(self, row: Row) -> Floats:
        def run(_part: slice) -> Floats:
            with torch.inference_mode(False), torch.enable_grad():
                group = self._tensor(row)[None]
                keep = torch.ones_like(group[:, 0], dtype=torch.float32, requires_grad=True)
                with self._blending(repeat((group[:, 0], keep)), None):  # it only starts a graph
                    return as_floats(attention_read(self._model, lambda: self.plain([group]), row.shape[1]))

        return self._in_batches([row.shape[1]], run)

    def _in_batches(self, lengths: list[int], run: Callable[[slice], Floats]) -> Floats:
        """A batch that runs out of memory is halved, and so are all later ones."""
        trim_now_and_then()
        answers, start = [], 0
        with self.lock:
            while start < len(lengths):
                part = next_batch(lengths, start, self.tokens_per_batch)
                try:
                    answers.append(run(part))
                    start = part.stop
                except (RuntimeError, MemoryError, IndexError, ValueError) as error:
                    if not isinstance(error, MemoryError) and "memory" not in str(error).lower():
                        failed = f"{type(self._model).__name__} failed on {lengths[start]} tokens"
                        raise ClassifierError(f"{failed}: {first_line(error)}") from error
                    if part.stop - start == 1:
                        raise ClassifierError(f"{self._model.device} has too little memory for one text") from None
                    self.tokens_per_batch = sum(lengths[part]) // 2
        return np.concatenate(answers)

    def _logits(self, run: Pass, rows: Sequence[Row]) -> Floats:
        with torch.inference_mode():
            groups = [self._tensor(np.stack(list(alike))) for _, alike in groupby(rows, key=lambda row: row.shape[1])]
            return as_floats(self._columns(run(groups)))

    def _blend(self, run: Pass, row: Row, keep: Floats, baseline_id: int | None, slope: Slope | None) -> Floats:
        """Each row's logits, and after them any gradient."""
        with torch.inference_mode(False), torch.set_grad_enabled(slope is not None):
            group = self._tensor(row).repeat(len(keep), 1, 1)
            weights = self._tensor(keep.astype(np.float32)).requires_grad_(slope is not None)
            with self._blending(repeat((group[:, 0], weights)), baseline_id):
                logits = self._columns(run([group]))
            if slope is None:
                return as_floats(logits)
            direction = self._tensor(slope(as_floats(logits), slice(None)).astype(np.float32))
            return np.hstack([as_floats(logits), as_floats(torch.autograd.grad(logits, weights, direction)[0])])

    def _relevance(self, run: Pass, rows: Sequence[Row], baseline_id: int | None, slope: Slope) -> Floats:
        """Each row's logits, and after them its positions' relevance."""
        with self._propagated(run, rows, baseline_id) as (logits, keeps):
            direction = self._tensor(slope(as_floats(logits), slice(None)).astype(np.float32))
            shares = [gradient[0] for gradient in torch.autograd.grad(logits, keeps, direction)]
            return np.hstack([as_floats(logits), as_floats(pad_sequence(shares, batch_first=True))])

    @contextmanager
    def _propagated(
        self, run: Pass, rows: Sequence[Row], baseline_id: int | None
    ) -> Iterator[tuple[torch.Tensor, list[torch.Tensor]]]:
        """The logits under the rules, and each row's weights, whose gradient is the relevance."""
        with torch.inference_mode(False), torch.enable_grad():
            groups = [self._tensor(row)[None] for row in rows]
            keeps = [torch.ones_like(group[:, 0], dtype=torch.float32, requires_grad=True) for group in groups]
            blends = [(group[:, 0], keep) for group, keep in zip(groups, keeps, strict=True)]
            with RelevanceRules():
                if isinstance(run, Encoder):  # it embeds each group once, and they share its products
                    with self._blending(iter(blends), baseline_id):
                        logits = [run(groups)]
                else:
                    logits = []
                    for group, blend in zip(groups, blends, strict=True):
                        with self._blending(repeat(blend), baseline_id):
                            logits.append(run([group]))
            yield self._columns(torch.cat(logits)), keeps

    @contextmanager
    def _blending(self, blends: Iterator[tuple[torch.Tensor, torch.Tensor]], baseline_id: int | None) -> Iterator[None]:
        """`blends` gives ids and their weights, each time that the model embeds.

        Hooks, not `inputs_embeds`: some heads need the ids too, and a decoder embeds them again.
        """
        table = self._model.get_input_embeddings().weight

        def blend(module: Any, inputs: tuple[torch.Tensor], embedded: torch.Tensor) -> torch.Tensor:
            ids, keep = next(blends)
            weights = _aligned(keep, ids, inputs[0])
            if baseline_id is None:
                return embedded * weights[..., None]
            return torch.lerp(module.forward(ids.new_tensor([baseline_id])), embedded, weights[..., None])

        with ExitStack() as hooks:
            for module in self._model.modules():
                if isinstance(module, torch.nn.Embedding) and module.weight is table:
                    hooks.enter_context(module.register_forward_hook(blend))
            yield

    def _columns(self, outputs: torch.Tensor) -> torch.Tensor:
        """One logit z is read as the two logits (0, z). A value stands alone."""
        return torch.nn.functional.pad(outputs, (1, 0)) if outputs.shape[1] == 1 and not self._gives_values else outputs

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self._model.device)


def next_batch(lengths: Sequence[int], start: int, tokens: int) -> slice:
    """As many rows from `start` as fit in `tokens`, and at least one."""
    end, total = start + 1, lengths[start]
    while end < len(lengths) and (total := total + lengths[end]) <= tokens:
        end += 1
    return slice(start, end)


def _aligned(keep: torch.Tensor, ids: torch.Tensor, embedded_ids: torch.Tensor) -> torch.Tensor:
    """`keep` has a weight for each of `ids`, but a model may rearrange them before it embeds them."""
    length = ids.shape[1]
    if torch.equal(embedded_ids[:, :length], ids):  # Longformer and BigBird pad inside
        return torch.nn.functional.pad(keep, (0, embedded_ids.shape[1] - length), value=1)
    if torch.equal(embedded_ids, ids.T):  # XLNet
        return keep.T
    if torch.equal(embedded_ids[:, 1:], ids[:, :-1]):  # a decoder reads the text one place later
        return torch.nn.functional.pad(keep[:, :-1], (1, 0), value=1)
    raise ClassifierError("this architecture rearranges its tokens, so it has no gradient per token")


def _every_label(logits: Floats, _part: slice) -> Floats:
    return np.ones_like(logits).cumsum(axis=1)


def as_floats(tensor: torch.Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
