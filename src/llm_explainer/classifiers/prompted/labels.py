"""From an LLM's answer, and the probabilities of its tokens, to the probabilities of the labels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from llm_explainer.classifiers.prompted.locating import DECORATION, Locator
from llm_explainer.core.chat import Reply, TokenChoice
from llm_explainer.core.classifier import ALMOST_ZERO, Floats
from llm_explainer.metering.tally import Irregularity

_OTHER_OPENINGS = {"i", "a", "as", "it", "the"}  # as in "I cannot", which is no start of "irrelevant"
LEAST_MASS = 0.01  # if the labels together are less likely than this, their ratio says nothing
_SURE = 0.99  # stands for the probability of an answer that came without one
_ROUNDING = 1e-4  # of a sum of probabilities, as a server reports them


def plain(label: str) -> str:
    return " ".join(label.strip(DECORATION + ".").casefold().split())


class Match(NamedTuple):
    """The label that an answer's start spells out, if any, and those that it may yet become."""

    complete: int | None
    begun: tuple[int, ...]

    @property
    def candidates(self) -> tuple[int, ...]:
        return self.begun if self.complete is None else (self.complete, *self.begun)


@dataclass(frozen=True)
class Verdict:
    """`logs` are the labels' log-probabilities, or None if the answer says nothing of them."""

    logs: Floats | None
    answered: int | None = None
    irregular: tuple[Irregularity, ...] = ()
    said: str = ""

    @property
    def has_probabilities(self) -> bool:
        return self.logs is not None and "no_probabilities" not in self.irregular


class Labels:
    def __init__(self, names: Sequence[str]) -> None:
        self.names, self._plain = tuple(names), [plain(name) for name in names]
        self._locator = Locator(self._plain)

    def match(self, start: str) -> Match:
        """Spellings such as `yes`, ` Yes` and `**YES` are one label. White space alone begins every label."""
        said = re.sub(r"\s+", " ", start.lstrip(DECORATION).casefold())
        whole = [n for n, name in enumerate(self._plain) if said.startswith(name) and _ends_a_word(said, len(name))]
        begun = [n for n, name in enumerate(self._plain) if name != said and name.startswith(said)]
        if said in _OTHER_OPENINGS:
            begun = [n for n in begun if _ends_a_word(self._plain[n], len(said))]
        return Match(max(whole, key=lambda n: len(self._plain[n]), default=None), tuple(begun))

    def read(self, reply: Reply) -> Verdict:
        said = reply.refusal or reply.message.content
        if reply.refusal or reply.finish_reason == "content_filter":
            return Verdict(None, None, ("refused",), said)
        answered, _ = self._find(said)
        irregular: list[Irregularity] = ["off_label"] if answered is None else []
        _, start = self._find("".join(choice.token for choice in reply.logprobs))
        places = accumulate(len(choice.token) for choice in reply.logprobs)
        chances = self._chances(
            [each for each, end in zip(reply.logprobs, places, strict=True) if end > start], irregular
        )
        if answered is None and chances is not None and (chances.sum() < LEAST_MASS or self._opens_with_label(said)):
            chances, irregular = None, ["off_label"]
        if chances is None and answered is not None:
            chances = np.where(np.arange(len(self.names)) == answered, _SURE, (1 - _SURE) / (len(self.names) - 1))
            irregular.append("no_probabilities")
        logs = None if chances is None else np.log(chances / chances.sum())
        return Verdict(logs, answered, tuple(dict.fromkeys(irregular)), said)

    def _opens_with_label(self, answer: str) -> bool:
        """As "No flaws are named" does, whose first token then says nothing of the label."""
        return self.match(answer).complete is not None

    def _find(self, answer: str) -> tuple[int | None, int]:
        """The label and its place. Without one, it is the start that might have become one."""
        if (found := self._locator.find(answer)) is None:
            return None, 0
        return self.match(found[0]).complete, found[1]

    def _chances(self, choices: Sequence[TokenChoice], irregular: list[Irregularity]) -> Floats | None:
        """Follows the answer for as long as it could become several labels, and adds up the other tokens on the way.

        A label that no token shows is not impossible. It is no likelier than the last token listed.
        """
        chances, bounds = np.zeros(len(self.names)), np.zeros(len(self.names))
        start, reached = "", 1.0
        for number, choice in enumerate(choices, 1):
            listed = [(token, math.exp(log)) for token, log in choice.listed]
            unlisted = max(0.0, 1 - sum(chance for _, chance in listed)) + _ROUNDING
            bounds[list(self.match(start).candidates)] = reached * min(unlisted, *(chance for _, chance in listed))
            goes_on = len(self.match(start + choice.token).candidates) > 1 and number < len(choices)
            for token, chance in listed:
                if not (goes_on and token == choice.token):
                    self._add(chances, start + token, reached * chance, irregular)
            if not goes_on:
                break
            start, reached = start + choice.token, reached * math.exp(choice.logprob)
        if not chances.any() or len(choices[0].listed) < 2:
            return None
        if not chances.all():
            irregular.append("bounded")
        return np.where(chances > 0, chances, bounds.clip(ALMOST_ZERO))

    def _add(self, chances: Floats, start: str, chance: float, irregular: list[Irregularity]) -> None:
        complete, begun = self.match(start)
        if complete is not None:
            chances[complete] += chance
        elif begun and start.strip(DECORATION):
            chances[list(begun)] += chance / len(begun)
            irregular += ["shared_token"] if len(begun) > 1 else []


def _ends_a_word(text: str, place: int) -> bool:
    """Nor does a number end at its decimal point, or a word at its hyphen."""
    return re.match(r"[^\W_]|[-.][^\W_]", text[place : place + 2]) is None
