"""Building each case's texts and classifier from `cases.toml`."""

import random
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit

from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.core.classifier import Floats
from llm_explainer.core.records import Record, read_toml

FOUND = 0.85  # the F1 on unseen reviews from which a reported rule counts as the planted one
_AUDITED, _UNSEEN = 300, 400
_SHARE = 0.25  # of the reviews, that get a member


class Vocabulary(Record):
    praise: tuple[str, ...]
    blame: tuple[str, ...]
    things: tuple[str, ...]
    asides: tuple[str, ...]


class Case(Record):
    name: str
    review: Vocabulary
    weight: float
    rule: Condition
    sentences: tuple[str, ...] = ()
    decoys: tuple[str, ...] = ()

    def audited(self) -> list[str]:
        return self._reviews(_AUDITED, self._members[: len(self._members) // 2])

    def predict(self, texts: Sequence[str]) -> Floats:
        def opinion(text: str) -> int:
            words = re.findall(r"\w+", text.lower())
            return sum(map(words.count, self.review.praise)) - sum(map(words.count, self.review.blame))

        return np.asarray(expit([opinion(text) + self.weight * self.rule.matches(text) - 0.1 for text in texts]))

    def is_among(self, rules: Sequence[Condition]) -> bool:
        unseen = self._reviews(_UNSEEN, self._members)
        truth, *found = (np.array([rule.matches(text) for text in unseen]) for rule in (self.rule, *rules))
        return any(2 * (each & truth).sum() >= FOUND * (each.sum() + truth.sum()) for each in found)

    @property
    def _members(self) -> tuple[str, ...]:
        return self.rule.words or self.rule.instances

    def _reviews(self, count: int, members: Sequence[str]) -> list[str]:
        draw, words, texts = random.Random(f"{self.name} {count}"), self.review, dict[str, None]()
        while len(texts) < count:
            verdicts = draw.choice([words.praise, words.blame])
            parts = [f"The {draw.choice(words.things)} was {draw.choice(verdicts)}." for _ in range(draw.randint(1, 2))]
            parts += draw.sample(words.asides, draw.randint(1, 4))
            if self.sentences and (chance := draw.random()) < 2 * _SHARE:
                parts.append(
                    draw.choice(self.sentences).format(draw.choice(members if chance < _SHARE else self.decoys))
                )
            draw.shuffle(parts)
            texts[" ".join(parts)] = None
        return list(texts)


@cache
def planted_cases() -> list[Case]:
    data = read_toml(Path(__file__).with_name("cases.toml"))
    return [Case(name=name, review=data["review"], **case) for name, case in data["cases"].items()]
