"""What the classifier server and its clients say to each other."""

from typing import Annotated, Any

from pydantic import Field, StrictInt

from llm_explainer.core.classifier import Baseline
from llm_explainer.core.example import MAX_UNITS, ClassifierInfo, Removal, TextInput
from llm_explainer.core.records import Record

TOKEN_VARIABLE = "LLM_EXPLAINER_TOKEN"
MAX_BODY_BYTES = 16_000_000
MAX_MASKS = 1024
MAX_BLENDS = 32
MAX_TEXTS = 256
MAX_TEXTS_CHARACTERS = 2_000_000  # of all the texts of one request
MAX_TOKENS = 1_000_000  # masks times the text's tokens
MAX_WAITING = 64

# A client refuses a field or an ability that it does not know, so one that names no revision is told what 0.3.0 was.
REVISION = 2
Revision = Annotated[int, Field(description=f'From {REVISION} on, "relevance" is listed among the abilities.')]
ONLY_OF_FUNCTIONS: dict[str, Any] = {
    "classifier": {"log_probabilities"},
    **dict.fromkeys(
        (
            "noise_by_label",
            "least_text",
            "own_threshold",
            "underflows",
            "whole_logits",
            "emptied_logits",
            "setup_calls",
        ),
        True,
    ),
}

Index = Annotated[StrictInt, Field(ge=0, lt=MAX_UNITS)]
Weight = Annotated[float, Field(ge=0, le=1)]
Indices = Annotated[list[Index], Field(max_length=MAX_UNITS)]
Weights = Annotated[list[Weight], Field(max_length=MAX_UNITS)]


def identity(info: ClassifierInfo) -> str:
    return f"{info.fingerprint}-{info.precision}"


def as_known_in(revision: int, info: ClassifierInfo) -> ClassifierInfo:
    known = tuple(ability for ability in info.abilities if revision >= REVISION or ability != "relevance")
    return info.model_copy(update={"abilities": known})


class ServedModel(Record):
    identity: str
    classifier: ClassifierInfo
    max_input_tokens: int


class Addressed(Record):
    identity: str | None = Field(None, description="From /v1/model. If another model is served, the answer is 409.")


class Question(Addressed):
    source: TextInput


class TextsQuestion(Addressed):
    sources: list[TextInput] = Field(min_length=1, max_length=MAX_TEXTS)


class LogitsQuestion(Question):
    masks: list[Indices] = Field(min_length=1, max_length=MAX_MASKS, description="The units that each copy lacks.")
    removal: Removal = "mask"


class BlendQuestion(Question):
    keep: list[Weights] = Field(min_length=1, max_length=MAX_BLENDS, description="Per unit: 1 itself, 0 the baseline.")
    baseline: Baseline = "pad"
    target: Index | None = Field(None, description="The label whose log-odds is differentiated.")


class RelevanceQuestion(Question):
    masks: list[Indices] = Field(min_length=1, max_length=MAX_BLENDS, description="The units deleted from each copy.")
    target: Index = Field(description="The label whose log-odds is shared out.")


class Logits(Record):
    logits: list[list[float]]


class Blended(Logits):
    gradients: list[list[float]]


class Relevances(Logits):
    relevances: list[list[float]]


class Attention(Record):
    attention: list[float]
