"""From the records of options to flags. A flag that is left out stays unset, so the record's default applies."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, get_args

from llm_explainer.core.errors import InputError

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from llm_explainer.core.options import Flag, Options


class Parser(ArgumentParser):
    """`declare` adds a command's flags only once it has been chosen, since that imports the records of options."""

    def __init__(self, *arguments: Any, declare: Callable[["Parser"], None] | None = None, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._declare = declare
        self._headings: dict[str, Any] = {}
        self._flags: dict[str, Flag] = {}

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._declare:
            self._declare(self)
        given, rest = super().parse_known_args(args, namespace)
        for name, flag in self._flags.items():  # here, because argparse would reword the error of a `type`
            if flag.parse and name in given:
                setattr(given, name, flag.parse(getattr(given, name)))
        return given, rest

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def add_commands(self, *commands: "Command") -> None:
        choices = self.add_subparsers(title="commands", metavar="COMMAND", required=True)
        for declare, run in commands:
            described: Any = {"help": run.__doc__, "description": run.__doc__}
            parser = choices.add_parser(
                run.__name__.strip("_"), argument_default=SUPPRESS, declare=declare, **described
            )
            parser.set_defaults(command=run)

    def under(self, heading: str) -> Any:
        if heading not in self._headings:
            self._headings[heading] = self.add_argument_group(heading)
        return self._headings[heading]

    def add_options(self, groups: Iterable[type["Options"]], only: Collection[str] | None = None) -> None:
        """An option that several records share stands under the first one's heading."""
        from llm_explainer.core.options import Flag

        for group in groups:
            for name, field in group.model_fields.items():
                flag = next((item for item in field.metadata if isinstance(item, Flag)), None)
                if flag and name not in self._flags and (only is None or name in only):
                    self._flags[name] = flag
                    _add_flag(self.under(group.heading), name, field, flag)

    def add_model(self, help: str | None = None) -> None:
        usual = "a Hugging Face name or folder, a prompt's .toml, module:name, or a URL (default: DistilBERT SST-2)"
        self.under("classifier").add_argument("--model", metavar="M", help=help or usual)

    def add_connection(self) -> None:
        """For a command that has no LLM of its own, the flags that say how a prompt's is reached."""
        from llm_explainer.classifiers.files import CONNECTION
        from llm_explainer.llm.options import LLMOptions

        self.add_options([LLMOptions], only=CONNECTION)

    def add_methods(self, default: str = "rank-search; with --llm or --criteria, grounded") -> None:
        from llm_explainer.core.options import comma_list
        from llm_explainer.explainers.registry import ALGORITHMS

        schemes = "grounded, paper-token or another of `schemes list`, NAME@VERSION, a scheme's folder"
        help = f"{schemes}, {', '.join(ALGORITHMS)} (default: {default})"
        self.under("methods").add_argument("--method", dest="methods", type=comma_list, metavar="A,B", help=help)

    def add_json(self) -> None:
        self.add_argument("--json", dest="as_json", action="store_true", help="print only JSON")


class Command(NamedTuple):
    """The function's name is the command's, less any `_` that avoids a clash, and its docstring is the help."""

    declare: Callable[[Parser], None]
    run: Callable[..., int | None]


def command(declare: Callable[[Parser], None]) -> Callable[[Callable[..., int | None]], Command]:
    return lambda run: Command(declare, run)


def _add_flag(section: Any, name: str, field: "FieldInfo", flag: "Flag") -> None:
    spelling, help = name.replace("_", "-"), str(field.description).replace("%", "%%")
    if field.default is True:
        section.add_argument(f"--no-{spelling}", dest=name, action="store_false", help=help)
    elif field.default is False:
        section.add_argument(f"--{spelling}", action="store_true", help=help)
    elif field.annotation == bool | None:
        section.add_argument(f"--{spelling}", action=BooleanOptionalAction, help=help)
    else:
        if field.default is not None:
            help += f" (default: {field.default})".replace("\n", "\\n")
        choices = None if flag.metavar else _literals(field.annotation) or None
        action = "append" if flag.repeats else "store"
        section.add_argument(f"--{spelling}", action=action, metavar=flag.metavar, choices=choices, help=help)


def _literals(annotation: Any) -> Sequence[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [value for part in get_args(annotation) for value in _literals(part)]
