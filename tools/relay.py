"""A Chat Completions server on loopback whose replies are written by whoever watches a folder, such as a coding agent.

Each request becomes NUMBER.request.txt. The reply is NUMBER.reply.json: a list of calls, each as
{"name": ..., "arguments": {...}}. Write it under another name and then rename it, so that it is never read half done.
Tokens are counted as GPT-4o counts them.
"""

import argparse
import json
import threading
import time
from itertools import count
from pathlib import Path

import tiktoken
from mock_openai import MockOpenAI, Response

MODEL = "model-written"


def shown(body):
    """A later request shows only what follows the last reply, since the writer has seen the rest."""
    messages = body["messages"]
    seen = max((n + 1 for n, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    opening = [] if seen else ["A NEW CONVERSATION", f"[tools]\n{json.dumps(body.get('tools'))}"]
    limit = body.get("max_completion_tokens") or body.get("max_tokens")
    turns = [f"[{message['role']}]\n{message['content']}" for message in messages[seen:]]
    return "\n\n".join([*opening, *turns, f"(Reply in at most {limit} tokens.)\n"])


def relayed(folder, number, body):
    (folder / "unfinished").write_text(shown(body), encoding="utf-8")
    (folder / "unfinished").replace(folder / f"{number:03}.request.txt")
    while not (reply := folder / f"{number:03}.reply.json").exists():
        time.sleep(0.2)
    calls = [
        {
            "id": f"call_{len(body['messages'])}_{place}",
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["arguments"], separators=(",", ":"))},
        }
        for place, call in enumerate(json.loads(reply.read_text(encoding="utf-8")))
    ]
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    return Response({"model": MODEL, "choices": [{"message": message, "finish_reason": "tool_calls"}]})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty one")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        parser.error(f"{folder} is not empty")
    vocabulary, numbers = tiktoken.get_encoding("o200k_base"), count(1)
    with MockOpenAI(lambda text: len(vocabulary.encode_ordinary(text)), keep_requests=False) as server:
        server.behaviour = lambda body: relayed(folder, next(numbers), body)
        print(server.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
