"""What every method of explanation offers, whether it is a baseline, the search or a scheme."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, get_args

from pydantic import field_validator

from llm_explainer.core.chat import Request, Usage
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import Ability, ClassifierInfo, UnitKind
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.options import MethodOptions, Options, Settings, option
from llm_explainer.core.probe import Probe
from llm_explainer.core.records import MAX_FILE_BYTES, read_text
from llm_explainer.core.versions import Versions
from llm_explainer.metering.meter import current_meter
from llm_explainer.metering.tape import Stage


@dataclass(frozen=True)
class PlannedRequest:
    """A request that is not in our cache. `usage.cached` is what a provider's prompt cache could hold of it."""

    request: Request
    usage: Usage


@dataclass(frozen=True)
class Estimate:
    """What one explanation will take, scoring aside. Replies that are in our cache cost nothing."""

    classifier_calls: int
    llm: str = ""
    requests: Sequence[PlannedRequest] = ()
    attempts: int = 1  # for each request, if it needs every correction
    usd: float = 0.0  # with typical replies, and no discount from the provider's prompt cache
    discounted_usd: float = 0.0  # the same, with the discount if one is expected
    generous_usd: float = 0.0  # if the LLM writes all that each step allows
    worst_usd: float = 0.0  # if it also needs every correction, and every reply runs to its cap
    largest_reservation: float = 0.0
    llm_seconds: float = 0.0
    slowest_llm_seconds: float = 0.0  # if every reply runs to its cap
    check_access: Callable[[], None] = lambda: None  # raises if the requests could not be sent, as without a key


class Explainer(ABC):
    """A method together with its options."""

    name: str  # what the user called it, and what its results are called
    identity: str  # a name that finds this same method again, even once a newer version of its files exists
    default_unit: UnitKind | None = None
    signed = True  # if not, its scores say how much a unit matters, and not to which side
    optimises_gap = False  # if so, it searches for a high gap and an early flip, which then are no independent test
    makes_edits = False  # if so, its findings have `edits`
    reads_criteria = False
    uses_llm = False  # if so, it must run where the keys and the ledger are
    waits_for_server = False  # if so, it pays to explain several texts at once
    files: Mapping[str, str] = {}  # the text of each file that defines it

    @abstractmethod
    def changed(self, **options: Any) -> "Explainer":
        """The same method, under the same name, with these options changed."""

    @abstractmethod
    def versions(self) -> Versions:
        """Of all the code that shapes its results."""

    @abstractmethod
    def signature(self) -> dict[str, Any]:
        """All else that shapes its results, apart from the seed."""

    @abstractmethod
    def check(self, classifier: ClassifierInfo) -> None:
        """Raises, before any work, if it could explain no text of this classifier."""

    @abstractmethod
    def estimate(self, probe: Probe) -> Estimate:
        """Spends nothing on an LLM."""

    @abstractmethod
    def most_calls(self, probe: Probe) -> int:
        """The classifier calls that it never passes, set-up and scoring aside."""

    @abstractmethod
    def explain(self, probe: Probe) -> Attribution: ...


USUAL_CALLS = 500


class CallBudgetOptions(MethodOptions):
    max_calls: int | None = option(
        None,
        "the most classifier calls for each of rank-search, grounded, code-edits, shap and lime, set-up included and "
        f"scoring aside (default: the search decides; {USUAL_CALLS} for shap and lime)",
        "N",
        ge=4,
        le=100_000,
    )


class CriteriaOptions(Options):
    heading = "methods"
    criteria: str | None = option(
        None,
        "what people judge such texts by, one criterion a line",
        "FILE",
        lambda name: read_text(Path(name)),
        max_length=MAX_FILE_BYTES,
    )

    @field_validator("criteria")
    @classmethod
    def _not_blank(cls, criteria: str | None) -> str | None:
        if criteria is not None and not criteria.strip():
            raise ValueError("the criteria are empty")
        return criteria


OwnOptions = TypeVar("OwnOptions", bound=MethodOptions)


class Algorithm(Explainer, Generic[OwnOptions]):
    """An explainer that is code alone. A subclass of `Algorithm[SomeOptions]` takes those options."""

    version: ClassVar[int]  # raise it whenever the same input could give other scores
    needs: ClassVar[Ability | None] = None
    can_rebuild: ClassVar[bool] = False  # whether `attribute` works on a closed probe

    def __init__(self, settings: Settings) -> None:
        self.identity, self._settings = self.name, settings
        self.options: OwnOptions = settings[self.options_type()]

    def changed(self, **options: Any) -> Explainer:
        other = type(self)(self._settings.changed(**options))
        other.name = self.name
        return other

    @abstractmethod
    def attribute(self, probe: Probe) -> Attribution:
        """The scores, and any findings or details."""

    @abstractmethod
    def calls(self, units: int) -> int:
        """About how many classifier calls a text of so many units takes."""

    @classmethod
    def options_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]

    @classmethod
    def versions(cls) -> Versions:
        return {cls.name: cls.version}

    def signature(self) -> dict[str, Any]:
        return self.options.model_dump(mode="json", exclude={"seed"})

    def check(self, classifier: ClassifierInfo) -> None:
        if self.needs and self.needs not in classifier.abilities:
            raise InputError(
                f"{self.identity} needs {self.needs}, which {classifier.name} does not give; use rank-search or shap"
            )

    def estimate(self, probe: Probe) -> Estimate:
        return Estimate(self.calls(probe.size))

    def most_calls(self, probe: Probe) -> int:
        """Its `calls` and the whole text. An algorithm that can take more says so here."""
        return self.calls(probe.size) + 1

    def explain(self, probe: Probe) -> Attribution:
        rebuild = self.attribute if self.can_rebuild else None
        name, options = f"scores of {self.identity}", [self.options]
        return run_last_stage(Stage(name, self.versions(), Attribution, self.attribute, rebuild, options), probe)


class BudgetedAlgorithm(Algorithm[CallBudgetOptions]):
    def calls(self, units: int) -> int:
        return min(self.options.max_calls or USUAL_CALLS, 1 << units)

    def most_calls(self, probe: Probe) -> int:
        return probe.allowance(self.options.max_calls, USUAL_CALLS)

    def signature(self) -> dict[str, Any]:
        """Releases before 0.4.0 stored the usual number whether or not it was given."""
        given = self.options.max_calls
        return super().signature() | {"max_calls": given or USUAL_CALLS, "max_calls_given": given is not None}


Attribute = Callable[[Probe], Attribution]


def run_last_stage(stage: Stage[Attribution], probe: Probe) -> Attribution:
    """Its output also notes the versions and the number of calls, so that a replay repeats those too."""

    def noting(attribute: Attribute) -> Attribute:
        return lambda probe: attribute(probe).model_copy(
            update={"versions": stage.versions, "classifier_calls": probe.calls, "rebuilt": probe.closed}
        )

    noted = replace(stage, compute=noting(stage.compute), rebuild=stage.rebuild and noting(stage.rebuild))
    return current_meter().tape.run(replace(noted, fits=lambda output: len(output.scores) == probe.size), probe)
