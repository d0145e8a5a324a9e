"""A scheme is data: a folder with its steps and templates."""

from dataclasses import dataclass
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from llm_explainer.core.discovery import subclasses_in
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import UnitKind
from llm_explainer.core.records import Record, digest, read_text, read_toml
from llm_explainer.core.versions import Versions
from llm_explainer.explainers import edits, findings
from llm_explainer.explainers.registry import ALGORITHMS
from llm_explainer.explainers.schemes import steps
from llm_explainer.explainers.schemes.context import COMMON_VARIABLES
from llm_explainer.explainers.schemes.folders import SchemeFolders, inside
from llm_explainer.explainers.schemes.step import Step, TemplateName
from llm_explainer.explainers.schemes.templates import MAX_TEMPLATE_BYTES, Templates

SCHEME_FILE = "scheme.toml"
SCHEME_FOLDERS = SchemeFolders(SCHEME_FILE)
STEPS_VERSION = 1  # raise it whenever the same scheme and replies could give other requests or scores
STEP_KINDS: dict[str, type[Step]] = {
    get_args(step.model_fields["kind"].annotation)[0]: step for step in subclasses_in(steps, Step)
}
_VARIABLES = COMMON_VARIABLES.union(*(step.variables for step in STEP_KINDS.values()))

if TYPE_CHECKING:
    AnyStep = Step
else:
    AnyStep = Annotated[reduce(or_, STEP_KINDS.values()), Field(discriminator="kind")]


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
    steps: tuple[AnyStep, ...] = Field(max_length=100)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if [number for number, step in enumerate(self.steps, 1) if step.ends] != [len(self.steps)]:
            endings = ", ".join(repr(kind) for kind, step in STEP_KINDS.items() if step.ends)
            raise ValueError(f"the last step, and no other, must be of one of the kinds {endings}")
        if any(step.tool_parameters not in (None, self.tool_parameters) for step in self.steps):
            kinds = " and ".join(dict.fromkeys(repr(dict(s)["kind"]) for s in self.steps if s.tool_parameters))
            raise ValueError(f"{kinds} do not all give the tool the same arguments; use one kind")
        if self.makes_edits and dict(self.steps[-1])["kind"] != "conclude":
            raise ValueError("a scheme with an 'edit' step must end with 'conclude', which reports the edits")
        for number, step in enumerate(self.steps):
            step.check_place(self.steps[:number])
        return self

    @property
    def tool_parameters(self) -> dict[str, Any] | None:
        return next((step.tool_parameters for step in self.steps if step.tool_parameters), None)

    @property
    def makes_edits(self) -> bool:
        return any(step.makes_edits for step in self.steps)

    @property
    def algorithms(self) -> list[str]:
        return [name for step in self.steps for name in step.algorithms()]

    def template_names(self) -> list[str]:
        names = [name for step in self.steps for name in step.templates()] + [self.correction_template]
        return sorted({*names, *([self.tool_template, self.result_template] if self.tool_parameters else [])})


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

    @property
    def versions(self) -> Versions:
        """Of the code that runs it. The scheme's own files are known by their digest."""
        versions = {"steps": STEPS_VERSION}
        if any(step.uses_findings for step in self.definition.steps):
            versions["findings"] = findings.VERSION
        if self.definition.makes_edits:
            versions["edits"] = edits.VERSION
        for name in self.definition.algorithms:
            versions |= ALGORITHMS[name].versions()
        return versions

    def has_shipped(self, template: str) -> bool:
        """Whether the template's text is that of a shipped one, which never changes."""
        return self.sources[template] in _shipped_templates()


def shipped() -> dict[str, dict[int, Path]]:
    return SCHEME_FOLDERS.shipped()


@cache
def _shipped_templates() -> set[str]:
    folders = [folder for versions in shipped().values() for folder in versions.values()]
    return {read_text(file) for folder in folders for file in folder.glob("*.j2")}


def find_scheme(name: str) -> Scheme | None:
    found = SCHEME_FOLDERS.find(name)
    return found and _load(found.folder, name, found.identity)


def _lent(version: str | None, folder: Path) -> dict[str, str]:
    """Only a shipped version lends its templates: it never changes, and is no file of the user's."""
    if version is None:
        return {}
    lender = find_scheme(version) if version.partition("@")[0] in shipped() else None
    if lender is None:
        raise InputError(f"{folder / SCHEME_FILE}: templates_from must name a shipped scheme")
    return lender.sources


def _load(folder: Path, name: str, identity: str) -> Scheme:
    definition = Definition.checked(read_toml(inside(folder, SCHEME_FILE)), str(folder / SCHEME_FILE))
    lent = _lent(definition.templates_from, folder)
    sources = {
        file: lent[file]
        if file in lent and not inside(folder, file).exists()
        else read_text(inside(folder, file), MAX_TEMPLATE_BYTES)
        for file in definition.template_names()
    }
    fingerprint = digest(definition.model_dump(exclude_defaults=True), sources)[:16]
    templates = Templates(name, sources, _VARIABLES)
    return Scheme(
        name, identity, fingerprint, definition, templates, {SCHEME_FILE: read_text(folder / SCHEME_FILE)} | sources
    )
