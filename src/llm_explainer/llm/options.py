"""Which LLM answers, and how it is reached."""

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from llm_explainer.core.options import DeviceOptions, option
from llm_explainer.llm.endpoint import Endpoint
from llm_explainer.llm.profiles import FREE, Price

EMBEDDED = "embedded"
DEFAULT_EMBEDDED = "HuggingFaceTB/SmolLM2-135M-Instruct"
TIMEOUT, FLEX_TIMEOUT = 180, 900


class LLMOptions(DeviceOptions):
    heading = "LLM"
    llm: str | None = option(
        None,
        f"a remote model's name, {EMBEDDED}:NAME to run one in this process, or {EMBEDDED} for {DEFAULT_EMBEDDED}, "
        "which a scheme uses by default",
        "L",
        min_length=1,
    )
    base_url: str | None = option(
        None, "an OpenAI-compatible server, such as http://127.0.0.1:8080/v1", "U", repr=False
    )
    api_key_env: str | None = option(None, "the variable that holds that server's key", "VAR", repr=False)
    price: Price | None = option(None, "dollars per million tokens; 0 for your own server", "IN,OUT")
    context: int | None = option(None, "how many tokens the model holds", "TOKENS", gt=0)
    profiles: Path | None = option(None, "a TOML file of models' prices and limits", "FILE")
    flex: bool = option(False, "use the provider's slower, half-price tier")
    timeout: float | None = option(
        None, f"for each request (default: {TIMEOUT}; {FLEX_TIMEOUT} with --flex)", "SECONDS", gt=0, le=86_400
    )
    repeat: int = option(0, "another number asks again instead of reusing cached replies", "N", ge=0)
    provider: Any = Field(None, repr=False)  # an object that answers in the place of a server, such as an `Agent`

    @field_validator("price", mode="before")
    @classmethod
    def _from_rates(cls, value: Any) -> Any:
        if value is None or isinstance(value, Price | dict):
            return value
        rates = value if isinstance(value, tuple | list) else str(value).split(",")
        if len(rates) == 1 and float(rates[0]) == 0:
            return FREE
        if len(rates) not in (2, 3):
            raise ValueError("give 0, or INPUT,OUTPUT[,CACHED] in dollars per million tokens")
        return dict(zip(("input", "output", "cached"), rates, strict=False))

    @property
    def llm_name(self) -> str:
        return f"{EMBEDDED}:{DEFAULT_EMBEDDED}" if self.llm in (None, EMBEDDED) else str(self.llm)

    @property
    def is_embedded(self) -> bool:
        return self.llm_name.startswith(f"{EMBEDDED}:")

    @property
    def endpoint(self) -> str | None:
        """Which server answers. Finding out takes no key, network or profile."""
        return None if self.is_embedded else Endpoint.find(self.base_url, None).identity
