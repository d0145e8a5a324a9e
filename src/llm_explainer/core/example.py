"""A text as one classifier reads it."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from llm_explainer.core.errors import InputError
from llm_explainer.core.records import Record, is_unset

UnitKind = Literal["token", "word", "sentence"]
Output = Literal["probability", "value", "margin", "label"]
Removal = Literal["mask", "delete", "substitute"]
Precision = Literal["fp32", "bf16", "fp16"]
Ability = Literal["gradients", "attention", "relevance"]

QUANTITIES: dict[Output, str] = {"probability": "probability", "value": "value", "margin": "margin", "label": "vote"}
SEGMENTS: tuple[Literal[0, 1], ...] = (0, 1)
NO_UNIT = -1
MAX_CHARACTERS = 1_000_000
MAX_UNITS = 10_000


def check_unit_count(count: int, unit: UnitKind) -> None:
    if count > MAX_UNITS:
        raise InputError(
            f"the text has {count:,} {unit}s, above the limit of {MAX_UNITS:,}; shorten it or use a larger unit"
        )


class ClassifierInfo(Record):
    """`activation` says what becomes of the logits. Softmax and sigmoid make probabilities of them. The other two
    leave them in their own units: under argmax the highest one wins, and under identity each stands for itself.
    """

    name: str
    labels: tuple[str, ...] = Field(min_length=1)
    activation: Literal["softmax", "sigmoid", "argmax", "identity"]
    # A margin has a column for each label. So has a bare label, which is 1 for the answer and 0 for the others.
    output: Output = Field("probability", exclude_if=lambda output: output == "probability")
    log_probabilities: bool = False  # whether the logits are the logarithms of probabilities that a function gave
    mask_token: str | None = None
    substitutes: bool = False  # whether a unit gives way to another value, as in a table, instead of to nothing
    abilities: tuple[Ability, ...] = ()
    fingerprint: str | None = None  # of the weights, the tokenizer and the labels
    device: str | None = None
    precision: Precision | None = None

    @property
    def has_rivals(self) -> bool:
        """Whether exactly one of the labels is decided for."""
        return self.activation in ("softmax", "argmax")

    @property
    def gives_probabilities(self) -> bool:
        return self.output == "probability"

    @property
    def removals(self) -> tuple[Removal, ...]:
        """The ways in which a unit can be removed; methods use the first."""
        if self.substitutes:
            return ("substitute",)
        return ("mask", "delete") if self.mask_token else ("delete",)


class Span(Record):
    """`text` is `[start:end]` of the user's text, or of the second text of a pair if `segment` is 1."""

    text: str
    start: int = Field(ge=0)
    end: int = Field(ge=0)
    segment: Literal[0, 1] = 0


class Window(Record):
    """One input of a neural classifier. `owners` is each position's unit, or NO_UNIT for special tokens."""

    ids: tuple[int, ...]
    type_ids: tuple[int, ...]
    owners: tuple[int, ...]

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        if not len(self.ids) == len(self.type_ids) == len(self.owners) > 0:
            raise ValueError("ids, type_ids and owners must have the same length, above zero")
        return self


class TextInput(Record):
    """What the user asks to have explained."""

    text: str = Field(max_length=MAX_CHARACTERS)
    pair: str | None = Field(None, max_length=MAX_CHARACTERS)
    unit: UnitKind = "word"
    by_windows: bool = False
    # The user's own units: a pattern that matches each, or the units themselves, in order.
    parts: str | tuple[str, ...] | None = Field(None, exclude_if=is_unset)
    fixed: tuple[str, ...] = Field((), exclude_if=is_unset)  # phrases or templates that are never removed

    @classmethod
    def of_user(cls, text: str, pair: str | None, unit: UnitKind, by_windows: bool, **more: Any) -> Self:
        return cls.checked({"text": text, "pair": pair, "unit": unit, "by_windows": by_windows, **more}, "bad input")

    @model_validator(mode="after")
    def _not_blank(self) -> Self:
        for name, text in zip(("text", "pair's second text"), self.segments, strict=False):
            if not text.strip():
                raise ValueError(f"the {name} is empty")
        return self

    @property
    def segments(self) -> tuple[str, ...]:
        return (self.text,) if self.pair is None else (self.text, self.pair)


class CallPrice(Record):
    """In dollars. `worst` is what the cap sets aside for an attempt, and what a lost reply counts as."""

    expected: float = Field(ge=0)
    worst: float = Field(ge=0)


class Example(Record):
    """`spellings` names each unit for an LLM: for token units, as the tokenizer writes it."""

    classifier: ClassifierInfo
    source: TextInput
    units: tuple[Span, ...]
    spellings: tuple[str, ...]
    unread: tuple[Span, ...] = ()
    windows: tuple[Window, ...] = ()
    noise_by_label: tuple[float, ...] = ()  # the deviation of each label's log-odds between answers to this same text
    own_threshold: float | None = Field(None, gt=0, lt=1)  # of label 1, if a binary estimator decides by one
    least_text: str = ""  # what a function that fails on an empty text is given instead
    underflows: bool = False  # whether a function gives probabilities so small that a 0 must count as smaller still
    # Answers that `encode` got on its way, and a probe need not ask for: with no unit removed, and with all.
    whole_logits: tuple[float, ...] = ()
    emptied_logits: tuple[float, ...] = ()
    setup_calls: int = Field(0, ge=0)  # what a budget sets aside for `encode`, whether or not this text needed it all
    call_price: CallPrice | None = Field(None, exclude_if=is_unset)  # of the whole text, if each call is metered

    @model_validator(mode="after")
    def _fits_labels(self) -> Self:
        for name in ("noise_by_label", "whole_logits", "emptied_logits"):
            if len(getattr(self, name)) not in (0, len(self.classifier.labels)):
                raise ValueError(f"{name} must have one value for each label")
        return self

    @property
    def noise(self) -> float:
        """Of the noisiest label. It is 0 for a classifier that always gives the same answer."""
        return max(self.noise_by_label, default=0.0)

    @property
    def token_count(self) -> int:
        return sum(len(window.ids) for window in self.windows)
