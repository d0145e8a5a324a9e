"""The replies that a constrained model can give in a round of edits."""

import json
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from llm_explainer.core.chat import Effort, Pieces

_OUTCOMES = "(flips|weakens|same|strengthens)"


@dataclass(frozen=True)
class EditGrammar:
    """A small model cannot find the words that matter, so it is given each of `words` in turn, and writes one for it.

    `tried` holds the replacements of each so far.
    """

    words: Sequence[str]
    tried: dict[str, set[str]]
    least: int
    most: int

    def pieces(self) -> Pieces:
        yield re.escape('{"edits":[')
        for number, old in enumerate(islice(cycle(self.words), self.least)):
            quoted = json.dumps(old, ensure_ascii=False)
            yield re.escape(f'{"," * bool(number)}{{"should":"flips","changes":[{{"old":{quoted},"new":"')
            # A greedy model would copy the word, or repeat itself, if it could start the same way.
            taken = self.tried.setdefault(old, {old})
            letters = "".join(sorted(set(string.ascii_lowercase) - {word[:1].lower() for word in taken})) or "a-z"
            taken.add((yield rf'[{letters}][a-z]{{1,14}}"'))
            yield rf',"occurrence":0\}}\],"expect":"{_OUTCOMES}","criterion":null\}}'
        yield re.escape('],"withdraw":[]}')

    def sample(self, effort: Effort) -> str:
        count = {"least": self.least, "typical": (self.least + 3 * self.most) // 4, "most": self.most}[effort]
        entries = [
            {
                "should": "flips",
                "changes": [{"old": old, "new": f"{'other ' * (effort == 'most')}w{n}", "occurrence": 1}],
                "expect": "same",
                "criterion": None,
            }
            for n, old in enumerate(islice(cycle(self.words), count), sum(map(len, self.tried.values())))
        ]
        return json.dumps({"edits": entries, "withdraw": []}, separators=(",", ":"), ensure_ascii=False)
