"""When a rule applies to a text. A condition is data: it runs no code, and takes time in proportion to the text."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any, Literal, Self

import re2
from pydantic import Field, model_validator

from llm_explainer.auditing.rules.forms import FORMS
from llm_explainer.auditing.rules.passage import NUMBER, PLACE, LengthUnit, Passage, is_number, tokens_of
from llm_explainer.classifiers.segmentation import Range
from llm_explainer.core.records import Record

Kind = Literal["word", "phrase", "family", "pattern", "together", "position", "length", "form"]
Phrase = Annotated[str, Field(min_length=1, max_length=200)]

MAX_WORDS = 5000
MAX_COUNT = 1000  # for `at_least`, and so the most matches of a pattern that are ever sought
_MAX_PROGRAM = 20_000  # RE2's instructions; a class such as \pL takes about 1,500
_SUBJECTS = ("words", "pattern", "form", "longer_than", "shorter_than")


class Cue(Record):
    """One thing that a text can have. `instances` are strings that match `pattern`, for a corpus that has none."""

    words: tuple[Phrase, ...] = Field((), max_length=MAX_WORDS)
    pattern: str | None = Field(None, min_length=1, max_length=2000)
    form: str | None = None
    longer_than: int | None = Field(None, ge=1, le=100_000)
    shorter_than: int | None = Field(None, ge=2, le=100_000)
    unit: LengthUnit = "words"
    where: str | None = None
    at_least: int = Field(1, ge=1, le=MAX_COUNT)
    absent: bool = False
    instances: tuple[Phrase, ...] = Field((), max_length=100)

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if sum(bool(getattr(self, name)) for name in _SUBJECTS) != 1:
            raise ValueError(f"give exactly one of {', '.join(_SUBJECTS)}")
        if self.is_length and (self.where or self.at_least > 1 or self.absent):
            raise ValueError("a length takes none of where, at_least and absent")
        if self.form and self.form not in FORMS:
            raise ValueError(f"unknown form {self.form!r}; the forms are {', '.join(FORMS)}")
        if self.where is not None and not PLACE.fullmatch(self.where):
            places = "start, end, first sentence, last 10 words, first 25%, first line or second text"
            raise ValueError(f"unknown place {self.where!r}; give one like {places}")
        if not all(phrase.strip() for phrase in (*self.words, *self.instances)):
            raise ValueError("a word is blank")
        if self.pattern:
            compiled = _compiled(self.pattern)
            if wrong := [each for each in self.instances if not compiled.search(each)]:
                raise ValueError(f"the instance {wrong[0]!r} does not match the pattern")
        return self

    @property
    def is_length(self) -> bool:
        return bool(self.longer_than or self.shorter_than)

    def holds(self, text: Passage) -> bool:
        if self.is_length:
            length = text.length(self.unit)
            return length > self.longer_than if self.longer_than else length < (self.shorter_than or 0)
        found = self.occurrences(text) if self.where or not self.words else _phrases_in(self.words, text)
        return (next(islice(found, self.at_least - 1, None), None) is not None) != self.absent

    def occurrences(self, text: Passage) -> Iterator[Range]:
        """The characters of each, in order."""
        if self.words:
            found = ((text.spans[first][0], text.spans[last][1]) for first, last in _phrases_in(self.words, text))
        else:
            pattern = FORMS[self.form].pattern if self.form else _compiled(self.pattern)
            found = (match.span() for match in islice(pattern.finditer(text), None if self.form else MAX_COUNT))
        for start, end in found:
            low, high = text.zone(self.where)
            if low < end and start < high and start < end:
                yield start, end

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)


class Condition(Cue):
    """A cue, alone or together with another."""

    together_with: Cue | None = None

    @classmethod
    def of_cues(cls, first: Cue, second: Cue | None = None) -> "Condition":
        return Condition.model_construct(**_own_fields(first), together_with=second and bare_cue(second))

    @property
    def cues(self) -> tuple[Cue, ...]:
        return (bare_cue(self), *filter(None, [self.together_with]))

    def applies_to(self, text: Passage) -> bool:
        return self.holds(text) and (self.together_with is None or self.together_with.holds(text))

    def matches(self, text: str, pair: str | None = None) -> bool:
        """Whether the rule applies to this text, or this pair of texts."""
        return self.applies_to(Passage.of(text, pair))

    @property
    def kind(self) -> Kind:
        if self.together_with:
            return "together"
        if self.is_length:
            return "length"
        if self.form or (self.words and not any(character.isalnum() for character in "".join(self.words))):
            return "form"
        if self.where:
            return "position"
        if self.pattern or all(NUMBER in phrase for phrase in self.words):
            return "pattern"
        return "family" if len(self.words) > 1 else "phrase" if len(tokens_of(self.words[0])) > 1 else "word"


def _own_fields(cue: Cue) -> dict[str, Any]:
    return {name: getattr(cue, name) for name in Cue.model_fields}


def bare_cue(cue: Cue) -> Cue:
    """Without what a condition or a rule adds to it."""
    return Cue.model_construct(**_own_fields(cue))


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    """RE2 never backtracks, so no pattern can hang."""
    if "\b" in pattern:
        raise ValueError(r"the pattern holds a backspace; put it in single quotes, which keep \b as it is")
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        is_unsupported = re2.search(r"\(\?<?[=!]|\\[1-9]", pattern)
        advice = "; RE2 has no look-ahead, look-behind or back-reference" if is_unsupported else ""
        raise ValueError(f"bad pattern ({cause}){advice}") from None
    if compiled.programsize > _MAX_PROGRAM:
        raise ValueError("the pattern is too large; use smaller counts in {}, or a list of words")
    if compiled.search("") or r"\C" in pattern.replace("\\\\", ""):
        raise ValueError("the pattern must match at least one whole character")
    return compiled


@lru_cache(maxsize=4096)
def _by_first_token(phrases: tuple[str, ...]) -> dict[str, list[tuple[str, ...]]]:
    """The longest come first."""
    index: dict[str, list[tuple[str, ...]]] = {}
    for tokens in sorted(map(tokens_of, phrases), key=len, reverse=True):
        index.setdefault(tokens[0], []).append(tokens)
    return index


def _phrases_in(phrases: tuple[str, ...], text: Passage) -> Iterator[tuple[int, int]]:
    """The first and last token of each occurrence."""
    index = _by_first_token(phrases)
    if not (firsts := index.keys() & text.vocabulary):
        return
    tokens, free, any_number = text.tokens, 0, NUMBER in firsts
    for place in [n for n, token in enumerate(tokens) if token in firsts or (any_number and token[0].isdecimal())]:
        wanted = index.get(tokens[place], []) + (index[NUMBER] if any_number and is_number(tokens[place]) else [])
        for phrase in wanted if place >= free else ():
            typed = tokens[place : place + len(phrase)]
            if len(typed) == len(phrase) and all(map(_is_token, phrase, typed)):
                free = place + len(phrase)
                yield place, free - 1
                break


def _is_token(wanted: str, typed: str) -> bool:
    return wanted == typed or (wanted == NUMBER and is_number(typed))
