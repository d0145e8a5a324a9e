"""The pytest plugin: the `replay` fixture, for pinning a scheme or a result in your own tests."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from llm_explainer.core.errors import ReplayMismatch

if TYPE_CHECKING:
    from llm_explainer.core.explanation import Explanation

RECORD = "--record-cassettes"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(RECORD, action="store_true", help="run the replay fixture's models, and save its cassettes")


@pytest.fixture
def replay(request: pytest.FixtureRequest) -> Callable[..., "Explanation"]:
    """`replay(cassette, text, **options)` is `explain(text, **options)` answered from the cassette.

    A relative path starts at the test's folder. Nothing runs live unless pytest gets --record-cassettes.
    """

    def explain_from(cassette: str | Path, text: str, **options: Any) -> "Explanation":
        from llm_explainer.api.explain import explain

        path = request.path.parent / cassette
        if request.config.getoption(RECORD):
            return explain(text, record=path, **options)
        problem = f"there is no cassette {path}"
        if path.exists():
            try:
                return explain(text, replay=path, **options)
            except ReplayMismatch as mismatch:
                problem = str(mismatch).rpartition("\n")[0]  # its last line is advice for the command line
        pytest.fail(f"{problem}\nTo record it, run: pytest {RECORD} {request.node.nodeid}", pytrace=False)

    return explain_from
