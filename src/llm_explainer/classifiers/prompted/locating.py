"""Where in an LLM's answer the label stands. A label that is merely a word of a sentence does not count."""

import re
from collections.abc import Sequence

DECORATION = " \t\r\n*_#>`\"'“”‘’()[]{}<:"
_LEAD = rf"[{re.escape(DECORATION)}]{{0,20}}+"
_KEYS = "answer|label|verdict|rating|score|decision|class|classification|category|sentiment|result|conclusion|grade"
_ALONE = r"(?![^\W_]|[-.][^\W_]|[^\S\n]+[^\W_])"  # no further word follows on its line, without a sign between
_OR_OF_A_SCALE = rf"(?:{_ALONE}|(?= out of | stars?\b))"
_ANY_KEY = 3  # the kind of place at which several fields, each with another label, name no single answer


class Locator:
    def __init__(self, labels: Sequence[str]) -> None:
        """The labels are in lower case, with single spaces."""
        names = (re.escape(label).replace(r"\ ", r"\s+") for label in sorted(labels, key=len, reverse=True))
        label = rf"(?P<lead>{_LEAD})(?P<label>{'|'.join(names)})"
        # From the surest sign to the weakest. Within a kind, the last one counts, as an LLM may think again.
        self._kinds = [
            re.compile(pattern, re.IGNORECASE)
            for pattern in (
                rf"\b(?:{_KEYS})[\"'*]*(?::|\s+is\b){label}{_OR_OF_A_SCALE}",  # Answer: yes
                rf"\A{label}{_OR_OF_A_SCALE}",  # Yes, because
                rf"\n{label}(?=\W*\Z)",  # on the last line
                rf":{label}{_ALONE}",  # {"is_trial": "yes"}
                rf"\A(?!{_LEAD}(?:no\b|\d)){label}\b(?!-)",  # "Yes it is", but not "No flaws are named"
            )
        ]

    def find(self, answer: str) -> tuple[str, int] | None:
        """The label as it is written, and where the tokens start that lead to it."""
        said = answer.rpartition("</think>")[2]
        for kind in self._kinds:
            found = list(kind.finditer(said))
            is_ambiguous = kind is self._kinds[_ANY_KEY] and len({each["label"].casefold() for each in found}) > 1
            if found and not is_ambiguous:
                return found[-1]["label"], len(answer) - len(said) + found[-1].start("lead")
        return None
