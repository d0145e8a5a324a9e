"""The LLM's definitions of importance, grouped by their keywords as Zhou et al. grouped GPT-4o's."""

import re
from collections import Counter
from collections.abc import Mapping

_CHANGE = r"chang|differen|decreas|increas|drop|fall|reduc|shift|impact|effect|delta|Δ"
_QUANTITIES = {"probability": r"probabilit|\bP\s*[(_]", "logits": r"logit|log-odds"}
_DIVISORS = {
    "the number masked": r"number of|size|count",
    "the initial probability": r"(original|initial|baseline|unmasked)\W+(\w+\W+){0,3}probabilit",
    "the logits": r"logit",
}
_NORMALISING = r"(?:normali[sz]\w+|divid\w+|scaled|relative to)([^.]{0,120})"


def kind_of(definition: str) -> str:
    def find(pattern: str, text: str = definition) -> re.Match[str] | None:
        return re.search(pattern, text, re.IGNORECASE)

    mentioned = sorted((match.start(), name) for name, pattern in _QUANTITIES.items() if (match := find(pattern)))
    if not mentioned:
        return "other"
    if not find(_CHANGE):
        return f"the {mentioned[0][1]}, with no change named"
    scaling = find(_NORMALISING)
    divisor = next((name for name, pattern in _DIVISORS.items() if scaling and find(pattern, scaling[1])), None)
    return f"the change in {mentioned[0][1]}" + (f", divided by {divisor}" if divisor else "")


class Definitions:
    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str, str]] = Counter()  # by method, question and kind
        self.examples: dict[tuple[str, str, str], str] = {}

    def add(self, method: str, answers: Mapping[str, str]) -> None:
        for question, answer in answers.items():
            if "definition" in question:
                key = method, question.replace("_", " "), kind_of(answer)
                self.counts[key] += 1
                self.examples.setdefault(key, answer)
