from typing import Annotated, Literal

from pydantic import Field

from llm_explainer.core.classifier import Baseline
from llm_explainer.core.records import Record

MAX_IG_STEPS = 1000


class MethodSettings(Record):
    seed: int = Field(0, ge=0, lt=2**32)
    max_calls: int = Field(500, ge=4, le=100_000)
    ig_steps: Annotated[int, Field(ge=2, le=MAX_IG_STEPS)] | Literal["auto"] = 30
    ig_baseline: Baseline = "pad"
