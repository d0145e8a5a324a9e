"""The valid lists of indices to mask: to constrain a small model, and to estimate a large one."""

import json
import random
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import comb

from llm_explainer.core.chat import Effort, Pieces
from llm_explainer.explainers.findings.span_index import UnitSet

_SHORT_LIST = 3
_SAMPLE_LENGTHS: dict[Effort, int] = {"least": 3, "typical": 5, "most": 10}


def _masks_json(masks: Sequence[Sequence[int]]) -> str:
    return json.dumps({"masks": masks}, separators=(",", ":"))


@dataclass(frozen=True)
class Singles:
    indices: Sequence[int]

    def pieces(self) -> Pieces:
        yield re.escape(self.sample("least"))

    def sample(self, effort: Effort) -> str:
        return _masks_json([[index] for index in self.indices])


@dataclass(frozen=True)
class NewLists:
    """Between `least` and `most` lists that are not in `tried`; a constrained model writes few and short ones."""

    size: int
    tried: Collection[UnitSet]
    least: int
    most: int

    def pieces(self) -> Pieces:
        longest = self._longest(self.least, _SHORT_LIST)
        # How many of the short enough lists that start with each prefix are taken.
        taken = Counter(mask[:n] for mask in self.tried if len(mask) <= longest for n in range(1, len(mask) + 1))
        tried = set(self.tried)
        yield re.escape('{"masks":[[')
        for number in range(1, self.least + 1):
            closing = "]]}" if number == self.least else "],["
            mask: UnitSet = ()
            choice = ""
            while not choice.endswith(closing):
                choices = {}
                for index in range(mask[-1] + 1 if mask else 0, self.size):
                    grown = (*mask, index)
                    if may_end := grown not in tried:
                        choices[f"{index}{closing}"] = grown
                    lists = sum(comb(self.size - 1 - index, more) for more in range(longest - len(mask)))
                    if lists - taken[grown] > may_end:
                        choices[f"{index},"] = grown
                choice = yield "|".join(map(re.escape, choices))
                mask = choices[choice]
            tried.add(mask)
            taken.update(mask[:n] for n in range(1, len(mask) + 1))

    def sample(self, effort: Effort) -> str:
        count = {"least": self.least, "typical": (self.least + self.most) // 2, "most": self.most}[effort]
        longest = self._longest(count, _SAMPLE_LENGTHS[effort])
        generator = random.Random(len(self.tried))
        masks: dict[UnitSet, None] = {}
        while len(masks) < count:
            mask = tuple(sorted(generator.sample(range(self.size), generator.randint(1, longest))))
            if mask not in self.tried:
                masks[mask] = None
        return _masks_json(list(masks))

    def _longest(self, count: int, preferred: int) -> int:
        """The preferred length, or the shortest above it that leaves `count` lists untried."""
        for length in range(preferred, self.size):
            possible = sum(comb(self.size, n) for n in range(1, length + 1))
            if possible - sum(len(mask) <= length for mask in self.tried) >= count:
                return length
        return self.size
