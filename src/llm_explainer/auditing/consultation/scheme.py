"""An audit's scheme is data: a folder with `audit.toml` and its templates."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from llm_explainer.core.records import Record, digest, read_text, read_toml
from llm_explainer.explainers.schemes.folders import SchemeFolders, inside
from llm_explainer.explainers.schemes.templates import MAX_TEMPLATE_BYTES, Templates

AUDIT_FOLDERS = SchemeFolders("audit.toml")
TEMPLATES = ("developer.j2", "survey.j2", "round.j2", "result.j2", "submit.j2", "correction.j2")
_VARIABLES = {"survey", "criteria", "forms", "limits", "round", "rounds", "result", "problems"}


class AuditDefinition(Record):
    format: Literal[1]
    description: str
    sampling: dict[Literal["temperature", "presence_penalty", "frequency_penalty"], float] = Field(default_factory=dict)
    max_corrections: int = Field(1, ge=0, le=10)
    rounds: int = Field(ge=0, le=20)
    max_tokens: int = Field(gt=0, le=128_000)  # of a round's reply
    max_tokens_to_submit: int = Field(gt=0, le=128_000)
    max_tokens_per_criterion: int = Field(0, ge=0, le=2000)


@dataclass(frozen=True)
class AuditScheme:
    """`name` is what the user called it, and `identity` says which version that was."""

    name: str
    identity: str
    digest: str
    definition: AuditDefinition
    templates: Templates
    sources: dict[str, str]  # each file's text


def find_audit_scheme(name: str) -> AuditScheme | None:
    found = AUDIT_FOLDERS.find(name)
    if not found or not (found.folder / AUDIT_FOLDERS.file).exists():
        return None
    file = inside(found.folder, AUDIT_FOLDERS.file)
    definition = AuditDefinition.checked(read_toml(file), str(file))
    sources = {template: read_text(inside(found.folder, template), MAX_TEMPLATE_BYTES) for template in TEMPLATES}
    fingerprint = digest(definition.model_dump(exclude_defaults=True), sources)[:16]
    templates = Templates(name, sources, _VARIABLES)
    return AuditScheme(name, found.identity, fingerprint, definition, templates, {file.name: read_text(file)} | sources)
