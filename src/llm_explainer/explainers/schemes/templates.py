"""A scheme's templates, rendered in a sandbox in which an undefined variable is an error."""

from collections.abc import Mapping
from typing import Any

from jinja2 import TemplateSyntaxError, meta

from llm_explainer.core.errors import InputError, first_line
from llm_explainer.explainers.schemes.sandbox import Sandbox, checked, timed

MAX_TEMPLATE_BYTES = 100_000


class Templates:
    def __init__(self, scheme: str, sources: Mapping[str, str], known_variables: set[str]) -> None:
        self._scheme = scheme
        sandbox = Sandbox()
        self._compiled = {}
        self.variables: set[str] = set()
        for name, source in sources.items():
            try:
                with timed():  # constant parts are computed here
                    self._compiled[name] = sandbox.from_string(sandbox.parse_bounded(source))
                    used = meta.find_undeclared_variables(sandbox.parse(source))
            except TemplateSyntaxError as error:
                raise InputError(f"{scheme}, {name}, line {error.lineno}: {error.message}") from None
            except RecursionError:
                raise InputError(f"{scheme}, {name}: nested too deeply") from None
            if unknown := used - known_variables:  # also in a branch that today's text would not take
                raise InputError(f"{scheme}, {name}: {min(unknown)!r} is undefined")
            self.variables |= used

    def render(self, name: str, variables: Mapping[str, Any]) -> str:
        parts, length = [], 0
        try:
            with timed():
                for part in self._compiled[name].generate(variables):
                    parts.append(checked(part, length := length + len(part)))
        except Exception as error:  # a template can raise whatever its expressions do
            raise InputError(f"{self._scheme}, {name}: {first_line(error)}") from None
        # An LLM's faulty call is quoted back to it, and may hold half of a surrogate pair.
        return "".join(parts).strip().encode(errors="backslashreplace").decode()
