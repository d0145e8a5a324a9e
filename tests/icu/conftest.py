import pytest

from llm_explainer import icu
from llm_explainer.icu.models import training


@pytest.fixture(scope="session")
def cohort():
    return icu.read_cohort("synthetic")


@pytest.fixture(scope="session")
def model(cohort):
    return icu.train(cohort.take(slice(0, 1100)))


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(training, "_FEWEST_STEPS", 1)
