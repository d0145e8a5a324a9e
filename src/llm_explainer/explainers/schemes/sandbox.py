"""Jinja's sandbox keeps a stranger's template from reaching Python. This also bounds its time and memory."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

MAX_CHARACTERS = 4_000_000
MAX_SECONDS = 5
_MAX_NUMBER, _MAX_LOOP_DEPTH = 10**15, 3

_NODES = (
    *(nodes.Template, nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.CondExpr, nodes.Name, nodes.Const),
    *(nodes.Getattr, nodes.Getitem, nodes.Slice, nodes.Filter, nodes.Test, nodes.Keyword, nodes.Call, nodes.Compare),
    *(nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.Neg, nodes.Add, nodes.Sub, nodes.Mul, nodes.Div),
    *(nodes.FloorDiv, nodes.Mod, nodes.List, nodes.Tuple),
)
_FILTERS = (
    *("abs", "capitalize", "default", "first", "float", "int", "last", "length", "lower", "map", "max", "min"),
    *("rejectattr", "reverse", "selectattr", "sort", "trim", "upper"),
)

_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))


@contextmanager
def timed() -> Iterator[None]:
    token = _deadline.set(time.monotonic() + MAX_SECONDS)
    try:
        yield
    finally:
        _deadline.reset(token)


def checked(text: str, length: int | None = None) -> str:
    """`length` is that of the whole, if the text is a part."""
    if (len(text) if length is None else length) > MAX_CHARACTERS or time.monotonic() > _deadline.get():
        raise ValueError(f"it renders more than {MAX_CHARACTERS:,} characters, or for more than {MAX_SECONDS} seconds")
    return text


def _join(items: Iterable[Any], separator: Any = "") -> str:
    parts, length = [], 0
    for item in items:
        length += len(part := str(item)) + len(str(separator))
        parts.append(checked(part, length))
    return str(separator).join(parts)


def _format(pattern: str, *values: Any) -> str:
    if re.search(r"%[^a-zA-Z%]*(\d{3}|\*)", pattern):
        raise ValueError("a format's width is too large")
    checked(pattern, sum(len(str(value)) for value in values))
    return pattern % values


def _each_in_time(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        checked("")
        yield item


_OWN_FILTERS: dict[str, Callable[..., Any]] = {
    # As JSON, so that a comma, quote or line break in the user's text cannot pass for structure.
    "quoted": lambda value: checked(json.dumps(value, ensure_ascii=False)),
    "compact": lambda value: checked(json.dumps(value, ensure_ascii=False, separators=(",", ":"))),
    "round": lambda value, digits=0: round(float(value), digits),
    "join": _join,
    "format": _format,
    "_in_time": _each_in_time,
}


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset("+*%")

    def __init__(self) -> None:
        # With no loader, a template can include no file.
        super().__init__(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, optimized=False)
        self.filters = {name: self.filters[name] for name in _FILTERS} | _OWN_FILTERS
        self.globals = {"range": self.globals["range"]}
        del self.tests["divisibleby"], self.tests["odd"], self.tests["even"]  # on text, their % would format it

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if not all(isinstance(side, int | float) and abs(side) < _MAX_NUMBER for side in (left, right)):
            raise ValueError(f"{operator} takes two numbers, each below {_MAX_NUMBER:.0e}")
        return super().call_binop(context, operator, left, right)

    def parse_bounded(self, source: str) -> nodes.Template:
        tree = self.parse(source)
        _bound(tree, 0)
        return tree.set_environment(self)  # type: ignore[return-value]


def _bound(node: nodes.Node, loops: int) -> None:
    if problem := _problem(node, loops):
        raise TemplateSyntaxError(f"a scheme's template cannot use {problem}", node.lineno)
    for child in node.iter_child_nodes():
        _bound(child, loops + isinstance(node, nodes.For))
    if isinstance(node, nodes.For):
        node.iter = nodes.Filter(node.iter, "_in_time", [], [], None, None, lineno=node.lineno)


def _problem(node: nodes.Node, loops: int) -> str | None:
    match node:
        case nodes.For() if node.recursive or loops >= _MAX_LOOP_DEPTH:
            return f"a loop that is recursive or more than {_MAX_LOOP_DEPTH} deep"
        case nodes.Call(node=nodes.Name(name="range") | nodes.Getattr(attr="items" | "keys" | "values")):
            return None
        case nodes.Call():
            return "a call, other than of range, items, keys or values"
        case nodes.List() | nodes.Tuple(ctx="load") if not all(isinstance(item, nodes.Const) for item in node.items):
            return "a list of anything but constants"
        case nodes.Getattr(attr=name) if name.startswith("_"):
            return f"the unsafe attribute {name}"
    return None if isinstance(node, _NODES) else type(node).__name__.lower().replace("assign", "set")
