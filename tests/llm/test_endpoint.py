import pytest

from llm_explainer.api.options import EXPLAIN_OPTIONS
from llm_explainer.core.options import Settings
from llm_explainer.explainers.registry import find_explainer


def endpoint(**options):
    return find_explainer("grounded", Settings(EXPLAIN_OPTIONS, options)).signature()["endpoint"]


@pytest.mark.parametrize(
    ("written", "named"),
    [
        (None, "https://api.openai.com/v1"),
        ("HTTPS://API.OpenAI.com:443/v1/", "https://api.openai.com/v1"),
        ("http://localhost:8080/v1?key=secret#part", "http://127.0.0.1:8080/v1"),
        ("http://[::1]:8081/v1", "http://[::1]:8081/v1"),
    ],
)
def test_a_signature_names_the_server_without_a_key_or_a_profile(written, named):
    assert endpoint(llm="unheard-of", base_url=written) == named


def test_a_signature_follows_the_environment_unless_the_llm_is_embedded(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1")
    assert (endpoint(llm="unheard-of"), endpoint()) == ("http://127.0.0.1:8080/v1", None)
