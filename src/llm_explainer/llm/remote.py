"""OpenAI, or any server that speaks its API, through the OpenAI SDK."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from llm_explainer.core.chat import Effort, Reply, ReplyGrammar, Request
from llm_explainer.core.errors import AccountError, LLMError, Transient, first_line
from llm_explainer.core.hosts import is_loopback
from llm_explainer.core.records import digest
from llm_explainer.llm.endpoint import Endpoint
from llm_explainer.llm.failures import from_status
from llm_explainer.llm.profiles import Profile
from llm_explainer.llm.tokens import TokenCounter
from llm_explainer.llm.wire import parse_reply, request_body

if TYPE_CHECKING:
    import httpx2
    import openai

MAX_REPLY_BYTES = 16_000_000
_CONNECT_SECONDS = 10
_ERROR_CHUNKS = 32  # of up to 64 kB
_HARMLESS_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type"}


@dataclass
class RemoteModel:
    name: str
    where: Endpoint
    profile: Profile
    context: int
    timeout: float
    tier: str | None = None
    effort: Effort = "most"

    def __post_init__(self) -> None:
        self._counter = TokenCounter(self.profile)

    @property
    def endpoint(self) -> str:
        return self.where.url

    def count(self, request: Request) -> int:
        return self._counter.count(request)

    def bound(self, request: Request) -> int:
        return self._counter.bound(request)

    def body(self, request: Request) -> dict[str, Any]:
        body = request_body(request, self.name, self.profile)
        if self.tier:
            body["service_tier"] = self.tier
        if self.where.is_openai:  # routes one conversation's requests to the machine that has its prefix
            body["prompt_cache_key"] = digest(body["messages"][:2])[:32]
        return body

    def check_ready(self) -> None:
        self.where.key()

    def complete(self, request: Request, grammar: ReplyGrammar) -> Reply:
        import httpx2
        import openai

        body, content = self.body(request), bytearray()
        try:
            create = self._client.chat.completions.with_streaming_response.create
            with create(model=body.pop("model"), messages=[], extra_body=body) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise LLMError(f"{self.endpoint} answered with more than {MAX_REPLY_BYTES:,} bytes")
        except openai.APIStatusError as error:
            raise self._failure(error) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            cause = self.where.without_secrets(first_line(error.__cause__ or error))
            raise Transient(f"no answer from {self.endpoint}: {cause}", maybe_billed=not unsent) from None
        reply = parse_reply(bytes(content), self.name)
        if reply is None:
            raise Transient(f"{self.endpoint} answered with something that is no chat completion", maybe_billed=True)
        return reply

    def _failure(self, error: "openai.APIStatusError") -> LLMError:
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        detail = " ".join(self.where.without_secrets(str(said or "no detail")).split())[:300]
        status, variable = error.status_code, self.where.key_variable
        failure = from_status(status, {str(error.code), str(error.type)}, error.response.headers, detail, self.endpoint)
        if status == 401:
            advice = f"check {variable}" if variable else "none was sent: name its variable with --api-key-env"
            return AccountError(f"{failure}; {advice}")
        if status == 404 and self.profile.retires:
            return AccountError(f"{failure}; {self.name} was announced to retire on {self.profile.retires}")
        return failure

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import httpx2
        import openai

        where, key = self.where, self.where.key()

        def send_only_our_key(request: "httpx2.Request") -> None:
            # The SDK adds headers from several OPENAI_* variables, which are meant for OpenAI alone.
            for name in request.headers.keys() - _HARMLESS_HEADERS:
                if not name.startswith(("user-agent", "x-stainless-")):
                    del request.headers[name]
            if key:
                request.headers["authorization"] = f"Bearer {key}"

        return openai.OpenAI(
            api_key=key or "none",
            base_url=where.url,
            default_query=where.query,
            max_retries=0,  # the SDK's own retries would be invisible to the budget
            timeout=httpx2.Timeout(self.timeout, connect=_CONNECT_SECONDS),
            http_client=httpx2.Client(
                event_hooks={"request": [] if where.is_openai else [send_only_our_key], "response": [_shorten_error]},
                trust_env=not is_loopback(httpx2.URL(where.url).host),
            ),
        )


def _shorten_error(response: "httpx2.Response") -> None:
    """The SDK reads an error's body to its end, however long, and we quote only its start."""
    import httpx2

    if not response.is_success and isinstance(response.stream, httpx2.SyncByteStream):
        with closing(response.stream) as stream:
            response.stream = httpx2.ByteStream(b"".join(islice(stream, _ERROR_CHUNKS)))
