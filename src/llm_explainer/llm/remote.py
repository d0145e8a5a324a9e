"""OpenAI, or any server that speaks its API, through the OpenAI SDK."""

from contextlib import closing
from copy import copy
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from llm_explainer.core.chat import Effort, Reply, ReplyGrammar, Request
from llm_explainer.core.errors import AccountError, LLMError, Transient, first_line
from llm_explainer.core.hosts import is_loopback
from llm_explainer.core.records import digest
from llm_explainer.llm.catalogue import find_listing, provider_at
from llm_explainer.llm.endpoint import Endpoint
from llm_explainer.llm.failures import NoSuchModel, Unsupported, from_status
from llm_explainer.llm.profiles import Profile
from llm_explainer.llm.remedies import Remedy
from llm_explainer.llm.tokens import TokenCounter
from llm_explainer.llm.wire import parse_reply, request_body, trimmed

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
    remedies: tuple[Remedy, ...] = ()  # those that the profile has been given, in order

    def __post_init__(self) -> None:
        self._counter = TokenCounter(self.profile)

    @property
    def endpoint(self) -> str:
        return self.where.url

    @property
    def max_output(self) -> int | None:
        return self.profile.max_output

    def with_remedy(self, remedy: Remedy) -> "RemoteModel":
        other = copy(self)  # which shares the client
        other.profile, other.remedies = self.profile.model_copy(update=remedy.changes), (*self.remedies, remedy)
        return other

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

    def sent_body(self, request: Request) -> dict[str, Any]:
        return trimmed(self.body(request), self.profile)

    def check_ready(self) -> None:
        is_foreign = self.where.is_openai and not find_listing(self.name, provider_at(self.where.identity))
        if is_foreign and (listing := find_listing(self.name, None)):
            raise AccountError(
                f"{self.name} is a model of {listing.provider.name}, not of OpenAI; give that provider's "
                "OpenAI-compatible address as --base-url, and its key's variable as --api-key-env"
            )
        self.where.key()

    def complete(self, request: Request, grammar: ReplyGrammar) -> Reply:
        import httpx2
        import openai

        body, content = self.sent_body(request), bytearray()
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
        body = error.body[0] if isinstance(error.body, list) and error.body else error.body  # Gemini sends a list
        for key in ("error", "message"):
            body = body.get(key, body) if isinstance(body, dict) else body
        detail = " ".join(self.where.without_secrets(str(body or "no detail")).split())[:300]
        status, variable = error.status_code, self.where.key_variable
        failure = from_status(status, {str(error.code), str(error.type)}, error.response.headers, detail, self.endpoint)
        if status == 401:
            advice = f"check {variable}" if variable else "none was sent: name its variable with --api-key-env"
            return AccountError(f"{failure}; {advice}")
        if isinstance(failure, NoSuchModel):
            return NoSuchModel(f"{failure}; {self._why_missing()}")
        if isinstance(failure, Unsupported) and (own := [name for name in self.profile.body if name in detail]):
            return Unsupported(f"{failure}; change {own[0]} in the body of the profile of {self.name}", detail)
        return failure

    def _why_missing(self) -> str:
        if (retires := self.profile.retires) is None:
            return f"check the name {self.name!r} and the base URL, and that the model has not been retired"
        if date.today() < retires:
            return f"{self.name} was announced to retire on {retires}"
        return f"{self.name} was announced to retire on {retires}, so it is gone: choose another --llm"

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import httpx2
        import openai

        self.check_ready()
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
