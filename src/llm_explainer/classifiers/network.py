"""Running a Hugging Face model on rows of token ids, never padded."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import ClassifierError

Row = NDArray[np.int64]  # shape (2, length): token ids above type ids
Slope = Callable[[Floats], Floats]  # from logits to the weight that each has in the gradient

TOKENS_PER_BATCH = 2048


class Network:
    def __init__(self, model: Any, *, uses_type_ids: bool) -> None:
        self._model = model.eval().requires_grad_(False)
        self._uses_type_ids = uses_type_ids
        self._lock = threading.Lock()  # blending and attention change the model while they run
        if hasattr(model, "score"):
            # A decoder pools its last token that is not padding. We never pad, so none must look like it.
            model.config.get_text_config().pad_token_id = -1
        model.config.use_cache = False

    def logits(self, rows: Sequence[Row]) -> Floats:
        order = sorted(range(len(rows)), key=lambda n: rows[n].shape[1])
        answers = []
        with self._lock, torch.inference_mode():
            for length, numbers in groupby(order, key=lambda n: rows[n].shape[1]):
                alike = self._tensor(np.stack([rows[n] for n in numbers]))
                for batch in alike.split(max(1, TOKENS_PER_BATCH // length)):
                    answers.append(self._forward(batch).logits)
        return _floats(_two_sided(torch.cat(answers)))[np.argsort(order)]

    def blend(self, row: Row, keep: Floats, baseline_id: int | None, slope: Slope | None) -> tuple[Floats, Floats]:
        """`keep` has a column per position. With no `baseline_id` the baseline is the zero vector."""
        batch = self._tensor(row).expand(len(keep), -1, -1)
        with self._lock, torch.inference_mode(False), torch.set_grad_enabled(slope is not None):
            weights = self._tensor(keep.astype(np.float32)).requires_grad_(slope is not None)
            with self._blending(batch[:, 0], weights, baseline_id):
                logits = _two_sided(self._forward(batch.clone()).logits)
            if slope is None:
                return _floats(logits), np.empty((len(keep), 0))
            direction = self._tensor(slope(_floats(logits)).astype(np.float32))
            return _floats(logits), _floats(torch.autograd.grad(logits, weights, direction)[0])

    def attention(self, row: Row) -> Floats:
        """The last layer's attention from the pooled position to each position, averaged over heads."""
        with self._lock, torch.inference_mode():
            usual = self._model.config._attn_implementation
            self._model.set_attn_implementation("eager")
            try:
                output = self._forward(self._tensor(row)[None], output_attentions=True)
            finally:
                self._model.set_attn_implementation(usual)
        layers = output.get("cross_attentions") or output.get("attentions")
        if not layers or layers[-1].shape[-1] != row.shape[1]:
            raise ClassifierError("this architecture gives no attention weight per token")
        config = self._model.config
        pools_last = config.is_encoder_decoder or hasattr(self._model, "score") or config.model_type == "xlnet"
        return _floats(layers[-1][0, :, -1 if pools_last else 0].mean(dim=0))

    def _forward(self, batch: torch.Tensor, **options: Any) -> Any:
        if self._uses_type_ids:
            options["token_type_ids"] = batch[:, 1]
        return self._model(input_ids=batch[:, 0], attention_mask=torch.ones_like(batch[:, 0]), **options)

    @contextmanager
    def _blending(self, ids: torch.Tensor, keep: torch.Tensor, baseline_id: int | None) -> Iterator[None]:
        """Hooks, not `inputs_embeds`: some heads need the ids too, and a decoder embeds them again."""
        table = self._model.get_input_embeddings().weight

        def blend(module: Any, inputs: tuple[torch.Tensor], embedded: torch.Tensor) -> torch.Tensor:
            shifted = not torch.equal(inputs[0], ids)  # a decoder reads the text one place later
            weights = keep.roll(1, dims=1) if shifted else keep
            if baseline_id is None:
                return embedded * weights[..., None]
            return torch.lerp(module.forward(ids.new_tensor([baseline_id])), embedded, weights[..., None])

        with ExitStack() as hooks:
            for module in self._model.modules():
                if isinstance(module, torch.nn.Embedding) and module.weight is table:
                    hooks.enter_context(module.register_forward_hook(blend))
            yield

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self._model.device)


def _two_sided(logits: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def _floats(tensor: torch.Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
