"""The options of `run`, beyond those that it shares with `explain`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from llm_explainer.api.options import Settings, SharedOptions, given_options, part
from llm_explainer.core.records import Record
from llm_explainer.runs.intake import InputSettings


@dataclass(frozen=True)
class Status:
    """Of the documents that this call set out to do. `usd` is the whole folder's spending."""

    done: int
    total: int
    failures: int
    usd: float
    cap: float | None
    stopping: bool


class RunOptions(SharedOptions, total=False):
    """docs/runs.md describes each. None means the default."""

    text_column: str | None
    title_column: str | None
    id_column: str | None
    label_column: str | None
    pair_column: str | None
    group_column: str | None
    join: str
    label_map: Mapping[str, str | int]
    encoding: str
    sheet: str | None
    sample: int | None
    concurrency: int
    rpm: float | None
    tpm: float | None
    scheduler: str | None
    on_status: Callable[[Status], None] | None


class BatchSettings(Record):
    sample: int | None = Field(None, ge=1)
    concurrency: int | None = Field(None, ge=1, le=256)
    rpm: float | None = Field(None, gt=0)
    tpm: float | None = Field(None, gt=0)
    scheduler: str | None = None
    on_status: Callable[[Status], None] | None = None


@dataclass(frozen=True)
class RunSettings:
    each: Settings
    input: InputSettings
    batch: BatchSettings
    cap: float | None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "RunSettings":
        given = given_options(options, RunOptions)
        each = Settings.of({"normalise": True} | given)  # the report shows the limits
        cap = each.llm.max_cost if "max_cost" in given else None  # a run has no default cap
        return cls(each, part(InputSettings, given), part(BatchSettings, given), cap)
