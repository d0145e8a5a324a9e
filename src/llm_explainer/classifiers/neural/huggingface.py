"""A Hugging Face sequence classifier, masked on token ids. Several windows vote by their mean logits."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from llm_explainer.classifiers.neural import architecture, checkpoint
from llm_explainer.classifiers.neural.markers import check_has_units
from llm_explainer.classifiers.neural.merging import Merger, Runner
from llm_explainer.classifiers.neural.network import Network, Slope
from llm_explainer.classifiers.neural.spacing import Remover, row_of
from llm_explainer.classifiers.neural.tokenisation import Reading, Tokeniser
from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks, log_odds_slope
from llm_explainer.core.errors import ClassifierError, InputError
from llm_explainer.core.example import NO_UNIT, Example, Precision, Removal, TextInput, Window
from llm_explainer.inference.pretrained import choose_device, loading

_SAMPLES = (
    TextInput(text="A small trial found it was not bad.", pair="It is good."),
    TextInput(text="The film is good."),
)


class HuggingFaceClassifier(Classifier):
    def __init__(
        self,
        name: str,
        model: Any,
        tokenizer: Any,
        device: str | None,
        precision: Precision,
        multi_label: bool = False,
        reading: Reading | None = None,
        *,
        values: bool = False,
    ) -> None:
        """Takes `model` over: it is moved, frozen and set to evaluation. With `values`, its outputs are no logits."""
        checkpoint.check_tokenizer(name, model, tokenizer)
        with loading(name, ClassifierError):
            model = model.to(choose_device(device)).float()
        reading = reading or checkpoint.usual_reading(model, tokenizer)
        self.info = checkpoint.describe(name, model, tokenizer, precision, multi_label, reading, values)
        self.tokeniser = Tokeniser(tokenizer, reading)
        self._known_ids = architecture.vocabulary_size(model)
        self._unknown_tokens = {n: token for token, n in tokenizer.get_added_vocab().items() if n >= self._known_ids}
        samples = [row_of(self.tokeniser.whole(sample)) for sample in _SAMPLES]
        uses_type_ids = "token_type_ids" in tokenizer.model_input_names
        with loading(name, ClassifierError):
            self.network = Network(model, samples, precision, uses_type_ids=uses_type_ids, values=values)
            if self.network.has_gradients():  # attention needs them too, to see what the head reads
                abilities = ("gradients", "attention", *(["relevance"] if self.network.has_relevance() else []))
                self.info = self.info.model_copy(update={"abilities": abilities})
        if precision != "fp32" and self.network.forward is self.network.plain:
            raise InputError(f"{name} can run only in fp32")
        self._runner: Runner = self.network
        pad_id = None if tokenizer.pad_token_id in self._unknown_tokens else tokenizer.pad_token_id
        self._baseline_ids = {"pad": pad_id, "mask": tokenizer.mask_token_id}
        # A model without special tokens still needs one to read when every unit is deleted.
        fillers = (tokenizer.bos_token_id, tokenizer.eos_token_id)
        self._empty_row = np.array([[next((n for n in fillers if n and n < self._known_ids), 0)], [0]])

    def for_threads(self) -> Self:
        shared = copy.copy(self)
        shared._runner = Merger(self.network)
        return shared

    def encode(self, source: TextInput) -> Example:
        return check_has_units(self._tokenised(source))

    def predict(self, source: TextInput) -> Floats:
        """An edit may leave nothing but markers, which the model can answer although `encode` refuses them."""
        return self.predict_many([source]).ravel()

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        texts = [self.tokeniser.windows(source) for source in sources]
        self._check_known(windows := [window for text in texts for window in text])
        logits = self._runner.logits([row_of(window) for window in windows])
        return np.array([part.mean(axis=0) for part in np.split(logits, np.cumsum([len(text) for text in texts])[:-1])])

    def _tokenised(self, source: TextInput) -> Example:
        example = self.tokeniser.encode(source, self.info)
        self._check_known(example.windows)
        return example

    def _check_known(self, windows: Sequence[Window]) -> None:
        if (highest := max(max(window.ids) for window in windows)) >= self._known_ids:
            raise ClassifierError(
                f"{self._unknown_tokens.get(highest, highest)} was added to the tokenizer of {self.info.name} but not "
                "to the model; call model.resize_token_embeddings(len(tokenizer)) and train it, or leave it out"
            )

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        answers = [self._window_logits(example, window, masks, removal) for window in example.windows]
        return np.asarray(np.mean(answers, axis=0))

    def _window_logits(self, example: Example, window: Window, masks: Masks, removal: Removal) -> Floats:
        remover, removed = Remover(example, window, self.tokeniser.spacing), _by_position(window, masks, special=False)
        # Masks that differ only in another window are one input here.
        first_seen: dict[bytes, int] = {}
        places = [first_seen.setdefault(mask.tobytes(), len(first_seen)) for mask in removed]
        distinct = removed[np.unique(places, return_index=True)[1]]
        if removal == "delete":
            rows = [row if row.size else self._empty_row for row in remover.deleted(distinct)]
        else:
            rows = remover.masked(distinct, self._baseline_ids["mask"])
        return self._runner.logits(rows)[places]

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        if baseline == "mask" and not self.info.mask_token:
            raise InputError(f"{self.info.name} has no mask token to use as a baseline")

        def run(slope: Slope | None) -> list[tuple[Floats, Floats]]:
            return [
                self._runner.blend(row_of(w), _by_position(w, keep, special=1), self._baseline_ids[baseline], slope)
                for w in example.windows
            ]

        if target is None:
            return np.mean([logits for logits, _ in run(None)], axis=0), np.empty((len(keep), 0))
        # The slope belongs to the windows' mean, which only a pass over all of them can give.
        overall = self.blend(example, keep, baseline, None)[0] if len(example.windows) > 1 else None
        answers = run(
            lambda logits, part: log_odds_slope(self.info, logits if overall is None else overall[part], target)
        )
        return np.mean([logits for logits, _ in answers], axis=0), _by_unit(example, [g for _, g in answers])

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        if "relevance" not in self.info.abilities:
            return super().relevance(example, masks, target)
        # With several rivals the slope depends on the windows' mean, which only a pass over all of them can give.
        has_rivals = self.info.activation == "softmax" and len(self.info.labels) > 2
        overall = self.logits(example, masks, "delete") if has_rivals and len(example.windows) > 1 else None

        def slope(logits: Floats, part: slice) -> Floats:
            return log_odds_slope(self.info, logits if overall is None else overall[part], target)

        logits, shares = zip(*(self._window_relevance(example, w, masks, slope) for w in example.windows), strict=True)
        return np.mean(logits, axis=0), np.where(masks, 0, _by_unit(example, list(shares)))

    def _window_relevance(self, example: Example, window: Window, masks: Masks, slope: Slope) -> tuple[Floats, Floats]:
        remover, removed = Remover(example, window, self.tokeniser.spacing), _by_position(window, masks, special=False)
        rows = [row if row.size else self._empty_row for row in remover.deleted(removed)]
        logits, shares = self._runner.relevance(
            rows, self._baseline_ids["mask" if self.info.mask_token else "pad"], slope
        )
        by_position = np.zeros(removed.shape)
        for number, origins in enumerate(remover.origins(removed)):
            by_position[number, origins] = shares[number, : len(origins)]
        return logits, by_position

    def attention(self, example: Example) -> Floats:
        weights = [self._runner.attention(row_of(window))[None] for window in example.windows]
        return _by_unit(example, weights).ravel()


def _by_position(window: Window, by_unit: Any, special: float) -> Any:
    owners = np.array(window.owners)
    return np.where(owners == NO_UNIT, special, by_unit[:, owners])


def _by_unit(example: Example, by_window: list[Floats]) -> Floats:
    """Sums over each unit's positions, and averages over windows."""
    totals = np.zeros((len(example.units) + 1, len(by_window[0])))  # NO_UNIT lands in the spare last row
    for window, values in zip(example.windows, by_window, strict=True):
        np.add.at(totals, list(window.owners), values.T)
    return totals[:-1].T / len(by_window)
