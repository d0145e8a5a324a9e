"""What the code for one kind of model must offer."""

from typing import Any, Protocol

from llm_explainer.core.chat import ChatModel, Effort, Request


class Provider(ChatModel, Protocol):
    """Its `complete` makes one attempt. The cache, the retries and the cap are put around it."""

    @property
    def endpoint(self) -> str:
        """Who answers, without any secret."""

    @property
    def context(self) -> int: ...

    @property
    def max_output(self) -> int | None: ...

    @property
    def effort(self) -> Effort:
        """The most that this model does of what a step allows."""

    def body(self, request: Request) -> dict[str, Any]:
        """All that shapes the reply, for the cache's key."""

    def count(self, request: Request) -> int:
        """The request's tokens, as nearly as they can be known."""

    def bound(self, request: Request) -> int:
        """A number that the request's tokens cannot pass."""

    def check_ready(self) -> None:
        """Raises if no request could succeed."""


def fitted(request: Request, provider: Provider) -> Request:
    """The request with its cap lowered to what the model can write and has room for."""
    room = provider.context - provider.count(request)
    cap = min(request.config.max_tokens, room, provider.max_output or room)
    return request.model_copy(update={"config": request.config.model_copy(update={"max_tokens": cap})})
