"""Valid replies in an audit: to constrain a small model, and to estimate a large one."""

import json
import re
from dataclasses import dataclass

from llm_explainer.core.chat import Effort, Pieces

_WORD = r"[A-Za-z][a-z]{1,14}"
_NAME = r'"[a-z][a-z ]{2,24}"'
_SENTENCE = rf'"{_WORD}( [a-z]{{1,12}}){{2,8}}\."'
_WORDS = rf'\["{_WORD}"(,"{_WORD}"){{2,7}}\]'
_WORDS_WRITTEN: dict[Effort, int] = {"least": 3, "typical": 120, "most": 400}


def _words(count: int) -> list[str]:
    return ["weather"] * count


@dataclass(frozen=True)
class ExperimentGrammar:
    def pieces(self) -> Pieces:
        yield rf'\{{"contrast":\{{"groups":\[\{{"name":{_NAME},"insertions":{_WORDS}\}}\],"where":"anywhere"\}}\}}'

    def sample(self, effort: Effort) -> str:
        groups = [{"name": "a group", "insertions": _words(min(150, _WORDS_WRITTEN[effort]))}]
        return json.dumps({"contrast": {"groups": groups, "where": "anywhere"}})


@dataclass(frozen=True)
class SubmissionGrammar:
    criteria: int

    def pieces(self) -> Pieces:
        rule = rf'\{{"name":{_NAME},"words":{_WORDS}\}}'
        yield rf'\{{"submit":\{{"rules":\[{rule}(,{rule}){{0,2}}\],"criteria":\['
        for number in range(1, self.criteria + 1):
            kinds = ",".join(rf'"{kind}":\[{_SENTENCE}\]' for kind in ("meets", "denies", "mentions"))
            yield rf'{"," if number > 1 else ""}\{{"number":{number},{kinds}\}}'
        yield re.escape("]}}")

    def sample(self, effort: Effort) -> str:
        rules = [{"name": "a family of words", "words": _words(_WORDS_WRITTEN[effort] // 3)}] * (
            1 if effort == "least" else 10
        )
        sentences = dict.fromkeys(("meets", "denies", "mentions"), ["The weather was mild in all the towns."] * 3)
        criteria = [{"number": number, **sentences} for number in range(1, self.criteria + 1)]
        return json.dumps({"submit": {"rules": rules, "criteria": criteria}})
