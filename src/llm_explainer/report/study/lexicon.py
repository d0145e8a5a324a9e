"""Each token's, word's and phrase's mean score over a run."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from llm_explainer.classifiers.segmentation import segment
from llm_explainer.core.classifier import Floats
from llm_explainer.core.explanation import Explanation
from llm_explainer.faithfulness.statistics import Interval, interval

TOP = 10


def terms_of(result: Explanation, scores: Floats) -> dict[str, tuple[list[str], Floats]]:
    """By kind, the terms in lower case and their columns of scores. A word's score is the sum of its tokens'."""
    names = [unit.text.casefold() for unit in result.units]
    if result.unit != "token":
        return {"word": (names, scores)} if result.unit == "word" else {}
    texts = (result.text, result.pair or "")
    word_starts = [[start for start, _ in segment(text, "word")] for text in texts]
    owners = [(unit.segment, bisect_right(word_starts[unit.segment], unit.start)) for unit in result.units]
    firsts = [n for n, owner in enumerate(owners) if n == 0 or owner != owners[n - 1]]
    words = []
    for first, end in zip(firsts, [*firsts[1:], len(owners)], strict=True):
        start, last = result.units[first], result.units[end - 1]
        words.append(texts[start.segment][start.start : last.end].casefold())
        for n in range(first + 1, end):
            if names[n][0].isalnum() and result.units[n - 1].text[-1].isalnum():
                names[n] = f"##{names[n]}"
    return {"token": (names, scores), "word": (words, np.add.reduceat(scores, firsts, axis=1))}


def phrase_effects(results: Sequence[Explanation | None]) -> dict[str, float]:
    """Of one document's claims, those about a single phrase, whose effect is therefore its own."""
    effects = {}
    for claim in (claim for result in results if result and result.findings for claim in result.findings.claims):
        if len(phrases := {" ".join(span.text.casefold().split()) for span in claim.spans}) == 1:
            effects[phrases.pop()] = claim.effect
    return effects


class Lexicon:
    def __init__(self, methods: int) -> None:
        self.numbers: dict[str, int] = {}
        self._sums = np.zeros((1024, 3, methods))  # per term: the count, sum and sum of squares by method

    def add(self, names: list[str], scores: Floats) -> None:
        rows = [self.numbers.setdefault(name, len(self.numbers)) for name in names]
        while len(self.numbers) > len(self._sums):
            self._sums = np.concatenate([self._sums, np.zeros_like(self._sums)])
        values = np.nan_to_num(scores.T)
        np.add.at(self._sums, rows, np.stack([~np.isnan(scores.T), values, values**2], axis=1))

    def count(self, least: int) -> int:
        return int((self._sums[:, 0].max(axis=1) >= least).sum())

    def strongest(self, method: int, least: int, sign: int, *, by_total: bool = False) -> list[tuple[str, Interval]]:
        count, total, squares = self._sums[:, :, method].T
        means = total / np.maximum(count, 1)
        rows = np.flatnonzero((count >= least) & (sign * means > 0))
        top = rows[np.argsort(-sign * (total if by_total else means)[rows], kind="stable")[:TOP]]
        names = list(self.numbers)
        return [(names[n], interval(count[n], means[n], squares[n] - total[n] * means[n])) for n in top]
