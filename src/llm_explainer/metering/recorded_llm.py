"""An LLM that answers from a cassette, and says how a request differs if it has no answer to it."""

import difflib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from llm_explainer.core.chat import Reply, ReplyGrammar, Request, shared_length
from llm_explainer.core.errors import ReplayMismatch
from llm_explainer.metering.cassette import Exchange, conversation_of
from llm_explainer.metering.tape import Tape

_DIFF_LINES = 12


class RecordedLLM(Tape):
    """`advice` ends the message of a mismatch."""

    def __init__(self, path: Path, name: str | None, exchanges: Sequence[Exchange], advice: str) -> None:
        super().__init__()
        self.path, self.name, self._advice = path, str(name), advice
        self._unplayed = conversation_of(exchanges)

    def complete(self, request: Request, grammar: ReplyGrammar) -> Reply:
        # A request that was made twice has two replies, of which only the first was paid for.
        for number, (recorded, reply) in enumerate(self._unplayed):
            if self.is_same_request(recorded, request):
                self.transcript.append(self._unplayed.pop(number))
                return reply
        others = (recorded for recorded, _ in self._unplayed or self.transcript)
        closest = max(others, key=lambda other: shared_length(other.messages, request.messages), default=None)
        what = f"request {len(self.transcript) + 1} to the LLM differs"
        raise ReplayMismatch(self._mismatch(what, _lines(closest) if closest else [], _lines(request)))

    def is_same_request(self, recorded: Request, request: Request) -> bool:
        return recorded == request

    def _mismatch(self, what: str, recorded: Sequence[str] = (), asked: Sequence[str] = ()) -> str:
        diff = difflib.unified_diff(recorded, asked, "recorded", "now", n=1, lineterm="")
        lines = [line if len(line) < 400 else line[:400] + "..." for line in islice(diff, _DIFF_LINES)]
        return "\n".join([f"{self.path} does not match: {what}", *lines, self._advice])


def _lines(request: Request) -> list[str]:
    lines = []
    for message in request.messages:
        lines += [f"[{message.role}]", *message.content.split("\n"), *(c.arguments for c in message.tool_calls)]
    return lines + request.config.model_dump_json(indent=1).split("\n")
