"""Cutting a prompt into lines, sentences and paragraphs, and putting it together without some of them."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from llm_explainer.auditing.prompt.result import Role
from llm_explainer.classifiers.prompted.file import PLACEHOLDER, Prompt
from llm_explainer.classifiers.segmentation import segment
from llm_explainer.core.errors import InputError

MAX_PARTS = 500
_FEW_LINES = 3  # a prompt with no more is written in paragraphs, and so is cut into sentences
_LINE, _BLOCK = re.compile(r"\S.*"), re.compile(r"\S.*(?:\n[^\S\n]*\S.*)+")
# They say nothing about any task, so what they do is what any change of wording does.
CONTROL_LINES = ("This note was last edited on a Tuesday.", "Here are some general remarks.", "The rest is as usual.")


class Part(NamedTuple):
    kind: Literal["line", "sentence", "block"]
    role: Role
    start: int
    end: int


def text_of(prompt: Prompt, role: Role) -> str:
    return getattr(prompt, role) or ""


def parts_of(prompt: Prompt, by: Literal["line", "sentence"] | None) -> list[Part]:
    """In the order of reading, with a paragraph before its lines. What holds the text itself is no part."""
    roles: tuple[Role, ...] = ("system", "prompt")
    lines = sum(not PLACEHOLDER.search(line) for role in roles for line in _LINE.findall(text_of(prompt, role)))
    by_sentence = by == "sentence" or (by is None and lines <= _FEW_LINES)
    parts = [part for role in roles for part in _parts_in(text_of(prompt, role), role, by_sentence)]
    if not parts:
        raise InputError("the prompt has nothing beside the line that holds the text, so no part can be left out")
    if len(parts) > MAX_PARTS:
        raise InputError(f"the prompt has {len(parts):,} parts, above the limit of {MAX_PARTS}")
    return parts


def _parts_in(text: str, role: Role, by_sentence: bool) -> list[Part]:
    found = [Part("block", role, *block.span()) for block in _BLOCK.finditer(text)]
    for line in _LINE.finditer(text):
        sentences = segment(line[0], "sentence") if by_sentence or PLACEHOLDER.search(line[0]) else []
        if len(sentences) > 1:
            found += [Part("sentence", role, line.start() + start, line.start() + end) for start, end in sentences]
        else:
            found.append(Part("line", role, *line.span()))
    removable = [part for part in found if not PLACEHOLDER.search(text, part.start, part.end)]
    return sorted(removable, key=lambda part: (part.start, -part.end))


def without(prompt: Prompt, parts: Iterable[Part]) -> Prompt:
    """As its author would delete them: with the line break or the space that follows, and no blank lines piling up."""
    texts = {role: text_of(prompt, role) for role in ("system", "prompt")}
    for _, role, start, end in sorted(parts, key=lambda part: -part.start):
        before, after = texts[role][:start], texts[role][end:]
        left, right = before[len(before.rstrip()) :], after[: len(after) - len(after.lstrip())]
        between = max(left, right, key=lambda space: space.count("\n")) if before.strip() and after.strip() else ""
        texts[role] = before.rstrip() + between + after.lstrip()
    return Prompt(system=texts["system"] or None, prompt=texts["prompt"])


def with_controls(prompt: Prompt, parts: list[Part]) -> Iterator[Prompt]:
    """Each has one idle line more: before the first part, the middle one, or the last."""
    for line, (kind, role, start, _) in zip(CONTROL_LINES, (parts[0], parts[len(parts) // 2], parts[-1]), strict=True):
        text = text_of(prompt, role)
        yield prompt.model_copy(
            update={role: text[:start] + line + (" " if kind == "sentence" else "\n") + text[start:]}
        )
