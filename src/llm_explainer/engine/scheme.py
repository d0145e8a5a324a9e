"""A scheme is data: a folder with its steps and templates."""

import os
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from llm_explainer.core.errors import InputError
from llm_explainer.core.example import UnitKind
from llm_explainer.core.records import Record, digest, read_text, read_toml
from llm_explainer.engine.templates import MAX_TEMPLATE_BYTES, Templates

SCHEME_FILE = "scheme.toml"
TemplateName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Say(Record):
    """Adds a message, and waits for no reply."""

    kind: Literal["say"]
    role: Literal["developer", "user"] = "user"
    template: TemplateName


class Replied(Record):
    template: TemplateName
    max_tokens: int = Field(gt=0, le=128_000)
    max_tokens_per_unit: int = Field(0, ge=0, le=1000)

    def cap(self, units: int) -> int:
        return self.max_tokens + self.max_tokens_per_unit * units


class Ask(Replied):
    """A question answered in prose, kept in the result under `name`."""

    kind: Literal["ask"]
    name: str = Field(pattern=r"^\w+$")


class ProbeEach(Replied):
    """The LLM masks every unit alone."""

    kind: Literal["probe-each"]


class ProbeRounds(Replied):
    """The LLM masks lists of its own choice, never the same twice."""

    kind: Literal["probe-rounds"]
    rounds: int = Field(ge=1, le=100)
    min_lists: int = Field(ge=1)
    max_lists: int = Field(ge=1, le=1000)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_lists > self.max_lists:
            raise ValueError("min_lists is above max_lists")
        return self


class Attribute(Replied):
    """The LLM scores `batch` units at a time, each batch branching from the same history."""

    kind: Literal["attribute"]
    batch: int = Field(ge=1)


Step = Annotated[Say | Ask | ProbeEach | ProbeRounds | Attribute, Field(discriminator="kind")]


class Definition(Record):
    format: Literal[1]
    description: str
    unit: UnitKind | None = None
    sampling: dict[Literal["temperature", "presence_penalty", "frequency_penalty"], float] = Field(default_factory=dict)
    max_corrections: int = Field(2, ge=0, le=10)
    tool_template: TemplateName = "tool.j2"
    result_template: TemplateName = "result.j2"
    correction_template: TemplateName = "correction.j2"
    steps: tuple[Step, ...] = Field(max_length=100)

    @model_validator(mode="after")
    def _ends_with_scores(self) -> Self:
        if [n for n, step in enumerate(self.steps, 1) if isinstance(step, Attribute)] != [len(self.steps)]:
            raise ValueError("the last step, and no other, must be of the kind 'attribute'")
        return self

    @property
    def probes(self) -> bool:
        return any(isinstance(step, ProbeEach | ProbeRounds) for step in self.steps)

    def template_names(self) -> list[str]:
        names = [step.template for step in self.steps] + [self.correction_template]
        return sorted({*names, *([self.tool_template, self.result_template] if self.probes else [])})


@dataclass(frozen=True)
class Scheme:
    """`name` is what the user called it, and `identity` says which version that was."""

    name: str
    identity: str
    digest: str
    definition: Definition
    templates: Templates
    sources: dict[str, str]  # each file's text


def versions_in(folder: Path) -> dict[int, Path]:
    """Its subfolders v1, v2 and so on."""
    found = [file.parent for file in folder.glob(f"v*/{SCHEME_FILE}") if re.fullmatch(r"v\d+", file.parent.name)]
    return dict(sorted((int(version.name[1:]), version) for version in found))


def shipped() -> dict[str, dict[int, Path]]:
    folders = sorted(Path(str(files("llm_explainer.prompts"))).glob("*/"))
    return {folder.name: versions for folder in folders if (versions := versions_in(folder))}


def find_scheme(name: str) -> Scheme | None:
    """NAME is a shipped scheme or a folder. If it has versions, NAME@VERSION chooses one, and NAME the newest."""
    match = re.fullmatch(r"(.+)@v?(\d{1,9})", name)
    base = match[1] if match else name
    home = Path(os.path.expanduser(base.removesuffix(SCHEME_FILE)))  # noqa: PTH111  (Path's raises for "~x")
    if versions := shipped().get(base) or (name and versions_in(home)):
        number = int(match[2]) if match else max(versions)
        if number not in versions:
            raise InputError(f"{base} has no version {number}; it has {', '.join(map(str, versions))}")
        return _load(versions[number], name, f"{base}@{number}")
    return _load(home, name, name) if name and not match and home.is_dir() else None


def _load(folder: Path, name: str, identity: str) -> Scheme:
    def inside(file: str) -> Path:
        if (folder / file).is_symlink():  # a stranger's scheme must not send other files to an LLM
            raise InputError(f"{folder / file} is a link; a scheme's files must be in its folder")
        return folder / file

    definition = Definition.checked(read_toml(inside(SCHEME_FILE)), str(folder / SCHEME_FILE))
    sources = {file: read_text(inside(file), MAX_TEMPLATE_BYTES) for file in definition.template_names()}
    fingerprint = digest(definition.model_dump(exclude_defaults=True), sources)[:16]
    templates = Templates(name, sources)
    return Scheme(
        name, identity, fingerprint, definition, templates, {SCHEME_FILE: read_text(folder / SCHEME_FILE)} | sources
    )
