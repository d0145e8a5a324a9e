"""What is explained: which label, and in which units."""

from pydantic import StrictInt

from llm_explainer.core.classifier import find_label
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo, UnitKind
from llm_explainer.core.options import Options, option


class TargetOptions(Options):
    heading = "what is explained"
    target: str | StrictInt | None = option(None, "the label to explain, by name or number", "T")
    threshold: float | None = option(
        None, "the target's probability from which it counts as predicted", "P", gt=0, lt=1
    )
    unit: UnitKind | None = option(None, "what gets a score (default: word, or token with a paper scheme)")
    windows: bool = option(False, "explain all of a text that is longer than the classifier's window")


def resolve_target(info: ClassifierInfo, options: TargetOptions, *, across_texts: bool = False) -> int | None:
    """The target's number, or None for whichever label is predicted.

    A threshold, and an average `across_texts`, both need a label that does not depend on the text. For a binary
    classifier that is label 1.
    """
    if options.target is not None:
        return find_label(info, options.target)
    if len(info.labels) == 2 and (across_texts or options.threshold is not None):
        return 1
    if options.threshold is not None:
        raise InputError("--threshold applies to the target's probability, so with several labels it needs --target")
    return None
