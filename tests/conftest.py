import functools
import os
import shutil
import signal
from pathlib import Path

import pytest
import tomlkit
from hypothesis import settings

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = os.devnull  # nor is a model used that the tester has downloaded before
os.environ["OMP_NUM_THREADS"] = "1"  # the models are tiny, and the tests run side by side

import tiny
from mock_judge import FORM, Judge
from mock_openai import MockOpenAI

from llm_explainer import explain
from llm_explainer.cli.main import main
from llm_explainer.llm import tokens
from llm_explainer.metering import pacing, retry

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it, as would its children
pytest_plugins = ["pytester"]
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No key, cache or profile of the person who runs the tests, and no download."""
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LLM_EXPLAINER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setattr("tiktoken.get_encoding", lambda name: None)
    tokens._vocabulary.cache_clear()


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of a tiny random classifier of a family, saved once."""
    return functools.cache(
        lambda family="bert", **options: tiny.save_classifier(tmp_path_factory.mktemp(family), family, **options)
    )


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    return tiny.save_planted(tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="session")
def tiny_llm(tmp_path_factory):
    return tiny.save_llm(tmp_path_factory.mktemp("llm"))


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, which are noted instead of taken."""
    noted = []
    monkeypatch.setattr(retry, "pause", lambda seconds, stop: noted.append(seconds))
    monkeypatch.setattr(pacing.Pace, "hold", lambda pace, seconds: None)
    return noted


@pytest.fixture
def server(waits):
    with MockOpenAI() as mock:
        yield mock


@pytest.fixture
def remote(server):
    """Options that send the requests for the paper's model to the mock."""
    return {"llm": "gpt-4o-2024-11-20", "base_url": server.url, "max_cost": 5}


@pytest.fixture
def converse(remote):
    def run(text=tiny.TEXT, method="paper-token", model=tiny.sentiment, **options):
        return explain(text, model, method, **remote | {"score": False} | options)

    return run


@pytest.fixture
def own_scheme(tmp_path):
    return Path(shutil.copytree(ROOT / "prompts/paper-token/v1", tmp_path / "mine"))


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def judge(server):
    """The mock as a prompted LLM."""
    server.behaviour = Judge()
    return server.behaviour


@pytest.fixture
def prompt_file(tmp_path, server, judge):
    """Writes a prompt for that LLM, with any keys changed. None leaves one out."""

    def write(name="judge.toml", **changes):
        usual = {"llm": "gpt-6-luna", "base_url": server.url, "labels": ["no", "yes"]}
        keys = usual | {"prompt": f"Is it fine? {FORM}\n\nText: {{{{ text }}}}"} | changes
        (tmp_path / name).write_text(tomlkit.dumps({key: value for key, value in keys.items() if value is not None}))
        return tmp_path / name

    return write
