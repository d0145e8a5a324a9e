"""A dry run's answer."""

from llm_explainer.core.records import Record
from llm_explainer.runs.intake import InputReport


class MethodForecast(Record):
    """For the documents that still lack this method. `undiscounted_usd` counts on no prompt cache."""

    method: str
    documents: int
    expected_usd: float
    undiscounted_usd: float
    worst_usd: float
    expected_seconds: float
    worst_seconds: float
    expected_calls: int
    most_calls: int
    problem: str | None


class Forecast(InputReport):
    """The calls are the classifier's, in all: the methods' with their scoring, and the run's own preparation."""

    expected_calls: int
    most_calls: int
    methods: tuple[MethodForecast, ...]
