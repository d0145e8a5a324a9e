"""From the user's labels ("include", "yes", 1) to the model's."""

import re
from collections.abc import Mapping
from contextlib import suppress

from llm_explainer.core.classifier import find_label
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo
from llm_explainer.runs.readers.columns import plain

_POLARITY = {
    **dict.fromkeys(("yes", "y", "true", "include", "included", "i", "relevant", "positive", "pos"), True),
    **dict.fromkeys(("no", "n", "false", "exclude", "excluded", "e", "irrelevant", "negative", "neg"), False),
}


class LabelMap:
    def __init__(self, info: ClassifierInfo, target: int | None, own: Mapping[str, str | int]) -> None:
        self._info, self._target = info, target
        self._own = {_spelling(theirs): info.labels[find_label(info, ours)] for theirs, ours in own.items()}
        self._by_name = {_spelling(label): label for label in info.labels}

    def find(self, label: str) -> str | None:
        """None if it means none of the model's labels."""
        info, spelling = self._info, _spelling(label)
        if known := self._own.get(spelling) or self._by_name.get(spelling):
            return known
        if info.activation == "sigmoid":  # yes and no are about the target
            present = (_POLARITY | {"1": True, "0": False}).get(spelling)
            if present is None or self._target is None:
                return None
            return ("" if present else "not ") + info.labels[self._target]
        if spelling in _POLARITY and len(info.labels) == 2:
            first, second = (_POLARITY.get(_spelling(name)) for name in info.labels)
            positive = 0 if first is True or second is False else 1
            return info.labels[positive if _POLARITY[spelling] else 1 - positive]
        with suppress(InputError):
            return info.labels[find_label(info, spelling)]
        return None


def _spelling(label: str) -> str:
    """Spreadsheets turn 1 into 1.0, and -1 must not pass for 1."""
    number = re.fullmatch(r"([-−]?)(\d{1,9})(?:[.,]0*)?", label.strip())
    return f"{'-' if number[1] else ''}{int(number[2])}" if number else plain(label) or label
