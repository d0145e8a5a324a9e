"""The one record that every method returns."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from llm_explainer.core.example import ClassifierInfo, Removal, Span, UnitKind
from llm_explainer.core.findings import Findings
from llm_explainer.core.records import Record, is_unset
from llm_explainer.core.versions import Versions

Scores = Sequence[float | None]
CURVE_POINTS = 20
NOISE_DEVIATIONS = 4  # of a noisy classifier's answers; about three of the difference between two of them
_Points = Annotated[tuple[float, ...], Field(min_length=CURVE_POINTS, max_length=CURVE_POINTS)]


class Unit(Span):
    """A positive score supports the target, if the method is `signed`. A score that never came is None."""

    score: float | None


class Metrics(Record):
    """An AOPC over no units is None, and so is `flip` if the decision never changes."""

    aopc: float | None
    aopc_positive: float | None
    aopc_negative: float | None
    comprehensiveness: float
    sufficiency: float
    gap: float
    flip: int | None


class Curves(Record):
    """The change that the AOPC averages, after 5%, 10%, ... of those units are removed. None if there are none."""

    all: _Points | None
    positive: _Points | None
    negative: _Points | None


class Limits(Record):
    """The highest and lowest mean fall over all orders: exact, or as far as a search of this `beam` found."""

    upper: float
    lower: float
    beam: int | None


class ByRemoval(Record):
    """`masking` is None for a classifier without a mask token. `curves` is under the `main` removal."""

    masking: Metrics | None = None
    deletion: Metrics
    curves: Curves

    @property
    def main(self) -> Metrics:
        """Under the removal that the methods themselves used."""
        return self.masking or self.deletion


class Faithfulness(ByRemoval):
    """`after_few` counts, by removal, the decisions after a few units are removed at random.

    `prediction` is Pearson's r between what the scores predict of fresh deletions and what those do. It is None if
    they change nothing, if the scores have no sign, if the figures are `rebuilt`, and from version 1 of the scorer.
    """

    prediction: float | None = None
    steps: Literal["exact", "grid"]
    random_floor: ByRemoval
    limits: Limits | None
    after_few: dict[str, dict[str, int]]
    version: int = 1  # of the scorer
    rebuilt: bool = False  # whether some points are estimates, because an old cassette lacks their answers


class Signs(Record):
    positive: int
    negative: int
    zero: int
    missing: int

    @classmethod
    def of(cls, scores: Scores) -> "Signs":
        given = [score for score in scores if score is not None]
        return cls(
            positive=sum(score > 0 for score in given),
            negative=sum(score < 0 for score in given),
            zero=given.count(0),
            missing=len(scores) - len(given),
        )


class ConversationSummary(Record):
    """What an LLM did. `faults` counts its mistakes by kind, `corrections` the requests to mend them."""

    llm: str
    answered_by: tuple[str, ...]
    scheme: str
    scheme_digest: str
    requests: int
    cached_requests: int
    input_tokens: int
    output_tokens: int
    uncached_usd: float  # what the replies cost when they were new
    probes: int
    corrections: int
    faults: dict[str, int]
    answers: dict[str, str]
    adaptations: tuple[str, ...] = ()  # how the requests were changed to suit the server


class Attribution(Record):
    """A method's own part of an Explanation."""

    scores: Scores
    signed: bool = Field(True, exclude=True)  # the explainer declares it, so a cassette need not store it
    optimises_gap: bool = Field(False, exclude=True)  # declared likewise
    score_noise: float = 0.0  # the size up to which the method cannot tell a score from 0
    findings: Findings | None = None
    details: dict[str, bool | int | float | str] = Field(default_factory=dict)
    versions: Versions = Field(default_factory=dict)
    rebuilt: bool = False
    classifier_calls: int = 0
    usd: float = 0.0
    conversation: ConversationSummary | None = None


class Explanation(Record):
    """A result of format 1 has no `threshold` and no `versions`. Version 1 of each algorithm made it."""

    format: Literal[1, 2, 3, 4, 5] = 5
    method: str
    target: str
    target_index: int
    probability: float  # here and in the findings, it is the output itself if the classifier's is no probability
    predicted: str
    threshold: float | None = None
    noise: float = 0.0  # the standard deviation of the target's log-odds between answers to this same text
    text: str
    pair: str | None
    unit: UnitKind | Literal["part"]
    units: tuple[Unit, ...]
    unread: tuple[Span, ...]
    windows: int
    signed: bool = True  # if not, a score says how much a unit matters, and not to which side
    optimises_gap: bool = False  # whether the method searched for a high gap and an early flip
    score_noise: float = 0.0  # the size up to which the method cannot tell a score from 0
    signs: Signs
    findings: Findings | None = None
    faithfulness: Faithfulness | None
    classifier_calls: int
    usd: float
    irregular_answers: dict[str, int] = Field(default_factory=dict, exclude_if=is_unset)  # of a prompt, by kind
    notes: tuple[str, ...] = Field((), exclude_if=is_unset)
    details: dict[str, bool | int | float | str]
    conversation: ConversationSummary | None
    classifier: ClassifierInfo
    seed: int
    versions: Versions = Field(default_factory=dict)
    rebuilt: bool = False  # whether the scores were found again from the answers in an old cassette

    @model_validator(mode="before")
    @classmethod
    def _declare_for_older_results(cls, data: Any) -> Any:
        """When these fields were not stored, one method had no sign, and only the search gave findings."""
        if not isinstance(data, dict):
            return data
        return {"signed": data.get("method") != "attention", "optimises_gap": bool(data.get("findings"))} | data

    @property
    def optimised_under(self) -> Removal | None:
        """The removal whose gap and flip the method optimised. Version 1 of the search masked, if it could."""
        if not self.optimises_gap:
            return None
        return self.classifier.removals[0] if self.versions.get("rank-search", 1) == 1 else "delete"

    @property
    def scores(self) -> list[float | None]:
        return [unit.score for unit in self.units]

    @property
    def noise_floor(self) -> float:
        """A score of up to this size can be the method's noise, or the classifier's."""
        return max(self.score_noise, NOISE_DEVIATIONS * self.noise)

    def to_shap(self) -> Any:
        """A `shap.Explanation` for `shap.plots`, whose base value makes the scores add up to the target's log-odds."""
        from llm_explainer.report.notebook import to_shap

        return to_shap(self)

    def _repr_html_(self) -> str:
        from llm_explainer.report.notebook import to_html

        return to_html(self)
