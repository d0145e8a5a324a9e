"""One explanation or audit, which runs in a thread and pauses whenever it needs the assistant's next call."""

import json
from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any

from llm_explainer.core.chat import Request
from llm_explainer.core.errors import ExplainerError, InputError, LLMError, Stopped, first_line
from llm_explainer.core.progress import Progress
from llm_explainer.llm.agent import Agent

PATIENCE = 40.0  # seconds; many clients give up on a call after 60
Work = Callable[[Agent, Progress], str]


class Job:
    """`work` holds its conversation with the agent that it is given, and returns what to say at the end."""

    def __init__(self, title: str, work: Work) -> None:
        self.title, self.is_over = title, False
        self._events: SimpleQueue[Request | str | ExplainerError] = SimpleQueue()
        self._agent, self._cancelled, self._doing = Agent(self._events), Event(), "starting"
        self._waiting: Request | None = None
        self._thread = Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def wait(self) -> str:
        """What the assistant has yet to answer, or else the next thing that happens."""
        if self._waiting is None:
            try:
                event = self._events.get(timeout=PATIENCE)
            except Empty:
                return f"Still working ({self._doing}). Call wait."
            self.is_over = not isinstance(event, Request)
            if isinstance(event, ExplainerError):
                raise event
            if isinstance(event, str):
                return event
            self._waiting = event
        messages = self._waiting.messages
        seen = max((number for number, each in enumerate(messages, 1) if each.role == "assistant"), default=0)
        return "\n\n".join(message.content for message in messages[seen:])

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        if self._waiting is None:
            raise InputError(f"{tool} was not run, since {self.title} is still at work; call wait first")
        if tool not in (offered := [each.name for each in self._waiting.config.tools]):
            raise InputError(f"{tool} was not run, since {self.title} takes {', '.join(offered)}")
        self._waiting = None
        self._agent.answer(tool, json.dumps(arguments, separators=(",", ":")))
        return self.wait()

    def cancel(self) -> bool:
        """Whether it has stopped. It does so when the classifier next answers."""
        self._cancelled.set()
        self._agent.leave()
        self._thread.join(PATIENCE)
        self._waiting, self.is_over = None, not self._thread.is_alive()
        return self.is_over

    def _run(self, work: Work) -> None:
        try:
            self._events.put(work(self._agent, self._note))
        except Stopped:
            self._events.put(f"{self.title.capitalize()} was cancelled.")
        except LLMError as error:  # its advice is about options for an LLM, and the server has none
            self._events.put(LLMError(f"{str(error).partition('; ')[0]}, so {self.title} has ended; start it again"))
        except ExplainerError as error:
            self._events.put(error)
        except BaseException as error:  # the assistant would otherwise wait for ever
            self._events.put(ExplainerError(f"{type(error).__name__}: {first_line(error)}"))

    def _note(self, doing: str) -> None:
        if self._cancelled.is_set():
            raise Stopped
        self._doing = doing
