"""The loop with two tools of its own, and no text or classifier, as an audit of a corpus would use it."""

import json

import pytest
from mock_openai import completion

from llm_explainer.conversation.loop import Conversation, Handler, Turn
from llm_explainer.core.chat import Tool, strict_object
from llm_explainer.llm.connect import connect
from llm_explainer.llm.options import LLMOptions
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.ledger import Ledger
from llm_explainer.metering.meter import Meter

CORPUS = ["a cat", "a dog", "the cat"]
TOOLS = [
    Tool(name=name, description=description, parameters=strict_object(word={"type": "string"}))
    for name, description in [("count", "Counts the documents with a word."), ("submit", "Names the commonest noun.")]
]


class FindTheNoun:
    submitted = None

    def __call__(self, correcting):
        prompt = "Go on, and submit one." if correcting else "Which noun is the commonest?"
        handlers = {"count": Handler(self.count, '{"word": "a"}'), "submit": Handler(self.submit, '{"word": "cow"}')}
        return None if self.submitted else Turn(prompt, self, 50, handlers)

    def sample(self, effort):
        return '{"submit": {"word": "noun"}}'

    def count(self, arguments):
        return str(sum(arguments["word"] in text.split() for text in CORPUS)) if "word" in arguments else None

    def submit(self, arguments):
        self.submitted = arguments["word"]
        return "Noted."


def calling(*calls):
    reply = completion(calls=[arguments for _, arguments in calls])
    for call, (name, _) in zip(reply.body["choices"][0]["message"]["tool_calls"], calls, strict=True):
        call["function"]["name"] = name
    return reply


@pytest.fixture
def talk(server):
    def carry_out(*replies):
        server.script += replies
        llm = connect(LLMOptions(llm="mock", base_url=server.url, price="1,2", context=8000))
        conversation, task = Conversation("nouns", llm, TOOLS, max_corrections=2), FindTheNoun()
        with Meter(Ledger(1), Cache(None)).opened():
            conversation.carry_out("finding the noun", task)
        return conversation, task.submitted

    return carry_out


def test_each_call_goes_to_its_tool_and_each_fault_is_answered(talk, server):
    first = calling(("count", '{"word": "cat"}'), ("count", "{}"), ("count", "{"), ("guess", "{}"))
    conversation, submitted = talk(first, calling(("submit", '{"word": "cat"}')))
    assert (submitted, conversation.faults) == ("cat", {"malformed_json": 2, "unknown_tool": 1})
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["count", "submit"]
    assert [message["content"] for message in server.requests[1]["messages"][2:]] == [
        "2",
        *['Not run: call count with JSON like {"word": "a"}.'] * 2,
        'Not run: call count with JSON like {"word": "a"}, or submit with JSON like {"word": "cow"}.',
        "Go on, and submit one.",
    ]


def test_the_corrections_are_bounded(talk, server):
    server.behaviour = calling(("count", '{"word": "dog"}'))
    conversation, submitted = talk()
    assert (submitted, conversation.corrections, len(server.requests)) == (None, 2, 3)


def test_a_server_without_tools_chooses_among_them_by_schema(talk, server):
    calls = [completion(json.dumps({name: {"word": "cat"}})) for name in ("count", "submit")]
    conversation, submitted = talk(completion("I have no tools."), *calls)
    last = server.requests[-1]
    choices = last["response_format"]["json_schema"]["schema"]["anyOf"]
    assert (submitted, conversation.faults) == ("cat", {})
    assert [choice["required"] for choice in choices] == [["count"], ["submit"]]
    assert json.loads(last["messages"][1]["content"]) == {"count": {"word": "cat"}}
    assert last["messages"][2]["content"].startswith("2\n\nGo on")
