"""The options of `run` and `compare`, beyond those that they share with `explain`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import StrictInt, field_validator

from llm_explainer.core.errors import InputError
from llm_explainer.core.options import Options, comma_list, option

AS_PAIR = "pair"
PLACEHOLDER = re.compile(r"\{(title|abstract)\}")
EditMetric = Literal["edits", "flipped", "size", "foresight"]
AuditMetric = Literal["recall", "explained"]
Metric = Literal["gap", "prediction", "aopc", EditMetric, AuditMetric]


def _column() -> Any:
    return option(None, 'default: found by its usual names; "" for none', "NAME")


def _label_map(text: str) -> dict[str, str]:
    if not all("=" in part for part in comma_list(text)):
        raise InputError("--label-map takes pairs such as keep=trial,drop=other")
    return dict(part.split("=", 1) for part in comma_list(text))


class InputOptions(Options):
    heading = "input"
    text_column: str | None = _column()
    title_column: str | None = _column()
    id_column: str | None = _column()
    label_column: str | None = _column()
    pair_column: str | None = _column()
    group_column: str | None = option(None, "draw the sample evenly over this column's values too", "NAME")
    join: str = option(
        "{title}\n\n{abstract}",
        'how title and abstract make the text, or "pair"',
        "PATTERN",
        lambda pattern: pattern.replace("\\n", "\n"),
    )
    label_map: dict[str, str | StrictInt] | None = option(
        None, "from your labels to the model's; A= reads A as unlabelled", "A=B,C=D", _label_map
    )
    encoding: str = option("utf-8", "of a text file", "E")
    sheet: str | None = option(None, "of a spreadsheet", "NAME")

    @field_validator("join")
    @classmethod
    def _has_a_place(cls, join: str) -> str:
        if join != AS_PAIR and not PLACEHOLDER.search(join):
            raise ValueError('give "pair", or a pattern such as "{title}. {abstract}"')
        return join


@dataclass(frozen=True)
class Status:
    """Of the documents that this call set out to do. `usd` is the whole folder's spending."""

    done: int
    total: int
    failures: int
    usd: float
    cap: float | None
    stopping: bool


class BatchOptions(Options):
    heading = "batch"
    sample: int | None = option(None, "explain only N documents", "N", ge=1)
    sampling: Literal["even", "random"] = option(
        "even",
        "draw them evenly over the target's probability, which classifies the file first, or at random, as is done "
        "for a prompt or a paid classifier",
    )
    scheduler: str | None = option(None, "a Dask scheduler whose workers run the classifier", "ADDRESS")
    on_status: Callable[[Status], None] | None = None


class ComparisonOptions(Options):
    heading = "comparison"
    llms: tuple[str, ...] = ()  # on the command line, a list given to --llm
    repeats: int = option(
        1, "conversations per document, whose scores are averaged; for an audit's schemes, seeds", "N", ge=1, le=100
    )
    metric: Metric | None = option(
        None,
        "what is compared and gated (default: edits, if all the methods test edits; recall or explained for an "
        "audit's schemes; otherwise gap)",
    )
