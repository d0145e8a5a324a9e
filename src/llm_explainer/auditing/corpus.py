"""Some documents, with where each condition applies among them, and its minimal pairs."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, cycle, islice
from random import Random
from string import capwords

from llm_explainer.auditing.rules.conditions import Condition, Cue
from llm_explainer.auditing.rules.passage import NUMBER, Passage
from llm_explainer.auditing.rules.toggling import MinimalPair, Toggler

_TAKE_OUT = (True, True, False, True, False)  # three pairs in five come from documents that have the rule
_INSTANCES = 200
_FAILURES_IN_A_ROW = 25
_FILLER_DOCUMENTS = 200
_ALWAYS_SHORT = 900  # characters


class Corpus:
    def __init__(
        self, texts: Sequence[Passage], seed: int, *, strict_controls: bool = True, prefers_short: bool = False
    ) -> None:
        """The texts are distinct, and in a random order.

        A search `prefers_short` documents, since a call costs by its length. A measurement must not.
        """
        self.texts, self._seed = texts, seed
        self._short = max(_ALWAYS_SHORT, sorted(map(len, texts))[len(texts) // 3]) if prefers_short else math.inf
        fillers = [token for text in texts[:_FILLER_DOCUMENTS] for token in text.tokens if token.isalpha()]
        self.instances, self.having = cache(self._instances), cache(self._having)
        self.toggler = Toggler(self.instances, fillers or ["a"], strict_controls=strict_controls)
        self._made: dict[
            Condition, tuple[list[tuple[Passage, MinimalPair]], Iterator[tuple[Passage, MinimalPair]]]
        ] = {}

    def random(self, purpose: object) -> Random:
        return Random(f"{self._seed} {purpose}")

    @cached_property
    def frequencies(self) -> Counter[str]:
        """In how many documents each token is."""
        return Counter(chain.from_iterable(dict.fromkeys(text.tokens) for text in self.texts))

    def short_first(self, texts: Iterable[Passage]) -> list[Passage]:
        return sorted(texts, key=lambda text: len(text) > self._short)

    def share(self, condition: Condition) -> float:
        return len(self.having(condition)) / len(self.texts)

    def pairs(self, condition: Condition, count: int) -> list[tuple[Passage, MinimalPair]]:
        """Each with the document that it was made from, and none twice. Asking for more gives the same ones first."""
        made, more = self._made.setdefault(condition, ([], self._pairs(condition)))
        made += islice(more, max(0, count - len(made)))
        return made[:count]

    def _having(self, condition: Condition) -> list[Passage]:
        return [text for text in self.texts if condition.applies_to(text)]

    def _pairs(self, condition: Condition) -> Iterator[tuple[Passage, MinimalPair]]:
        random, having = self.random(condition.model_dump_json()), self.having(condition)
        known = set(having)
        lacking = [text for text in self.texts if text not in known]
        sides = {True: self._switched(condition, having, random), False: self._switched(condition, lacking, random)}
        for take_out in cycle(_TAKE_OUT):
            if (made := next(sides[take_out], None) or next(sides[not take_out], None)) is None:
                return
            yield made

    def _switched(
        self, condition: Condition, texts: Sequence[Passage], random: Random
    ) -> Iterator[tuple[Passage, MinimalPair]]:
        start, failures = random.randrange(len(texts) or 1), 0
        for text in self.short_first(chain(texts[start:], texts[:start])):
            if pair := self.toggler.pair(condition, text, random):
                failures = 0
                yield text, pair
            elif (failures := failures + 1) >= _FAILURES_IN_A_ROW:
                return

    def _instances(self, cue: Cue) -> list[str]:
        """As they are typed in the documents, and as often; else as the rule has them, and with capitals."""
        anywhere = cue.changed(where=None)
        typed = (text[start:end] for text in self.texts for start, end in anywhere.occurrences(text))
        found = list(islice((words for words in typed if words.strip() and "\u2029" not in words), _INSTANCES))
        spellings = (each for phrase in map(as_typed, cue.words) for each in (phrase, _with_capitals(phrase)))
        return found or list(spellings) or list(cue.instances)


def _with_capitals(phrase: str) -> str:
    """A classifier may know "Boston" and not "boston"."""
    return capwords(phrase) if phrase.islower() and phrase[0].isalpha() else phrase


def as_typed(phrase: str) -> str:
    return phrase.replace(NUMBER, "12")
