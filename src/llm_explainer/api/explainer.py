"""Running one method on one probe, and scoring it."""

from collections.abc import Sequence
from dataclasses import dataclass

from llm_explainer.api.methods import Chosen
from llm_explainer.api.options import Settings
from llm_explainer.core.errors import BudgetError
from llm_explainer.core.explanation import Attribution, Explanation, Signs, Unit
from llm_explainer.core.probe import Probe, Progress, silent
from llm_explainer.engine.estimate import estimate
from llm_explainer.engine.loop import converse, summarise
from llm_explainer.engine.mask_tool import measurer
from llm_explainer.engine.scheme import Scheme
from llm_explainer.faithfulness.metrics import score
from llm_explainer.llm.budget import dollars
from llm_explainer.llm.cache import Store
from llm_explainer.llm.chat import ChatModel
from llm_explainer.llm.connect import LLM
from llm_explainer.methods.registry import METHODS


@dataclass(frozen=True)
class Speaker:
    """The LLM as the engine needs it, live or replayed."""

    name: str
    model: ChatModel
    store: Store | None = None


def check_affordable(schemes: Sequence[Scheme], probe: Probe, llm: LLM, settings: Settings) -> None:
    """Refuse, before any work, what would not fit the LLM's context or the user's cap."""
    estimates = [estimate(scheme, probe, llm, settings.call.criteria) for scheme in schemes]
    if any(each.requests for each in estimates):
        llm.provider.check_ready()
    if (usd := sum(each.usd for each in estimates)) > settings.llm.max_cost:
        raise BudgetError(
            f"{' and '.join(scheme.name for scheme in schemes)} with {llm.name} would cost about {dollars(usd)}, "
            f"above the cap of {dollars(settings.llm.max_cost)}; nothing was spent; raise --max-cost to allow it"
        )


def explain_with(method: Chosen, shared: Probe, speaker: Speaker | None, settings: Settings) -> Explanation:
    name = method if isinstance(method, str) else method.name
    progress = settings.call.progress or silent
    probe = shared.fork(_prefixed(progress, name))
    probe.progress("starting")
    if isinstance(method, str):
        attribution = METHODS[method].run(probe, settings.method)
    else:
        assert speaker is not None
        dialogue = converse(method, probe, speaker.model, measurer(probe, speaker.store), settings.call.criteria)
        attribution = summarise(dialogue, speaker.name)
    return _record(name, attribution, probe.calls, shared.fork(_prefixed(progress, f"scoring {name}")), settings)


def _prefixed(progress: Progress, name: str) -> Progress:
    return lambda message: progress(f"{name}: {message}")


def _record(name: str, attribution: Attribution, calls: int, probe: Probe, settings: Settings) -> Explanation:
    example, scores, seed = probe.example, attribution.scores, settings.method.seed
    labels = example.classifier.labels
    return Explanation(
        method=name,
        target=labels[probe.target],
        target_index=probe.target,
        probability=float(probe.probability(probe.original())),
        predicted=labels[int(probe.original().argmax())],
        text=example.source.text,
        pair=example.source.pair,
        unit=example.source.unit,
        units=tuple(Unit(**dict(span), score=value) for span, value in zip(example.units, scores, strict=True)),
        unread=example.unread,
        windows=max(1, len(example.windows)),
        signs=Signs.of(scores),
        faithfulness=score(probe, scores, exact=settings.call.exact, seed=seed) if settings.call.score else None,
        classifier_calls=calls,
        usd=attribution.usd,
        details=attribution.details,
        conversation=attribution.conversation,
        classifier=example.classifier,
        seed=seed,
    )
