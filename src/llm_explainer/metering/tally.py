"""What is noted beside the money: a classifier's irregular answers, and what a rehearsal would have paid."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from llm_explainer.metering.ledger import Payer

Irregularity = Literal["refused", "off_label", "no_probabilities", "bounded", "shared_token"]
_DESCRIBED: dict[str, str] = {
    "refused": "refused",
    "off_label": "not one of the labels",
    "no_probabilities": "with a label but no probabilities",
    "bounded": "with only a bound on some label's probability",
    "shared_token": "with a token's probability split between labels that start alike",
}


def described_counts(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{count:,} {_DESCRIBED.get(kind, kind)}" for kind, count in counts.items())


class Tally:
    def __init__(self) -> None:
        self._counts: defaultdict[Payer, Counter[str]] = defaultdict(Counter)
        self._lock = threading.Lock()

    def add(self, payer: Payer, kind: Irregularity) -> None:
        with self._lock:
            self._counts[payer][kind] += 1

    def take(self, payer: Payer) -> dict[str, int]:
        """The counts since they were last taken."""
        with self._lock:
            return dict(sorted(self._counts.pop(payer, Counter()).items()))


@dataclass
class Rehearsal:
    """While the meter has one, a paid classifier is sent nothing. It makes its answers up, and adds their cost here."""

    usd: float = 0.0
    requests: int = 0
    tokens: int = 0

    def __post_init__(self) -> None:
        self._booked: set[str] = set()

    def book(self, key: str, usd: float, tokens: int = 0, calls: int = 1) -> None:
        """A second request with this key would come from the cache."""
        if key not in self._booked:
            self._booked.add(key)
            self.usd, self.requests, self.tokens = self.usd + usd, self.requests + calls, self.tokens + tokens
