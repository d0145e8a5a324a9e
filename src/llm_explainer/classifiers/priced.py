"""A function or a server whose user has declared a price for each call, or asked for the cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from llm_explainer.classifiers.concurrency import side_by_side
from llm_explainer.classifiers.draws import made_up_log_probabilities
from llm_explainer.classifiers.wrapper import Wrapper
from llm_explainer.core.classifier import Baseline, Classifier, Floats, Masks
from llm_explainer.core.errors import ClassifierError, LLMError, Transient, Unavailable
from llm_explainer.core.example import CallPrice, ClassifierInfo, Example, Removal, TextInput
from llm_explainer.core.records import digest
from llm_explainer.metering.ledger import Bill
from llm_explainer.metering.meter import current_meter

_TEXTS_AT_RISK = 8  # in one call of a paid function, since a failure loses all their answers


@dataclass(frozen=True)
class Terms:
    """`identity` names the classifier in the cache, if it is kept there. `is_concurrent` allows threads."""

    name: str
    identity: str | None
    usd: float
    is_concurrent: bool = False

    @property
    def price(self) -> CallPrice | None:
        return CallPrice(expected=self.usd, worst=self.usd) if self.usd else None

    def pay(self, calls: int, ask: Callable[[], Any]) -> Any:
        usd = calls * self.usd
        try:
            return current_meter().pay(self.name, usd, lambda: (ask(), Bill(usd)))[0]
        except LLMError as error:
            raise (Unavailable if error.fatal else ClassifierError)(str(error)) from None

    def answers(
        self, predict: Callable[[list[Any]], list[Any]], texts: list[Any], draw: int, make_up: Callable[[Floats], Any]
    ) -> list[Any]:
        """One for each text, from the cache or else paid for. `make_up` shapes the answer of a rehearsal."""
        meter = current_meter()
        keys = {text: ("classifier", self.identity, text, draw) for text in texts}
        known = {text: self.identity and meter.cache.get(key) for text, key in keys.items()}
        new = [text for text, answer in known.items() if answer is None]
        if meter.rehearsal and self.usd:
            for text in new:
                meter.rehearsal.book(digest(*keys[text]), self.usd)
                known[text] = make_up(np.exp(made_up_log_probabilities(str(text), 2, draw)))
            return [known[text] for text in texts]

        def bought(batch: list[Any]) -> list[Any]:
            answers: list[Any] = self.pay(len(batch), lambda: predict(batch))
            for text, answer in zip(batch, answers, strict=True) if self.identity else ():
                meter.cache.put(keys[text], answer)
            return answers

        size = 1 if self.is_concurrent or meter.pace.requests_per_minute else _TEXTS_AT_RISK if self.usd else len(texts)
        batches = [new[start : start + size] for start in range(0, len(new), size)]
        answered = side_by_side(bought, batches) if self.is_concurrent else map(bought, batches)
        known.update(zip(new, chain.from_iterable(answered), strict=True))
        return [known[text] for text in texts]


class PricedServer(Wrapper):
    """A classifier behind `llm-explainer serve`. Each mask or text is a call, and a backward pass one more."""

    def __init__(self, classifier: Classifier, info: ClassifierInfo, terms: Terms) -> None:
        super().__init__(classifier)
        self.info, self._terms = info, terms

    def call_price(self, segments: Sequence[str]) -> CallPrice | None:
        return self._terms.price

    def encode(self, source: TextInput) -> Example:
        return super().encode(source).model_copy(update={"call_price": self._terms.price})

    def logits(self, example: Example, masks: Masks, removal: Removal) -> Floats:
        return self._bought(example, masks, [removal], lambda: self._inner.logits(example, masks, removal))

    def predict(self, source: TextInput) -> Floats:
        return self.predict_many([source]).ravel()

    def predict_many(self, sources: Sequence[TextInput]) -> Floats:
        questions = [source.model_dump_json() for source in sources]
        return self._cached(questions, len(sources), 0, lambda: self._inner.predict_many(sources))

    def blend(self, example: Example, keep: Floats, baseline: Baseline, target: int | None) -> tuple[Floats, Floats]:
        def ask() -> Floats:
            return np.hstack(self._inner.blend(example, keep, baseline, target))

        return self._split(self._bought(example, keep, [baseline, target], ask, backward=target is not None))

    def relevance(self, example: Example, masks: Masks, target: int) -> tuple[Floats, Floats]:
        def ask() -> Floats:
            return np.hstack(self._inner.relevance(example, masks, target))

        return self._split(self._bought(example, masks, ["relevance", target], ask, backward=True))

    def attention(self, example: Example) -> Floats:
        def ask() -> Floats:
            return np.hstack([np.zeros(len(self.info.labels)), self._inner.attention(example)])[None]

        question = [example.source.model_dump_json() + "attention"]
        return self._split(self._cached(question, 1, len(example.units), ask))[1].ravel()

    def _split(self, rows: Floats) -> tuple[Floats, Floats]:
        return rows[:, : len(self.info.labels)], rows[:, len(self.info.labels) :]

    def _bought(
        self, example: Example, rows: Any, how: list[Any], ask: Callable[[], Floats], *, backward: bool = False
    ) -> Floats:
        text = digest(example.source.model_dump_json(), how)
        questions = [digest(text, row) for row in rows.tolist()]
        return self._cached(questions, len(rows) * (1 + backward), len(example.units) * backward, ask)

    def _cached(self, questions: list[str], calls: int, by_unit: int, ask: Callable[[], Floats]) -> Floats:
        """A batch is cached whole, since the same work asks the same batches. `by_unit` columns follow the logits."""
        meter, key = current_meter(), ("classifier", self._terms.identity, questions)
        if (stored := meter.cache.get(key)) is not None:
            return np.array(stored)
        if meter.rehearsal and self._terms.usd:
            meter.rehearsal.book(name := digest(*key), calls * self._terms.usd, calls=calls)
            shape = len(questions), len(self.info.labels) + by_unit
            return np.random.default_rng(int(name[:8], 16)).normal(size=shape)

        def attempt() -> Floats:
            try:
                return ask()
            except Unavailable as error:
                raise Transient(str(error), maybe_billed=True) from None

        answers: Floats = self._terms.pay(calls, attempt)
        meter.cache.put(key, answers.tolist())
        return answers
