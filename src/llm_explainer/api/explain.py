"""Explaining one text: live, recorded or replayed."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from llm_explainer.api.options import EXPLAIN_OPTIONS, RECORDED_OPTIONS, SingleTextOptions
from llm_explainer.classifiers.loading import Model, classifier_loader, is_address
from llm_explainer.core.errors import BudgetError, InputError
from llm_explainer.core.example import TextInput
from llm_explainer.core.explanation import Explanation
from llm_explainer.core.options import Settings, given_in
from llm_explainer.core.probe import Probe
from llm_explainer.core.progress import ProgressOptions
from llm_explainer.core.records import Record
from llm_explainer.core.target import TargetOptions, resolve_target
from llm_explainer.explainers import registry
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.explainers.registry import DEFAULT_METHOD, MethodName
from llm_explainer.explainers.results import attribute, scored
from llm_explainer.explainers.schemes.scheme import shipped
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.cassette import Cassette, check_writable
from llm_explainer.metering.format_1_player import Format1Player
from llm_explainer.metering.ledger import Ledger, Payer, dollars
from llm_explainer.metering.meter import CAP_FOR_ONE_TEXT, Meter, MeterOptions, current_meter
from llm_explainer.metering.player import Player
from llm_explainer.metering.recorder import Recorder
from llm_explainer.metering.tape import Stage, Tape


def explain(text: str, model: Model | None = None, method: MethodName = DEFAULT_METHOD, **options: Any) -> Explanation:
    """Explain the classifier's decision on `text` by one method, and score the explanation.

    `model` is anything that `load_classifier` takes; one given by name or folder stays loaded.
    `method` is a baseline, a scheme as NAME or NAME@VERSION, or a scheme's folder.
    The options are the flags of `llm-explainer explain --help`, with `_` for `-`. None means the default.
    """
    if not isinstance(method, str | os.PathLike):
        raise InputError("explain takes one method; explain_each takes several")
    return explain_each(text, model, [method], **options)[0]


def explain_each(
    text: str, model: Model | None = None, methods: Sequence[MethodName] | None = None, **options: Any
) -> list[Explanation]:
    """Like `explain` for several methods, which share their units, the classifier's answers and one cap.

    By default: the default scheme, SHAP, and IG or, for a classifier without gradients, occlusion.
    """
    settings = Settings(EXPLAIN_OPTIONS, options)
    single = settings[SingleTextOptions]
    tape = _player(single.replay) if single.replay else Recorder() if single.record else Tape()
    settings = settings.with_defaults(**tape.defaults)
    explainers = registry.find_explainers([DEFAULT_METHOD] if methods is None else methods, settings)
    return _explain_all(text, model, explainers, settings, tape, add_baselines=methods is None)


def replay(cassette: str | os.PathLike[str], methods: Sequence[MethodName] | None = None) -> list[Explanation]:
    """Run a cassette's text, methods and options again, with no network, key or model."""
    player = _player(Path(cassette))
    recorded, source = player.cassette.methods, player.cassette.example.source
    for identity in () if methods else recorded.values():  # a cassette does not get to choose which folders are read
        if identity not in registry.ALGORITHMS and identity.partition("@")[0] not in shipped():
            raise InputError(f"{cassette} was recorded with the scheme folder {identity!r}; name it with --method")
    allowed = {name for group in RECORDED_OPTIONS for name in group.model_fields}
    options = {name: value for name, value in player.cassette.options.items() if name in allowed}
    options |= {"pair": source.pair, "unit": source.unit, "windows": source.by_windows}
    settings = Settings(EXPLAIN_OPTIONS, options | {"replay": cassette})
    explainers = []
    for name in [os.fspath(name) for name in methods] if methods else recorded:
        identity = recorded.get(name, name) if name in shipped() or not methods else name
        explainers.append(registry.find_explainer(identity, settings))
        explainers[-1].name = name
    if not explainers:
        raise InputError(f"{cassette} names no method")
    return _explain_all(source.text, None, explainers, settings, player, add_baselines=False)


def probe_for(text: str, model: Model | None, explainers: Sequence[Explainer], settings: Settings) -> Probe:
    target = settings[TargetOptions]
    unit = target.unit or registry.default_unit(explainers)
    source = TextInput.of_user(text, settings[SingleTextOptions].pair, unit, target.windows)
    name = os.fspath(model) if isinstance(model, str | os.PathLike) and not is_address(model) else None
    classifier = current_meter().tape.classifier(name, lambda: classifier_loader(model, settings)())
    example = classifier.encode(source)
    return Probe.for_target(classifier, example, resolve_target(example.classifier, target), target.threshold)


def _player(path: Path) -> Player:
    cassette = Cassette.load(path)
    return (Format1Player if cassette.cassette == 1 else Player)(path, cassette)


def _explain_all(
    text: str, model: Model | None, explainers: list[Explainer], settings: Settings, tape: Tape, *, add_baselines: bool
) -> list[Explanation]:
    single, money = settings[SingleTextOptions], settings[MeterOptions]
    if single.record:
        check_writable(single.record)
    # What is paid before the first method starts, such as for the whole text, counts as that method's.
    with (
        closing(Ledger(CAP_FOR_ONE_TEXT if money.max_cost is None else money.max_cost)) as ledger,
        closing(Cache(money.cache_folder if single.cache else None)) as cache,
        Meter(ledger, cache, tape).opened(payer=_payer(0, explainers[0])),
    ):
        probe = probe_for(text, model, explainers, settings)
        if add_baselines:
            explainers = explainers + registry.default_baselines(probe.example.classifier, settings)
        for explainer in explainers:
            settings[ProgressOptions].progress(f"preparing {explainer.name}")
            explainer.check(probe.example.classifier)
        if not single.replay:
            _check_affordable(explainers, probe, ledger)
        results = [_explain_one(each, probe, settings, _payer(n, each)) for n, each in enumerate(explainers)]
    if single.record and isinstance(tape, Recorder):
        methods = {explainer.name: explainer.identity for explainer in explainers}
        options = given_in(settings[group] for group in RECORDED_OPTIONS)
        tape.cassette(probe.example, methods, options).save(single.record)
    return results


def _payer(place: int, explainer: Explainer) -> Payer:
    """A method can be named twice, and then only the first pays."""
    return Payer("", f"{place + 1}. {explainer.name}")


def _check_affordable(explainers: Sequence[Explainer], probe: Probe, ledger: Ledger) -> None:
    """Refuse, before any work, what would not fit the LLM's context or the user's cap."""
    estimates = [(explainer.name, explainer.estimate(probe)) for explainer in explainers]
    for _, estimate in estimates:
        estimate.check_access()
    paid = [(name, estimate) for name, estimate in estimates if estimate.usd]
    if paid and (usd := sum(estimate.usd for _, estimate in paid)) > ledger.cap - ledger.committed:
        spent = dollars(ledger.committed) if ledger.committed else "nothing"
        raise BudgetError(
            f"{' and '.join(name for name, _ in paid)} with {paid[0][1].llm} would cost about {dollars(usd)}, "
            f"above the cap of {dollars(ledger.cap)}; {spent} was spent; raise --max-cost to allow it"
        )


class _Cost(Record):
    usd: float


def _explain_one(explainer: Explainer, probe: Probe, settings: Settings, payer: Payer) -> Explanation:
    progress = settings[ProgressOptions].progress
    with current_meter().opened(payer=payer) as meter:
        meter.tape.begin(explainer.identity)
        attribution = attribute(explainer, probe, progress)
        result = scored(explainer.name, attribution, probe, settings[ScoringOptions], progress)
    # A replay spends nothing. It shows the recorded cost or, failing that, the cost of the recorded replies.
    cost = Stage("cost", {}, _Cost, lambda _: _Cost(usd=meter.ledger.spent_by(payer) or result.usd), inputs=payer)
    return result.model_copy(update={"usd": meter.tape.run(cost, probe).usd})
