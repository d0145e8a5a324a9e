"""A Chat Completions server on loopback that plays a careful explainer by arithmetic. It is no language model.

It rejects the requests that OpenAI would reject, keeps a bill, and can be told to misbehave.
mock_providers.py has the ways in which real providers do.
"""

import functools
import json
import random
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "mock-explainer"


@dataclass
class Response:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    hang_up: bool = False
    thinking: int = 0  # tokens that are billed as output, beyond the message
    thinking_shows_in: str = "details"  # of the usage; or only in its "completion" tokens, or only in its "total"
    read: dict | None = None  # the request as it is billed, if part of it was dropped


def error(status, message="no", code=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"error": {"message": message, "type": code, "code": code}}, status, headers)


def completion(content=None, calls=(), finish_reason="stop", refusal=None, tool="mask_and_predict", **top):
    """`calls` holds the arguments of each call, as text or as lists of indices."""
    tool_calls = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {
                "name": tool,
                "arguments": call if isinstance(call, str) else json.dumps({"masks": call}, separators=(",", ":")),
            },
        }
        for number, call in enumerate(calls)
    ]
    message = {"role": "assistant", "content": content, "refusal": refusal, "tool_calls": tool_calls or None}
    return Response({"model": MODEL, "choices": [{"message": message, "finish_reason": finish_reason}], **top})


def scores(pairs):
    entries = [{"index": index, "score": score} for index, score in pairs]
    return completion(json.dumps({"attributions": entries}, separators=(",", ":")))


def hypothesis(*quotes, direction="supports", concept="a concept", criterion=0, rewrite=""):
    return {"quotes": quotes, "concept": concept, "direction": direction, "criterion": criterion, "rewrite": rewrite}


def hypotheses(*stated):
    return completion(calls=[json.dumps({"hypotheses": stated})])


def _on_the_evidence(texts, opening):
    """As many hypotheses as a round allows, each of three of the phrases that the search found, with a rewrite."""
    found = re.findall(r'^(".*") (supports|opposes|does nothing), effect', opening, re.M)
    if not found:
        words = re.findall(r"\w+", " ".join(map(json.loads, re.findall(r"^Text: (.*)$", opening, re.M))))
        found = [(json.dumps(word), "supports") for word in words[:1] or ["the"]]
    generator, stated = random.Random(len(texts)), []
    for _ in range(6):
        chosen = generator.sample(found, min(3, len(found)))
        direction = "opposes" if chosen[0][1] == "opposes" else "supports"
        stated.append(
            hypothesis(*(json.loads(quote) for quote, _ in chosen), direction=direction, rewrite="something else")
        )
    return hypotheses(*stated)


def edit(old, new, expect="flips", should=None, occurrence=0, criterion=None, also=()):
    """`also` holds further changes, each as its old and new words."""
    changes = [{"old": o, "new": n, "occurrence": occurrence} for o, n in [(old, new), *also]]
    return {"should": should or expect, "changes": changes, "expect": expect, "criterion": criterion}


def edits(*stated, withdraw=()):
    return completion(calls=[json.dumps({"edits": stated, "withdraw": withdraw})])


def text_in(body):
    """The text that a request of `grounded` is about."""
    return json.loads(re.search(r"^Text: (.*)$", "\n".join(m["content"] or "" for m in body["messages"]), re.M)[1])


def editing(*rounds, withdraw=()):
    """A behaviour that gives each list of edits in its round, and then withdraws some. A round can be a function."""

    def reply(body):
        asked = [m["content"] for m in body["messages"] if m["role"] == "user" and m["content"].startswith("Round ")]
        if "Testing is over" in body["messages"][-1]["content"]:
            return edits(withdraw=withdraw)
        is_correction = "needs at least" in body["messages"][-1]["content"]
        stated = rounds[len(asked) - 1] if len(asked) <= len(rounds) and not is_correction else ()
        return edits(*(stated(text_in(body)) if callable(stated) else stated))

    return reply


def _edits_on_the_evidence(texts, opening):
    """As many as a round allows: it replaces the phrases that the search found, or else the first word."""
    if "Testing is over" in texts[-1]:
        return edits()
    text = json.loads(re.search(r"^Text: (.*)$", opening, re.M)[1])
    found = [json.loads(quote) for quote in re.findall(r'^(".*") [-+]\d', opening, re.M)] or re.findall(r"\w+|\S", text)
    news = [f"{word}{'s' * len(texts)}" for word in ("story", "film", "trial", "mask", "acting", "un")]
    stated = [edit(found[n % len(found)], new, ["flips", "same"][n % 2], occurrence=1) for n, new in enumerate(news)]
    return edits(*stated)


def _in_an_audit(texts, opening):
    """It tries code's strongest list of words under a name of its own, and submits it, with each criterion's words."""
    lists = re.findall(r'^\{"words": ?(\[.*?\])', opening, re.M)
    rules = [{"name": "the strongest words", "words": json.loads(words)} for words in lists[:1]]
    if texts[-1].startswith("Round 1 "):
        return completion(calls=[json.dumps({"rules": rules})], tool="try_rules")
    criteria = [
        {"number": int(number), "meets": [text], "denies": [f"It is false that {text}"], "mentions": [f"{text}?"]}
        for number, text in re.findall(r'^(\d+)\. .*"([^"]+)"$', opening, re.M)
    ]
    return completion(calls=[json.dumps({"rules": rules, "criteria": criteria})], tool="submit")


def careful_reply(body):
    """What the paper hoped for: new masks in each round, and each unit's fall in probability as its score."""
    texts = [message["content"] for message in body["messages"]]
    opening = next(message["content"] for message in body["messages"] if message["role"] == "user")
    if "Code's candidates" in opening:
        return _in_an_audit(texts, opening)
    if "Reply with its arguments" in texts[-1]:  # a call as plain JSON
        response = _call(texts, opening, "A search found" in opening)
        return completion(response.body["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"])
    if "tools" in body and body.get("tool_choice") != "none":
        return _call(texts, opening, "hypotheses" in json.dumps(body["tools"]))
    if '"clauses"' in json.dumps(body.get("response_format")) + texts[-1]:
        count = len(re.findall(r'\d+:"', texts[0]))
        return completion(json.dumps({"clauses": list(range(0, count, 6)), "phrases": list(range(0, count, 2))}))
    if "response_format" not in body and '"attributions"' not in texts[-1]:
        return completion("Importance is the fall in the positive probability when a token is masked. " * 5)
    original, tried = float(re.search(r"Probability of .*: (\S+)", opening)[1]), _tried(texts)
    if listed := re.search(r"\[[\d,]+\]", texts[-1]):
        wanted = json.loads(listed[0])
    else:
        first, last = map(int, re.findall(r"index (\d+)", texts[-1]))
        wanted = range(first, last + 1)
    return scores((index, round(original - tried.get((index,), original), 4)) for index in wanted)


def _tried(texts):
    """The probability under each mask so far."""
    results = re.findall(r"^(\[[\d,]+\]) \[.*\] (\S+)$", "\n".join(texts), re.M)
    return {tuple(json.loads(mask)): float(probability) for mask, probability in results}


def _call(texts, opening, states_hypotheses):
    if "An edit may change" in opening:
        return _edits_on_the_evidence(texts, opening)
    if states_hypotheses:
        return _on_the_evidence(texts, opening)
    count, tried = int(re.search(r"Number of \w+: (\d+)", opening)[1]), _tried(texts)
    if "alone" in texts[-1]:
        return completion(calls=[[[index] for index in range(count) if (index,) not in tried]])
    generator, masks = random.Random(len(tried)), {}
    while len(masks) < min(20, 2**count - 1 - len(tried)):
        mask = tuple(sorted(generator.sample(range(count), generator.randint(1, min(count, 7)))))
        if mask not in tried:
            masks[mask] = None
    return completion(calls=[list(masks)])


def rejection(body):
    if None in body.values():
        return "a parameter is null"
    waiting = []
    for message in [*body["messages"], {"role": "user"}]:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif waiting or message["role"] == "tool":
            return "each tool call must be followed by its one answer"
        else:
            waiting = [call["id"] for call in message.get("tool_calls", ())]
    return None


def rough_tokens(text):
    return len(re.findall(r" ?[A-Za-z]+|\d{1,3}|[^\w\s]{1,3}|\n", text))


def _written(message):
    calls = message.get("tool_calls") or ()
    return (message.get("content") or "") + "".join(str(call["function"]["arguments"]) for call in calls)


class MockOpenAI:
    """`script` holds what to do with the next requests: a Response, a function of the body, or None for the usual."""

    def __init__(self, count_tokens=rough_tokens, keep_requests=True):
        self.script = deque()
        self.behaviour = careful_reply
        self.requests, self.headers = [], []
        self.input_tokens = self.cached_tokens = self.output_tokens = 0
        self.discounts_prefixes, self._prefixes = False, set()
        self._count, self._keep, self._lock = functools.lru_cache(4096)(count_tokens), keep_requests, threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def bill(self, input_rate=2.5, output_rate=10.0):
        return ((self.input_tokens - self.cached_tokens / 2) * input_rate + self.output_tokens * output_rate) / 1e6

    def answer(self, body, headers):
        with self._lock:
            if self._keep:
                self.requests.append(body)
                self.headers.append({name.lower(): value for name, value in headers.items()})
            planned = self.script.popleft() if self.script else None
        if problem := rejection(body):
            return error(400, problem)
        planned = planned or self.behaviour
        response = planned(body) if callable(planned) else planned
        if isinstance(response.body, dict) and response.body.get("choices"):
            response.body.setdefault("usage", self._charge(response.read or body, response))
        return response

    def _charge(self, body, response):
        """OpenAI's prompt cache: a prefix seen before, from 1,024 tokens in steps of 128, costs half."""
        prefix = json.dumps([body.get("tools"), body.get("response_format")])
        read, cached, written = self._count(prefix), 0, self._count(_written(response.body["choices"][0]["message"]))
        with self._lock:
            for message in body["messages"]:
                read += self._count(_written(message)) + 3
                if self.discounts_prefixes:
                    prefix = hash((prefix, _written(message)))
                    cached = read // 128 * 128 if prefix in self._prefixes and read >= 1024 else cached
                    self._prefixes.add(prefix)
            self.input_tokens += read
            self.cached_tokens += cached
            self.output_tokens += written + response.thinking
        return {
            "prompt_tokens": read,
            "completion_tokens": written + (0 if response.thinking_shows_in == "total" else response.thinking),
            "total_tokens": read + written + response.thinking,
            "prompt_tokens_details": {"cached_tokens": cached},
            "completion_tokens_details": {
                "reasoning_tokens": response.thinking if response.thinking_shows_in == "details" else 0
            },
        }


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):  # clients that are killed or time out are part of the tests
            raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["content-length"])
        if len(sent := self.rfile.read(length)) < length:
            return
        response = self.server.mock.answer(json.loads(sent), self.headers)
        if response.hang_up:
            self.close_connection = True
            return
        content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(content),
            **response.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
