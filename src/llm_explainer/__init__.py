"""Explain a text classifier's decision, and measure how faithful the explanation is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from llm_explainer.api.batch.compare import compare
    from llm_explainer.api.batch.dry_run import dry_run
    from llm_explainer.api.batch.run import run
    from llm_explainer.api.explain import explain, explain_each, replay
    from llm_explainer.classifiers.http.server import serve
    from llm_explainer.classifiers.loading import load_classifier
    from llm_explainer.core.errors import BudgetError, ExplainerError
    from llm_explainer.core.explanation import Explanation
    from llm_explainer.report.study.build import write_report
    from llm_explainer.runs.stored import Run

__all__ = [
    "BudgetError",
    "ExplainerError",
    "Explanation",
    "Run",
    "compare",
    "dry_run",
    "explain",
    "explain_each",
    "load_classifier",
    "replay",
    "run",
    "serve",
    "write_report",
]

# Loaded on first use, so that `--help` and the pytest plugin start at once.
_HOMES = {
    "explain": "api.explain",
    "explain_each": "api.explain",
    "replay": "api.explain",
    "run": "api.batch.run",
    "dry_run": "api.batch.dry_run",
    "Run": "runs.stored",
    "BudgetError": "core.errors",
    "compare": "api.batch.compare",
    "write_report": "report.study.build",
    "serve": "classifiers.http.server",
    "load_classifier": "classifiers.loading",
    "ExplainerError": "core.errors",
    "Explanation": "core.explanation",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
