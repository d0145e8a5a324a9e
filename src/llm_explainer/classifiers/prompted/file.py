"""The prompt file. Its words are sent as they are written, with the text in the place of `{{ text }}`."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, field_validator, model_validator

from llm_explainer.classifiers.prompted.labels import plain
from llm_explainer.core.chat import Message
from llm_explainer.core.errors import InputError
from llm_explainer.core.records import Record

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
VARIABLES = ("text", "pair")
MAX_LABELS = 200
_ANSWER_TOKENS = 16  # OpenAI's current models refuse a smaller cap


class Prompt(Record):
    system: str | None = None
    prompt: str

    @property
    def variables(self) -> set[str]:
        return {*PLACEHOLDER.findall(self.system or ""), *PLACEHOLDER.findall(self.prompt)}

    def messages(self, segments: Sequence[str]) -> tuple[Message, ...]:
        """In one pass, so that a placeholder within the text stays as it is."""
        values = dict(zip(VARIABLES, segments, strict=False))
        if values.keys() != self.variables:
            if len(segments) == 2:
                raise InputError("there is a second text, but the prompt has no {{ pair }}")
            raise InputError("the prompt has a {{ pair }}, so it needs a second text: give --pair, or --pair-column")
        user = Message(role="user", content=PLACEHOLDER.sub(lambda found: values[found[1]], self.prompt))
        if not self.system:
            return (user,)
        return Message(role="developer", content=PLACEHOLDER.sub(lambda found: values[found[1]], self.system)), user


class PromptFile(Prompt):
    format: Literal[1] = 1
    llm: str = Field(min_length=1)
    labels: tuple[StrictBool | StrictInt | StrictFloat | str, ...] = Field(min_length=2, max_length=MAX_LABELS)
    base_url: str | None = None
    price: Any = None
    context: int | None = Field(None, gt=0)
    max_tokens: int | None = Field(None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _has_only_known_keys(cls, data: Any) -> Any:
        return check_keys(data, [*cls.model_fields])

    @field_validator("labels")
    @classmethod
    def _can_be_told_apart(cls, labels: tuple[Any, ...]) -> tuple[Any, ...]:
        names = [plain(str(label)) for label in labels]
        if not all(names) or len(set(names)) < len(names):
            raise ValueError("each must be a word or a number, and differ from the others by more than letter case")
        return labels

    @model_validator(mode="after")
    def _has_a_place_for_the_text(self) -> Self:
        if unknown := self.variables.difference(VARIABLES):
            raise ValueError(f"{{{{ {min(unknown)} }}}} is undefined; there are {{{{ text }}}} and {{{{ pair }}}}")
        if "text" not in self.variables:
            raise ValueError("the prompt needs {{ text }}, with double braces, where the text goes")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(str(label).lower() if isinstance(label, bool) else str(label) for label in self.labels)

    @property
    def ratings(self) -> tuple[float, ...]:
        """The labels, if they are three or more numbers, and so a scale."""
        numbers = tuple(float(label) for label in self.labels if type(label) in (int, float))
        return numbers if len(numbers) == len(self.labels) > 2 else ()

    @property
    def answer_tokens(self) -> int:
        return self.max_tokens or max(_ANSWER_TOKENS, *(len(name.encode()) + 2 for name in self.names))


def check_keys(data: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    """A file can come from anyone, and so cannot choose which key is sent where."""
    for name in data:
        if re.search("key|header|secret|^token$", name, re.I):
            raise ValueError(f"{name}: a file cannot name a key; give --api-key-env, and the address as --base-url")
        if name not in known:
            raise ValueError(f"{name}: unknown; the file can have {', '.join(known)}")
    if isinstance(data.get("labels"), str):
        raise ValueError('labels: give a list, such as ["no", "yes"]')
    return data
