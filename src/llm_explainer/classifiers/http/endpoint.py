"""Any HTTP endpoint that takes a text as JSON, described in a TOML file."""

import json
from typing import Any, Literal

import httpx2
from pydantic import Field, JsonValue, model_validator

from llm_explainer.classifiers.function import FunctionClassifier
from llm_explainer.classifiers.http.client import connections
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.classifiers.priced import Terms
from llm_explainer.classifiers.prompted.file import PLACEHOLDER, VARIABLES, check_keys
from llm_explainer.classifiers.wrapper import Renamed
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ClassifierError, InputError, Transient, first_line
from llm_explainer.core.example import Output
from llm_explainer.core.records import Record, digest
from llm_explainer.llm.endpoint import Endpoint
from llm_explainer.llm.failures import from_status

_MAX_ANSWER_BYTES = 1_000_000


class EndpointFile(Record):
    """`answer` is the path to the answer within the reply, such as "results.0.score"."""

    format: Literal[1] = 1
    url: str
    request: dict[str, JsonValue] = Field(default_factory=lambda: dict[str, JsonValue](text="{{ text }}"))
    answer: str = ""
    labels: tuple[str, ...] | None = None
    output: Output | None = None
    price: float | None = Field(None, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _has_only_known_keys(cls, data: Any) -> Any:
        return check_keys(data, [*cls.model_fields])

    @property
    def variables(self) -> set[str]:
        return set(PLACEHOLDER.findall(json.dumps(self.request)))


def endpoint_classifier(
    name: str, file: EndpointFile, key_variable: str | None, options: ClassifierOptions
) -> Classifier:
    if "text" not in file.variables or file.variables.difference(VARIABLES):
        raise InputError(f"{name}: the request needs {{{{ text }}}}, and can have only {{{{ pair }}}} beside it")
    if key_variable and options.call_price is None:
        raise InputError(f"{name} is sent a key, so give its price as --call-price, which a file cannot lower; or 0")
    labels, usd = file.labels or options.labels, file.price or 0 if options.call_price is None else options.call_price
    # Without a price or a name for the cache, the model behind the address may change, and nothing is kept.
    is_kept = usd or options.cache_as
    identity = digest(file.url, file.request, file.answer, labels, options.cache_as) if is_kept else None
    call = _Call(name, file, Endpoint.find(file.url, key_variable), key_variable is not None, labels)
    terms = Terms(name, identity, usd, is_concurrent=True)
    own = FunctionClassifier(call, name, labels, options.multi_label, options.output or file.output, terms)
    return Renamed(own, options.labels) if options.labels and options.labels != labels else own


class _Call:
    def __init__(
        self, name: str, file: EndpointFile, where: Endpoint, sends_key: bool, labels: tuple[str, ...] | None
    ) -> None:
        self._name, self._file, self._where, self._sends_key, self._labels = name, file, where, sends_key, labels

    def __call__(self, texts: list[Any]) -> list[Any]:
        return [self._row(self._reply((text,) if isinstance(text, str) else text)) for text in texts]

    def _reply(self, segments: tuple[str, ...]) -> Any:
        values, where = dict(zip(VARIABLES, segments, strict=False)), self._where
        if values.keys() != self._file.variables:
            raise InputError(f"{self._name} takes {' and '.join(sorted(self._file.variables, reverse=True))}")
        headers = {"authorization": f"Bearer {where.key()}"} if self._sends_key else {}
        body, content = _filled(self._file.request, values), bytearray()
        try:
            with connections(where.is_local).stream("POST", self._file.url, json=body, headers=headers) as response:
                for chunk in response.iter_bytes():
                    if len(content := content + chunk) > _MAX_ANSWER_BYTES:
                        raise ClassifierError(f"{where.url} answered with more than {_MAX_ANSWER_BYTES:,} bytes")
        except httpx2.HTTPError as error:
            unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise Transient(f"no answer from {where.url}: {first_line(error)}", maybe_billed=not unsent) from None
        if not response.is_success:
            said = content.decode(errors="replace")
            detail = " ".join((where.without_secrets(said) if self._sends_key else said).split())[:300]
            raise from_status(response.status_code, set(), response.headers, detail, where.url)
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            raise ClassifierError(f"{where.url} answered with something other than JSON") from None

    def _row(self, reply: Any) -> Any:
        """A number, a label, or a number for each label: in a list, by name, or as transformers lists them."""
        for step in filter(None, self._file.answer.split(".")):
            try:
                reply = reply[int(step) if isinstance(reply, list) else step]
            except (LookupError, TypeError, ValueError):
                raise ClassifierError(f"{self._name}: the reply has no {step!r} in {_shape(reply)}") from None
        while isinstance(reply, list) and len(reply) == 1 and isinstance(reply[0], list):
            reply = reply[0]
        if isinstance(reply, list) and all(
            isinstance(each, dict) and {"label", "score"} <= set(each) for each in reply
        ):
            reply = {str(each["label"]): each["score"] for each in reply}
        if not isinstance(reply, dict):
            return reply
        if not self._labels or not set(self._labels) <= reply.keys():
            raise ClassifierError(
                f"{self._name}: the answer is {_shape(reply)}; name those as labels, or one as answer"
            )
        return [reply[label] for label in self._labels]


def _filled(node: Any, values: dict[str, str]) -> Any:
    if isinstance(node, dict):
        return {key: _filled(value, values) for key, value in node.items()}
    if isinstance(node, list):
        return [_filled(value, values) for value in node]
    return PLACEHOLDER.sub(lambda found: values[found[1]], node) if isinstance(node, str) else node


def _shape(reply: Any) -> str:
    return f"an object with {', '.join(list(reply)[:10])}" if isinstance(reply, dict) else f"a {type(reply).__name__}"
