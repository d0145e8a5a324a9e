"""From the user's labels ("include", "yes", 1) to the model's. A label that could mean either of two is refused."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from llm_explainer.core.classifier import find_label
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo

_POLARITY = {
    **dict.fromkeys(("yes", "y", "true", "include", "included", "i", "relevant", "positive", "pos"), True),
    **dict.fromkeys(("no", "n", "false", "exclude", "excluded", "e", "irrelevant", "negative", "neg"), False),
    **dict.fromkeys(("notrelevant", "notincluded"), False),
}
_CLASS_POLARITY = _POLARITY | {"1": True, "label1": True, "0": False, "label0": False, "-1": False}
# Names for the class that a classifier is not looking for.
_BACKGROUND = re.compile(r"(?i:others?|none|bad|poor|(no|non|not)[\W_].*)|[Nn]o[nt]?[A-Z].*")
_NEGATIONS = ("no", "non", "not", "un", "in", "ir")
_SHOWN = 6


class LabelMap:
    """`own` is the user's map, in which "" stands for unlabelled."""

    def __init__(self, info: ClassifierInfo, target: int | None, own: Mapping[str, str | int]) -> None:
        self._info, self._target = info, target
        self._own = {
            theirs: None if ours == "" else info.labels[find_label(info, ours)] for theirs, ours in own.items()
        }

    def of(self, labels: Collection[str]) -> dict[str, str | None]:
        """What each means, or None for none of the model's. A number is understood only beside the others."""
        if self._info.output == "value":  # no label is right or wrong about a value
            return dict.fromkeys(labels)
        own = {label: self._own[keys[0]] for label in labels if len(keys := _alike(label, self._own)) == 1}
        numbers = [label for label in labels if _is_number(label) and own.get(label, "") is not None]
        meanings = self._numbers(numbers, own) | {label: self._word(label) for label in labels if not _is_number(label)}
        if doubtful := sorted(label for label in labels if label not in own and len(meanings[label]) > 1):
            raise InputError(
                f"it is not evident which of the model's labels ({_some(self._info.labels)}) yours mean "
                f'({_some(doubtful)}); say so with --label-map="{doubtful[0][:40]}=NAME,...", where an empty NAME '
                'is unlabelled, or give --label-column ""'
            )
        return {label: own[label] if label in own else next(iter(meanings[label]), None) for label in labels}

    def _word(self, label: str) -> Sequence[str]:
        """The labels that it may mean."""
        names, polarity = self._info.labels, _POLARITY.get(spelling(label))
        if (alike := _alike(label, names)) or polarity is None:
            return alike
        if self._info.activation == "sigmoid":
            return self._about_target()[polarity : polarity + 1]
        if len(names) != 2:
            return ()
        positive = _evident_positive(*names)
        return names if positive is None else [names[positive if polarity else 1 - positive]]

    def _numbers(self, labels: Sequence[str], own: Mapping[str, str | None]) -> dict[str, Sequence[str]]:
        """Numbers are all the classes' names, or all their positions. If only some fit, they count in another way."""
        names = self._info.labels
        by_name = {spelling(name): name for name in names}
        by_position = {str(n): name for n, name in enumerate(names)}
        if self._info.activation == "sigmoid":
            readings = [by_name, {str(n): name for n, name in enumerate(self._about_target())}]
        else:
            readings = [by_name] if _positions_mislead(names, labels) else [by_name, by_position]
            by_name = by_position | by_name
        for reading in readings:
            meant = {label: reading.get(spelling(label)) for label in labels}
            if all(name and own.get(label, name) == name for label, name in meant.items()):
                return {label: [name] for label, name in meant.items() if name}
        some_fit = any(spelling(label) in reading for label in labels for reading in (by_name, *readings))
        return dict.fromkeys(labels, (*names, "") if some_fit else ())

    def _about_target(self) -> list[str]:
        """For a multi-label model, no and yes are about the target."""
        return [] if self._target is None else [lead + self._info.labels[self._target] for lead in ("not ", "")]


def spelling(label: str) -> str:
    """A label without case, or what joins its words. Signs stay, since HER2+ is not HER2-, and -1 is not 1."""
    text = re.sub("[−–‐]", "-", unicodedata.normalize("NFKC", label)).casefold()
    text = re.sub(r"""["'()\[\]]""", "", text).strip().rstrip(".!")
    if number := re.fullmatch(r"([-+]?\d{1,9})([.,]0*)?", text):  # spreadsheets turn 1 into 1.0
        return str(int(number[1]))
    return re.sub(r"[\s_]|(?<=[^\W\d])[-/](?=\w)|(?<=\w)[-/](?=[^\W\d])", "", text) or label


def _is_number(label: str) -> bool:
    return spelling(label).removeprefix("-").isdecimal()


def _alike(label: str, names: Collection[str]) -> list[str]:
    return [label] if label in names else [name for name in names if spelling(name) == spelling(label)]


def _is_background(name: str, other: str) -> bool:
    return bool(_BACKGROUND.fullmatch(name)) or spelling(name) in [lead + spelling(other) for lead in _NEGATIONS]


def _evident_positive(first: str, second: str) -> int | None:
    """Which of two classes "yes" means. The order alone does not say, since many libraries sort the names."""
    polarities = [_CLASS_POLARITY.get(spelling(name)) for name in (first, second)]
    if polarities[0] and (polarities[1] is False or _is_background(second, first)):
        return 0
    if polarities == [False, True] or (_is_background(first, second) and polarities[1] is not False):
        return 1
    return None


def _positions_mislead(names: Sequence[str], numbers: Sequence[str]) -> bool:
    """As when 1 is the position of "2 stars", or of "non-RCT"."""
    if len(names) == 2 and (_evident_positive(*names) == 0 or _is_background(names[1], names[0])):
        return True
    elsewhere = {number for n, name in enumerate(names) for number in re.findall(r"-?\d+", name) if number != str(n)}
    return not elsewhere.isdisjoint(map(spelling, numbers))


def _some(labels: Sequence[str]) -> str:
    return ", ".join(repr(label[:40]) for label in labels[:_SHOWN]) + (", ..." if len(labels) > _SHOWN else "")
