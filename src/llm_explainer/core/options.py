"""Each option is declared once, in a record. That line gives the keyword, the flag, the default and the help."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from pydantic import Field

from llm_explainer.core.errors import InputError
from llm_explainer.core.records import Record


@dataclass(frozen=True)
class Flag:
    """How an option is written on the command line. Without `parse`, the record is given the text as it was typed."""

    metavar: str | None
    parse: Callable[[str], Any] | None
    repeats: bool = False  # whether it can be given several times, which makes a list


def option(
    default: Any,
    help: str,
    metavar: str | None = None,
    parse: Callable[[str], Any] | None = None,
    *,
    repeats: bool = False,
    **limits: Any,
) -> Any:
    """A field that is also a flag. A switch, or a choice among literals, needs no `metavar`."""
    field = Field(default, description=help, **limits)
    field.metadata.append(Flag(metavar, parse, repeats))
    return field


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


class Options(Record):
    """The options of one part of the product. `--help` lists them under `heading`."""

    heading: ClassVar[str]

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> Self:
        """Takes its own options from `given`, and ignores the others."""
        return cls.checked({name: given[name] for name in cls.model_fields if name in given}, "bad option")


def option_names(groups: Iterable[type[Options]]) -> set[str]:
    return {name for group in groups for name in group.model_fields}


def given_in(groups: Iterable[Options]) -> dict[str, Any]:
    """The options that the user gave, as JSON values."""
    return {key: value for group in groups for key, value in group.model_dump(mode="json", exclude_unset=True).items()}


class MethodOptions(Options):
    """What every method and the scorer take. A method with options of its own extends this."""

    heading = "methods"
    seed: int = option(0, "decides every random choice", "N", ge=0, lt=2**32)


class DeviceOptions(Options):
    heading = "hardware"
    device: str | None = option(None, "cpu, cuda, cuda:1 or mps (default: the best one found)", "D")


Group = TypeVar("Group", bound=Options)


class Settings:
    """The options of one call, all validated at once. `settings[SomeOptions]` gives one record of them."""

    def __init__(self, groups: Iterable[type[Options]], given: Mapping[str, Any]) -> None:
        """A value of None stands for the default."""
        self.groups = tuple(groups)
        self.defaults = {name: field.default for group in self.groups for name, field in group.model_fields.items()}
        if unknown := given.keys() - self.defaults.keys():
            raise InputError(f"unknown option {min(unknown)!r}")
        self.given = {name: value for name, value in given.items() if value is not None}
        self._records: dict[type[Options], Any] = {group: group.among(self.given) for group in self.groups}

    def __getitem__(self, group: type[Group]) -> Group:
        record: Group = self._records[group] if group in self._records else group.among(self.given)
        return record

    def changed(self, **values: Any) -> "Settings":
        return Settings(self.groups, self.given | values)

    def with_defaults(self, **defaults: Any) -> "Settings":
        return Settings(self.groups, defaults | self.given)
