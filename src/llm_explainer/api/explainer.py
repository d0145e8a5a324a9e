"""Running one method on one probe, and scoring it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from llm_explainer.api.methods import Chosen
from llm_explainer.api.options import Settings
from llm_explainer.core.errors import BudgetError
from llm_explainer.core.explanation import Attribution, Explanation, Signs, Unit
from llm_explainer.core.probe import Probe, Progress, silent
from llm_explainer.engine.bench import Bench
from llm_explainer.engine.ending import summarise
from llm_explainer.engine.estimate import estimate
from llm_explainer.engine.loop import converse
from llm_explainer.engine.scheme import Scheme
from llm_explainer.faithfulness.limits import find_limits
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
    estimates = [estimate(scheme, probe, llm, settings.call.criteria, settings.method) for scheme in schemes]
    if any(each.typical for each in estimates):
        llm.provider.check_ready()
    if (usd := sum(each.usd() for each in estimates)) > settings.llm.max_cost:
        raise BudgetError(
            f"{' and '.join(scheme.name for scheme in schemes)} with {llm.name} would cost about {dollars(usd)}, "
            f"above the cap of {dollars(settings.llm.max_cost)}; nothing was spent; raise --max-cost to allow it"
        )


def attribute(method: Chosen, shared: Probe, speaker: Speaker | None, settings: Settings) -> Attribution:
    probe = shared.fork(_progress(settings, name_of(method)))
    probe.progress("starting")
    if isinstance(method, str):
        attribution = METHODS[method].run(probe, settings.method)
    else:
        assert speaker is not None
        dialogue = converse(method, Bench(probe, settings.method, speaker.store), speaker.model, settings.call.criteria)
        attribution = summarise(dialogue, speaker.name)
    return replace(attribution, classifier_calls=probe.calls)


def scored(name: str, attribution: Attribution, shared: Probe, settings: Settings) -> Explanation:
    probe = shared.fork(_progress(settings, f"scoring {name}"))
    example, scores, seed = probe.example, attribution.scores, settings.method.seed
    call = settings.call
    limits = find_limits(probe, call.beam) if call.score and (call.normalise or call.beam) else None
    return Explanation(
        method=name,
        target=example.classifier.labels[probe.target],
        target_index=probe.target,
        probability=float(probe.probability(probe.original())),
        predicted=probe.decision(probe.original()),
        text=example.source.text,
        pair=example.source.pair,
        unit=example.source.unit,
        units=tuple(Unit(**vars(span), score=value) for span, value in zip(example.units, scores, strict=True)),
        unread=example.unread,
        windows=max(1, len(example.windows)),
        signs=Signs.of(scores),
        findings=attribution.findings,
        faithfulness=score(probe, scores, exact=call.exact, seed=seed, limits=limits) if call.score else None,
        classifier_calls=attribution.classifier_calls,
        usd=attribution.usd,
        details=attribution.details,
        conversation=attribution.conversation,
        classifier=example.classifier,
        seed=seed,
    )


def name_of(method: Chosen) -> str:
    return method if isinstance(method, str) else method.name


def _progress(settings: Settings, name: str) -> Progress:
    progress = settings.call.progress or silent
    return lambda message: progress(f"{name}: {message}")
