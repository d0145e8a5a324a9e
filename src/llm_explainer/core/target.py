"""What is explained: which label, and in which units."""

from typing import Any

from pydantic import StrictInt, field_validator

from llm_explainer.core.classifier import find_label
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo, TextInput, UnitKind
from llm_explainer.core.options import Options, option

EVERY_LABEL = "all"


class TargetOptions(Options):
    heading = "what is explained"
    target: str | StrictInt | None = option(
        None, f'the label to explain, by name or number; for one text, "{EVERY_LABEL}" explains each', "T"
    )
    threshold: float | None = option(None, "the target's probability, or value, from which it is predicted", "P")
    unit: UnitKind | None = option(None, "what gets a score (default: word, or token with a paper scheme)")
    windows: bool = option(False, "explain all of a text that is longer than the classifier's window")
    parts: str | tuple[str, ...] | None = option(
        None, "your own units: a regular expression that matches each; the rest of the text stays", "REGEX"
    )
    fixed: tuple[str, ...] | None = option(
        None, "a phrase that is never removed, or a template in which {} stands for what may be", "TEXT", repeats=True
    )

    @field_validator("fixed", mode="before")
    @classmethod
    def _one_or_several(cls, fixed: Any) -> Any:
        return (fixed,) if isinstance(fixed, str) else fixed

    def source(self, text: str, pair: str | None, unit: UnitKind) -> TextInput:
        """The user's own units stand apart as sentences do."""
        unit = "sentence" if self.parts else unit
        return TextInput.of_user(text, pair, unit, self.windows, parts=self.parts, fixed=self.fixed or ())


def is_every_label(info: ClassifierInfo, options: TargetOptions) -> bool:
    return options.target == EVERY_LABEL and EVERY_LABEL not in info.labels


def resolve_target(info: ClassifierInfo, options: TargetOptions, *, across_texts: bool = False) -> int | None:
    """The target's number, or None for whichever label is predicted.

    A threshold, and an average `across_texts`, both need a label that does not depend on the text. For a binary
    classifier that is label 1.
    """
    if info.gives_probabilities and options.threshold is not None and not 0 < options.threshold < 1:
        raise InputError(f"bad option: threshold: {info.name} gives probabilities, so it must be between 0 and 1")
    if is_every_label(info, options):
        if across_texts:
            raise InputError(f"--target {EVERY_LABEL} is for one text; a run explains one label, and an audit all")
        return None
    if len(info.labels) == 1 and options.target is None:
        return 0
    if options.target is not None:
        return find_label(info, options.target)
    if len(info.labels) == 2 and (across_texts or options.threshold is not None):
        return 1
    if options.threshold is not None:
        raise InputError("--threshold applies to the target's probability, so with several labels it needs --target")
    return None
