"""How a classifier is loaded and served."""

from typing import Any

from pydantic import Field

from llm_explainer.core.example import Output, Precision
from llm_explainer.core.options import DeviceOptions, Options, comma_list, option


class ClassifierOptions(DeviceOptions):
    heading = "classifier"
    precision: Precision | None = option(None, "default: fp32; the others are faster but noisier")
    labels: tuple[str, ...] | None = option(
        None, "names for the classifier's columns, or a zero-shot model's candidates", "A,B", comma_list
    )
    output: Output | None = option(None, "what the classifier answers with (default: found out, or a probability)")
    multi_label: bool | None = option(None, "whether a text can have several labels, or none (default: found out)")
    call_price: float | None = option(
        None, "what a function or server charges for each text; --max-cost then caps it", "USD", ge=0
    )
    cache_as: str | None = option(
        None, "keep its answers in the cache under this name; change the name when it changes", "NAME", min_length=1
    )
    connection: dict[str, Any] | None = Field(None, repr=False)  # the LLM's flags, for a prompt file's server


class ServerOptions(Options):
    heading = "server"
    host: str = option("127.0.0.1", "any address but loopback needs LLM_EXPLAINER_TOKEN", "H")
    port: int = option(8765, "0 takes a free one", "P")
