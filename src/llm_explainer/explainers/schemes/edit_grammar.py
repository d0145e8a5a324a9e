"""The replies that a constrained model can give in a round of edits.

A small model can neither find the words that matter, nor judge what an edit should do. So it is given each strong word
with those before it, writes another word or a negation there, and predicts the outcome.
"""

import json
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

from llm_explainer.core.chat import Effort, Pieces
from llm_explainer.explainers.edits.changes import MAX_CHARACTERS
from llm_explainer.explainers.findings.span_index import SpanIndex

_OUTCOMES = "(flips|weakens|same|strengthens)"
_NEGATIONS = "(not|never|no|hardly)"
_PLACES, _LEAD_WORDS, _MOST_CHANGES = 3, 3, 3


class Place(NamedTuple):
    lead: str
    word: str


def strongest_places(span_index: SpanIndex, support: Sequence[float]) -> list[Place]:
    """`support` is each unit's score for the decision."""
    words, places = span_index.words, dict[str, Place]()
    real = [number for number, word in enumerate(words) if word.text[0].isalnum()] or range(len(words))
    for number in sorted(real, key=lambda n: -sum(support[unit] for unit in span_index.owners(words[n]))):
        word = words[number]
        first = next(each for each in words[max(0, number - _LEAD_WORDS) :] if each.segment == word.segment)
        lead = span_index.example.source.segments[word.segment][first.start : word.start]
        is_usable = len(lead + word.text) < MAX_CHARACTERS // 2 and span_index.quoted(lead + word.text)
        places.setdefault(word.text, Place(lead if is_usable else "", word.text[: MAX_CHARACTERS // 2]))
        if len(places) == _PLACES:
            break
    return list(places.values())


@dataclass(frozen=True)
class EditGrammar:
    """`tried` holds what each quotation was replaced by so far, and `tested` counts the edits that were run."""

    places: Sequence[Place]
    tried: Mapping[str, set[str]]
    least: int
    most: int
    tested: int

    def pieces(self) -> Pieces:
        tried = {place: set(self.tried.get("".join(place), ())) for place in self.places}
        yield re.escape('{"edits":[')
        for number, place in enumerate(islice(cycle(self.places), self.least)):
            lead, old = place.lead.rstrip(" "), _quoted("".join(place))
            yield re.escape(f'{"," * bool(number)}{{"changes":[{{"old":{old},"new":{_quoted(lead)[:-1]}')
            # A greedy model would copy the word, or repeat itself, if it could start the same way.
            taken = {word[:1].lower() for word in (place.word, *(new[len(place.lead) :] for new in tried[place]))}
            letters = "".join(sorted(set(string.ascii_lowercase) - taken)) or "a-z"
            negated = _NEGATIONS + re.escape(f" {_quoted(place.word)[1:]}")
            words = negated if len(tried[place]) == 1 else rf'[{letters}][a-z]{{2,14}}"'
            tried[place].add(lead + (yield " " * (lead != place.lead) + words))
            yield rf',"occurrence":0\}}\],"expect":"{_OUTCOMES}"\}}'
        yield re.escape('],"withdraw":[]}')

    def sample(self, effort: Effort) -> str:
        """Its lists also bound those of a server that is held to a schema."""
        count = {"least": self.least, "typical": (self.least + 3 * self.most) // 4, "most": self.most}[effort]
        earlier, changes = sum(map(len, self.tried.values())), _MOST_CHANGES if effort == "most" else 1
        entries = [
            {
                "should": "flips",
                "changes": [{"old": place.word, "new": f"other{number}", "occurrence": 1}] * changes,
                "expect": "same",
                "criterion": None,
            }
            for number, place in enumerate(islice(cycle(self.places), count), earlier)
        ]
        withdrawn = list(range(1, self.tested + 1)) if effort == "most" else []
        return json.dumps({"edits": entries, "withdraw": withdrawn}, separators=(",", ":"), ensure_ascii=False)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
