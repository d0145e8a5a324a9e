"""A scheme's templates, rendered in a sandbox in which an undefined variable is an error."""

import json
from collections.abc import Mapping
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from llm_explainer.core.errors import InputError, first_line

MAX_TEMPLATE_BYTES = 100_000
MAX_RENDERED_CHARACTERS = 4_000_000
VARIABLES = {
    *("count", "unit", "units", "second_text_from", "labels", "target", "multi_label", "transformer", "mask_token"),
    *("logits", "probability", "criteria", "answers", "round", "rounds", "min_lists", "max_lists", "indices"),
    *("results", "missing_masks", "more_lists", "missing_scores"),
    *("texts", "criteria_list", "can_rewrite", "evidence", "min_hypotheses", "max_hypotheses"),
}


def _quoted(value: Any) -> str:
    """As JSON, so that a comma, quote or line break in the user's text cannot pass for structure."""
    return json.dumps(value, ensure_ascii=False)


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Templates:
    def __init__(self, scheme: str, sources: Mapping[str, str]) -> None:
        self._scheme = scheme
        # With no loader, a template can include no file.
        sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        sandbox.filters |= {"quoted": _quoted, "compact": _compact}
        self._compiled = {}
        self.variables: set[str] = set()
        for name, source in sources.items():
            try:
                self._compiled[name] = sandbox.from_string(source)
                used = meta.find_undeclared_variables(sandbox.parse(source))
            except TemplateSyntaxError as error:
                raise InputError(f"{scheme}, {name}, line {error.lineno}: {error.message}") from None
            except RecursionError:
                raise InputError(f"{scheme}, {name}: nested too deeply") from None
            if unknown := used - VARIABLES:  # also in a branch that today's text would not take
                raise InputError(f"{scheme}, {name}: {min(unknown)!r} is undefined")
            self.variables |= used

    def render(self, name: str, variables: Mapping[str, Any]) -> str:
        parts, length = [], 0
        try:
            for part in self._compiled[name].generate(variables):
                parts.append(part)
                if (length := length + len(part)) > MAX_RENDERED_CHARACTERS:
                    raise ValueError(f"it renders more than {MAX_RENDERED_CHARACTERS:,} characters")
        except Exception as error:  # a template can raise whatever its expressions do
            raise InputError(f"{self._scheme}, {name}: {first_line(error)}") from None
        return "".join(parts).strip()
