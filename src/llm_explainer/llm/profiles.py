"""What a model accepts, holds and costs: data that users can extend."""

from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_config_path
from pydantic import Field, JsonValue

from llm_explainer.core.chat import Usage
from llm_explainer.core.records import Record, read_toml

Rate = Annotated[float, Field(ge=0)]


class LongPrompt(Record):
    """Factors on the whole request's price when its input is `above` this many tokens."""

    above: int
    input: Rate
    output: Rate


class Price(Record):
    """US dollars per million tokens. `tiers` holds the factor for each service tier but the default."""

    input: Rate
    output: Rate
    cached: Rate | None = None
    cache_write: Rate | None = None
    long_prompt: LongPrompt | None = None
    tiers: dict[str, Rate] = Field(default_factory=dict)

    def cost(self, usage: Usage, tier: str | None = None) -> float:
        plain = max(0, usage.input - usage.cached - usage.cache_write)
        reading = plain * self.input
        reading += usage.cached * (self.input if self.cached is None else self.cached)
        reading += usage.cache_write * (self.input if self.cache_write is None else self.cache_write)
        writing = usage.output * self.output
        if self.long_prompt and usage.input > self.long_prompt.above:
            reading, writing = reading * self.long_prompt.input, writing * self.long_prompt.output
        return (reading + writing) * self.tiers.get(tier or "default", 1) / 1e6

    def worst(self, input_tokens: int, output_tokens: int, tier: str | None = None) -> float:
        """The cost at the dearest rate that can apply to the input."""
        usages = [Usage(input=input_tokens, cache_write=n, output=output_tokens) for n in (0, input_tokens)]
        return max(self.cost(usage, tier) for usage in usages)


FREE = Price(input=0, output=0)


class Profile(Record):
    aliases: tuple[str, ...] = ()
    dialect: Literal["openai", "compatible"] | None = None
    context: int | None = Field(None, gt=0)
    max_output: int | None = Field(None, gt=0)
    encoding: str | None = None
    encoding_confirmed: bool = True
    sampling: tuple[str, ...] = ("temperature", "presence_penalty", "frequency_penalty")
    body: dict[str, JsonValue] = Field(default_factory=dict)
    omit: tuple[str, ...] = ()
    tools: Literal["required", "auto", "json"] = "required"
    schemas: Literal["enforced", "prompt"] = "enforced"
    turns: Literal["any", "bridged", "alternating"] = "any"
    thinking: int = Field(0, ge=0)
    top_logprobs: int = Field(20, ge=0)
    prompt_cache: bool | None = None
    retires: date | None = None
    price: Price | None = None

    def is_called(self, name: str) -> bool:
        return any(name == alias or fnmatchcase(name, alias) for alias in self.aliases)


def find_profile(name: str, own_file: Path | None = None) -> Profile:
    """The user's entry for the model, else ours, else one that knows nothing."""
    usual = user_config_path("llm-explainer") / "llms.toml"
    for file in filter(None, [own_file, usual if usual.exists() else None]):
        if found := _entry(name, file):
            return found
    return shipped_profile(name)


def shipped_profile(name: str) -> Profile:
    return _entry(name, Path(__file__).with_name("profiles.toml")) or Profile()


def _entry(name: str, file: Path) -> Profile | None:
    profiles = {key: Profile.checked(entry, f"{file}, [{key}]") for key, entry in read_toml(file).items()}
    return profiles.get(name) or next((each for each in profiles.values() if each.is_called(name)), None)
