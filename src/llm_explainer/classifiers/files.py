"""A TOML file as a classifier: a prompt, or an HTTP endpoint. Which key goes where is for the flags to say."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import InputError
from llm_explainer.core.records import read_toml
from llm_explainer.llm.endpoint import Endpoint
from llm_explainer.llm.options import EMBEDDED, LLMOptions

if TYPE_CHECKING:
    from llm_explainer.classifiers.prompted.file import PromptFile

CONNECTION = ("base_url", "api_key_env", "price", "context", "profiles", "flex", "timeout", "repeat")


def is_classifier_file(model: object) -> bool:
    return isinstance(model, str | os.PathLike) and str(model).lower().endswith(".toml")


def is_embedded_prompt(name: str) -> bool:
    return str(read_toml(Path(name)).get("llm")).partition(":")[0] == EMBEDDED


def with_connection(model: object, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the LLM's flags also given to a file's server. If no `llm` is named, they are its alone."""
    if not is_classifier_file(model) or options.get("connection") is not None:
        return dict(options)
    given = {name: options[name] for name in CONNECTION if options.get(name) is not None}
    if explaining := options.get("llm") or options.get("llms"):
        return {**options, "connection": given | {"llm": explaining}}
    return {name: value for name, value in options.items() if name not in CONNECTION} | {"connection": given}


def from_file(name: str, options: ClassifierOptions) -> Classifier:
    data, flags = read_toml(Path(name)), options.connection or {}
    for key in {"url", "base_url"} & data.keys():
        if not str(data[key]).lower().startswith(("http://", "https://")):
            raise InputError(f"{name}: {key} must start with http:// or https://")
    if "url" in data or ("request" in data and "prompt" not in data):
        from llm_explainer.classifiers.http.endpoint import EndpointFile, endpoint_classifier

        endpoint = EndpointFile.checked(data, name)
        return endpoint_classifier(name, endpoint, _key_variable(name, endpoint.url, flags), options)
    from llm_explainer.classifiers.prompted.classifier import PromptClassifier
    from llm_explainer.classifiers.prompted.file import PromptFile
    from llm_explainer.classifiers.prompted.remote import RemoteJudge

    file = PromptFile.checked(data, name)
    if options.call_price is not None or options.cache_as or options.multi_label:
        raise InputError("a prompt has one answer, and is cached and priced by its tokens; leave those options out")
    if not (named := LLMOptions(llm=file.llm)).is_embedded:
        return PromptClassifier(name, file, RemoteJudge(file, _llm_options(name, file, flags)))
    from llm_explainer.classifiers.prompted.embedded import EmbeddedJudge, open_model

    if file.base_url or (flags.get("base_url") and "llm" not in flags):
        raise InputError(f"{name}: an {EMBEDDED} LLM runs in this process, and takes no base URL")
    model = open_model(named.llm_name.partition(":")[2], options.device, options.precision or "fp32")
    return PromptClassifier(name, file, EmbeddedJudge(model, file.names))


def _llm_options(name: str, file: "PromptFile", flags: Mapping[str, Any]) -> LLMOptions:
    """Flags that describe another LLM lend the prompt only their key, and only if it is for the same server."""
    is_own = flags.get("llm", file.llm) == file.llm
    given = {key: value for key, value in flags.items() if is_own or key in ("profiles", "timeout")}
    address = (given.get("base_url") if "llm" not in flags else None) or file.base_url or given.get("base_url")
    given |= {"llm": file.llm, "base_url": address, "api_key_env": _key_variable(name, address, flags)}
    if "llm" in flags:
        given.pop("repeat", None)
    # With a price that is too low, the cap would not hold. So a file's counts only where no key is sent.
    if file.price is not None and Endpoint.find(address, given["api_key_env"]).key_variable and "price" not in given:
        raise InputError(f"{name}: a file cannot set the price of requests that carry your key; give it as --price")
    own = {key: value for key in ("price", "context") if (value := getattr(file, key)) is not None}
    return LLMOptions.checked(own | given, name)


def _key_variable(name: str, address: str | None, flags: Mapping[str, Any]) -> str | None:
    """The key of --api-key-env goes to the address of --base-url, and to no other."""
    if (variable := flags.get("api_key_env")) is None:
        return None
    allowed, wanted = Endpoint.find(flags.get("base_url"), variable), Endpoint.find(address, None)
    if f"{wanted.identity}/".startswith(f"{allowed.identity}/") and "/.." not in wanted.identity.replace("%2", "/.."):
        return str(variable)
    if "llm" in flags:
        return None
    raise InputError(
        f"{name} cannot choose where the key in {variable} is sent; to allow it, give --base-url {wanted.url}"
    )
