import pytest
import tiny
from mock_openai import MockOpenAI, careful_reply, completion, scores

from llm_explainer import run, write_report


@pytest.fixture(scope="session")
def study(planted, tmp_path_factory):
    """A run with markup wherever a user or an LLM can write, one refusal and one missing score."""

    def behaviour(body):
        given = body["messages"][1]["content"]
        if '"trial"' in given:
            return completion(refusal=tiny.MARKUP)
        if '"##blind"' in given and "response_format" in body:
            return scores([(1, 0.5), (2, 0.1), (3, -0.2)])
        return (
            completion(f"The fall in probability {tiny.MARKUP}") if len(body["messages"]) == 3 else careful_reply(body)
        )

    folder = tmp_path_factory.mktemp("study")
    rows = tiny.reviews(11)
    rows += [{"id": tiny.MARKUP, "text": f"😀 good {tiny.MARKUP} bad", "label": "no"}]
    rows += [
        {"id": "refused", "text": "a good trial", "label": "yes"},
        {"id": "pieces", "text": "Unblinded bad", "label": "yes"},
    ]
    (folder / "llms.toml").write_text("[mock]\ncontext = 100000\nprice = {input = 1, output = 2}")
    with MockOpenAI(keep_requests=False) as server:
        server.behaviour = behaviour
        llm = {"llm": "mock", "base_url": server.url, "profiles": folder / "llms.toml", "max_cost": 5}
        methods = ["paper-token", "occlusion", "ig", "random"]
        done = run(rows, folder / "run", planted, methods, cache_dir=folder / "cache", **llm)
    write_report(done)
    return done
