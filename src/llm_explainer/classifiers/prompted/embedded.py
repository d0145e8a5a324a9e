"""A prompt's LLM in this process. It writes nothing: one pass gives the probabilities of all the labels."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoModelForCausalLM, AutoTokenizer

from llm_explainer.classifiers.neural.network import as_floats
from llm_explainer.classifiers.neural.passes import agree
from llm_explainer.classifiers.neural.relevance import RelevanceRules, is_linear
from llm_explainer.classifiers.prompted.chat_tokens import ChatTokeniser
from llm_explainer.classifiers.prompted.file import Prompt
from llm_explainer.classifiers.prompted.labels import LEAST_MASS, Labels, Verdict
from llm_explainer.classifiers.prompted.packing import Ids, PlainReader, TreeReader
from llm_explainer.classifiers.prompted.vocabulary import LabelTokens
from llm_explainer.classifiers.survey import Inputs
from llm_explainer.core.classifier import Floats, Masks
from llm_explainer.core.errors import ClassifierError, InputError, first_line
from llm_explainer.core.example import CallPrice, Example, Precision
from llm_explainer.inference.dense import DTYPES, DenseLayers
from llm_explainer.inference.heap import trim_now_and_then
from llm_explainer.inference.pretrained import choose_device, folder_state, loading

_SAMPLE_ROWS: list[Ids] = [(5, 6, 7, 8), (5, 6, 9, 8, 7), (5, 9, 8)]
_ROWS_AT_ONCE = 128  # whose logits over the whole vocabulary are held
_SMALL = 1_000_000_000  # parameters; a larger model cannot spare a third copy of its weights for faster gradients
_CANNOT = (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError)


class OpenModel:
    """Each shortcut must give the plain answers on a sample before it is used."""

    def __init__(self, name: str, device: str | None, precision: Precision, state: str | None) -> None:
        place = choose_device(device)
        with loading(name, ClassifierError):
            self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self.chat = ChatTokeniser(name, self.tokenizer)
            model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
            self._model = model.to(place).eval().requires_grad_(False)
            self._plain, self._tree = PlainReader(model), TreeReader(model)
            expected = _all_logits(self._plain, _SAMPLE_ROWS)
            self._reads_trees = self._holds(lambda: agree(self._sample_as_tree(), expected))
            self.has_relevance = self._holds(lambda: self._rules_fit(expected[-1:]))
        config = model.config.get_text_config()
        self.name, self.device, self.precision = name, place.type, precision
        self.identity = [name, state or getattr(model.config, "_commit_hash", None)]
        self.vocabulary_size, self._context = expected.shape[1], config.max_position_embeddings
        self._window = getattr(config, "sliding_window", None) or self._context
        self._layers, self._lock = DenseLayers(model, DTYPES[precision]), threading.Lock()
        self._is_small = model.num_parameters() < _SMALL or precision != "fp32"

    @contextmanager
    def reading(self, spine: Ids, longest: int, *, gradients: bool = False) -> Iterator[TreeReader | PlainReader]:
        if longest > self._context:
            raise InputError(
                f"the prompt with this text has {longest:,} tokens, and {self.name} holds {self._context:,}"
            )
        trim_now_and_then()
        reader = self._tree if self._reads_trees and max(longest, len(spine)) <= self._window else self._plain
        with self._lock, torch.inference_mode(False):
            try:
                with self._layers.installed() if self._is_small or not gradients else nullcontext():
                    reader.hold(spine)
                    yield reader
            except (RuntimeError, MemoryError) as error:
                raise ClassifierError(f"{self.name} failed on {longest:,} tokens: {first_line(error)}") from error

    @staticmethod
    def _holds(check: Callable[[], bool]) -> bool:
        try:
            return check()
        except _CANNOT:
            return False

    def _sample_as_tree(self) -> Floats:
        self._tree.hold(_SAMPLE_ROWS[0])
        return _all_logits(self._tree, _SAMPLE_ROWS)

    def _rules_fit(self, expected: Floats) -> bool:
        # The fused kernels of attention have no second derivative.
        with sdpa_kernel(SDPBackend.MATH), torch.enable_grad():
            with RelevanceRules():
                logits, weights, _ = self._plain.weighted(_SAMPLE_ROWS[-1:], 0)
            return agree(as_floats(logits), expected) and is_linear(logits[:, :8], weights)


def open_model(name: str, device: str | None, precision: Precision) -> OpenModel:
    return _loaded(name, device, precision, folder_state(name))


_loaded = lru_cache(maxsize=1)(OpenModel)


class EmbeddedJudge:
    def __init__(self, model: OpenModel, labels: Sequence[str]) -> None:
        self.model, self.identity = model, model.identity
        self._tokens = _label_tokens(model.tokenizer, tuple(labels), model.vocabulary_size)
        self._longest_branch = max(map(len, self._tokens.branches))

    def price(self, prompt: Prompt, segments: Sequence[str]) -> CallPrice:
        return CallPrice(expected=0, worst=0)

    def verdicts(self, prompt: Prompt, inputs: Inputs, draw: int, whole: Sequence[str] | None = None) -> list[Verdict]:
        """`whole` is the text that the inputs are edits of, with which they share their start."""
        chat, branches, found = self.model.chat, self._tokens.branches, list[Verdict]()
        spine = chat.ids(prompt, whole) if whole else chat.shared_start(prompt, len(inputs[0]))
        for start in range(0, len(inputs), size := max(1, _ROWS_AT_ONCE // len(branches))):
            asked = [chat.ids(prompt, segments) for segments in inputs[start : start + size]]
            rows = [ids + branch for ids in asked for branch in branches]
            with self.model.reading(spine, max(map(len, rows))) as reader:
                logits = torch.from_numpy(_all_logits(reader, rows))
            found += map(self._verdict, logits.split(len(branches)))
        return found

    def relevance(
        self, prompt: Prompt, example: Example, mask: Masks, edited: Sequence[str], slope: Callable[[Floats], Floats]
    ) -> tuple[Verdict, Floats]:
        """`slope` gives the weight of each label's log-probability in what is shared out among the units."""
        chat = self.model.chat
        ids, owners = chat.ids(prompt, edited), np.array(chat.owners(prompt, example, mask, edited))
        start = int((owners >= 0).argmax()) if (owners >= 0).any() else len(ids) - 1
        longest = len(ids) + self._longest_branch
        with self.model.reading(ids[:start], longest, gradients=True) as reader, torch.enable_grad():
            with RelevanceRules():
                logits, weights, positions = reader.weighted([ids + branch for branch in self._tokens.branches], start)
            logs = self._tokens.log_probabilities(logits).log_softmax(dim=0)
            (gradient,) = torch.autograd.grad(logs, weights, logs.new_tensor(slope(as_floats(logs))))
        shares = np.zeros(len(example.units) + 1)  # what belongs to no unit lands in the spare last place
        np.add.at(shares, np.append(owners, -1)[np.minimum(positions, len(ids))], as_floats(gradient[0]))
        return self._verdict(logits.detach().cpu().double()), shares[:-1]

    def _verdict(self, logits: torch.Tensor) -> Verdict:
        unscaled = self._tokens.log_probabilities(logits)
        logs = as_floats(unscaled.log_softmax(dim=0))
        if (opening := self._tokens.other_opening(logits)) is None:
            return Verdict(logs, int(logs.argmax()))
        return Verdict(logs if unscaled.exp().sum() >= LEAST_MASS else None, None, ("off_label",), opening)


@lru_cache(maxsize=4)
def _label_tokens(tokenizer: Any, labels: tuple[str, ...], size: int) -> LabelTokens:
    return LabelTokens(Labels(labels), tokenizer, size)


def _all_logits(reader: TreeReader | PlainReader, rows: Sequence[Ids]) -> Floats:
    found = {
        n: row for numbers, logits in reader.logits(rows) for n, row in zip(numbers, as_floats(logits), strict=True)
    }
    return np.array([found[number] for number in range(len(rows))])
