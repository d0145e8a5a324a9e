"""A scheme is data: a folder with its steps and templates."""

import os
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from types import UnionType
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


class ShowEvidence(Record):
    """Runs a method that needs no LLM, and adds a message about what it found."""

    kind: Literal["evidence"]
    method: Literal["rank-search", "shap", "ig", "attention", "occlusion", "lime"]
    template: TemplateName


class Hypothesise(Replied):
    """The LLM states hypotheses about quoted phrases, and is told how each fared."""

    kind: Literal["hypothesise"]
    rounds: int = Field(ge=1, le=100)
    min_hypotheses: int = Field(ge=1)
    max_hypotheses: int = Field(ge=1, le=100)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_hypotheses > self.max_hypotheses:
            raise ValueError("min_hypotheses is above max_hypotheses")
        return self


class Conclude(Record):
    """Code searches on from the evidence and the LLM's probes for up to `calls` more, and tests every claim."""

    kind: Literal["conclude"]
    calls: int = Field(ge=60, le=100_000)


class Partition(Replied):
    """The LLM cuts the text into clauses and phrases, and SHAP scores it along that hierarchy."""

    kind: Literal["partition"]


Ending = Attribute | Conclude | Partition
Step = Annotated[Say | Ask | ProbeEach | ProbeRounds | ShowEvidence | Hypothesise | Ending, Field(discriminator="kind")]


class Definition(Record):
    format: Literal[1]
    description: str
    templates_from: str | None = Field(None, pattern=r"^[\w-]+@\d{1,9}$")
    unit: UnitKind | None = None
    whole_words: bool = False
    sampling: dict[Literal["temperature", "presence_penalty", "frequency_penalty"], float] = Field(default_factory=dict)
    max_corrections: int = Field(2, ge=0, le=10)
    tool_template: TemplateName = "tool.j2"
    result_template: TemplateName = "result.j2"
    correction_template: TemplateName = "correction.j2"
    steps: tuple[Step, ...] = Field(max_length=100)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if [n for n, step in enumerate(self.steps, 1) if isinstance(step, Ending)] != [len(self.steps)]:
            raise ValueError("the last step, and no other, must be of the kind 'attribute', 'conclude' or 'partition'")
        if self.has(Conclude) and not self.has(ShowEvidence):
            raise ValueError("'conclude' needs an 'evidence' step before it")
        if self.has(Hypothesise) and self.has(ProbeEach | ProbeRounds):
            raise ValueError("'hypothesise' and the 'probe' steps give the tool different arguments; use one kind")
        return self

    def has(self, kind: type | UnionType) -> bool:
        return any(isinstance(step, kind) for step in self.steps)

    @property
    def probes(self) -> bool:
        return self.has(ProbeEach | ProbeRounds | Hypothesise)

    @property
    def methods(self) -> list[str]:
        """Those without an LLM that it runs."""
        shown = [step.method for step in self.steps if isinstance(step, ShowEvidence)]
        return [*shown, *(["shap"] if self.has(Partition) else [])]

    def template_names(self) -> list[str]:
        names = [step.template for step in self.steps if not isinstance(step, Conclude)] + [self.correction_template]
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

    @property
    def reads_criteria(self) -> bool:
        return not self.templates.variables.isdisjoint({"criteria", "criteria_list"})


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


def _lent(version: str | None, folder: Path) -> dict[str, str]:
    """Only a shipped version lends its templates: it never changes, and is no file of the user's."""
    if version is None:
        return {}
    lender = find_scheme(version) if version.partition("@")[0] in shipped() else None
    if lender is None:
        raise InputError(f"{folder / SCHEME_FILE}: templates_from must name a shipped scheme")
    return lender.sources


def _load(folder: Path, name: str, identity: str) -> Scheme:
    def inside(file: str) -> Path:
        if (folder / file).is_symlink():  # a stranger's scheme must not send other files to an LLM
            raise InputError(f"{folder / file} is a link; a scheme's files must be in its folder")
        return folder / file

    definition = Definition.checked(read_toml(inside(SCHEME_FILE)), str(folder / SCHEME_FILE))
    lent = _lent(definition.templates_from, folder)
    sources = {
        file: lent[file] if file in lent and not inside(file).exists() else read_text(inside(file), MAX_TEMPLATE_BYTES)
        for file in definition.template_names()
    }
    fingerprint = digest(definition.model_dump(exclude_defaults=True), sources)[:16]
    templates = Templates(name, sources)
    return Scheme(
        name, identity, fingerprint, definition, templates, {SCHEME_FILE: read_text(folder / SCHEME_FILE)} | sources
    )
