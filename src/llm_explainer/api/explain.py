"""Explaining one text: live, recorded or replayed."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import Field

from llm_explainer.api.affording import check_affordable, within_cap
from llm_explainer.api.options import EXPLAIN_OPTIONS, RECORDED_OPTIONS, SingleTextOptions
from llm_explainer.classifiers.files import with_connection
from llm_explainer.classifiers.loading import Model, classifier_loader, is_address
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import BudgetError, CallLimitReached, InputError
from llm_explainer.core.explanation import Explanation
from llm_explainer.core.options import Settings, given_in, option_names
from llm_explainer.core.probe import Probe
from llm_explainer.core.progress import ProgressOptions
from llm_explainer.core.records import Record, is_unset
from llm_explainer.core.target import EVERY_LABEL, TargetOptions, is_every_label, resolve_target
from llm_explainer.explainers import registry
from llm_explainer.explainers.explainer import CallBudgetOptions, Explainer
from llm_explainer.explainers.fitting import (
    Work,
    fit_to_limit,
    note_on_fit,
)
from llm_explainer.explainers.registry import MethodName
from llm_explainer.explainers.results import attribute, scored
from llm_explainer.explainers.schemes.scheme import shipped
from llm_explainer.explainers.search.rank_search import DEAR_CALLS
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.calls import CallLimit
from llm_explainer.metering.cassette import Cassette, check_writable
from llm_explainer.metering.format_1_player import Format1Player
from llm_explainer.metering.ledger import Ledger, Payer
from llm_explainer.metering.meter import CAP_FOR_ONE_TEXT, Meter, MeterOptions, current_meter
from llm_explainer.metering.player import Player
from llm_explainer.metering.recorder import Recorder
from llm_explainer.metering.tape import Stage, Tape


def explain(text: str, model: Model | None = None, method: MethodName | None = None, **options: Any) -> Explanation:
    """Explain the classifier's decision on `text` by one method, and score the explanation.

    `model` is anything that `load_classifier` takes; one given by name or folder stays loaded.
    `method` is a baseline, a scheme as NAME or NAME@VERSION, or a scheme's folder. By default it is rank-search, or
    grounded if an `llm` or `criteria` are given; in a replay, it is what was recorded.
    The options are the flags of `llm-explainer explain --help`, with `_` for `-`. None means the default.
    """
    if not isinstance(method, str | os.PathLike | None):
        raise InputError("explain takes one method; explain_each takes several")
    settings, tape = _begin(model, options)
    if method is None:
        names = _default_methods(settings, tape)
        method = registry.WITH_LLM if registry.WITH_LLM in names else names[0]
    return _explain_all(text, model, _find([method], settings, tape), settings, tape, one_label=True)[0]


def explain_each(
    text: str, model: Model | None = None, methods: Sequence[MethodName] | None = None, **options: Any
) -> list[Explanation]:
    """Like `explain` for several methods, which share their units, the classifier's answers and the limits.

    With `target="all"` there is a result for each label and method, the likeliest label first.
    """
    settings, tape = _begin(model, options)
    explainers = _find(_default_methods(settings, tape) if methods is None else methods, settings, tape)
    return _explain_all(text, model, explainers, settings, tape)


def replay(cassette: str | os.PathLike[str], methods: Sequence[MethodName] | None = None) -> list[Explanation]:
    """Run a cassette's text, methods and options again, with no network, key or model."""
    player = _player(Path(cassette))
    recorded, source = player.cassette.methods, player.cassette.example.source
    if not methods:
        _check_can_be_found(player, recorded.values())
    allowed = option_names(RECORDED_OPTIONS)
    options = {name: value for name, value in player.cassette.options.items() if name in allowed}
    options |= {"pair": source.pair, "unit": source.unit, "windows": source.by_windows}
    settings = Settings(EXPLAIN_OPTIONS, options | {"replay": cassette})
    explainers = []
    for name in [os.fspath(name) for name in methods] if methods else recorded:
        identity = recorded.get(name, name) if name in shipped() or not methods else name
        explainers.append(registry.find_explainer(identity, settings))
        explainers[-1].name = name
    return _explain_all(source.text, None, explainers, settings, player)


def probe_for(text: str, model: Model | None, explainers: Sequence[Explainer], settings: Settings) -> Probe:
    target = settings[TargetOptions]
    unit = target.unit or registry.default_unit(explainers)
    source = target.source(text, settings[SingleTextOptions].pair, unit)
    name = os.fspath(model) if isinstance(model, str | os.PathLike) and not is_address(model) else None
    limits = settings[CallBudgetOptions].max_calls, settings[MeterOptions].call_limit
    budget = min(filter(None, limits), default=None)

    def load() -> Classifier:
        classifier, ledger = classifier_loader(model, settings, budget)(), current_meter().ledger
        if (price := classifier.call_price(source.segments)) is None:
            return classifier
        affordable = int(ledger.cap / price.expected) if price.expected else DEAR_CALLS
        return classifier.for_budget(min(budget or DEAR_CALLS, affordable))

    classifier = current_meter().tape.classifier(name, load)
    example = classifier.encode(source)
    return Probe.for_target(classifier, example, resolve_target(example.classifier, target), target.threshold)


def _begin(model: Model | None, options: Mapping[str, Any]) -> tuple[Settings, Tape]:
    settings = Settings(EXPLAIN_OPTIONS, with_connection(model, options))
    single = settings[SingleTextOptions]
    if not single.replay:
        return settings, Recorder() if single.record else Tape()
    player = _player(single.replay)
    if settings[MeterOptions].call_limit:  # a replay makes no call, but the limit has set the recorded budget
        settings = settings.changed(call_limit=None, max_calls=player.cassette.options.get("max_calls"))
    if player.cassette.example.call_price:  # and so can the cap have done
        recorded = player.cassette.options
        settings = settings.changed(**{name: recorded[name] for name in ("max_calls", "score") if name in recorded})
    return settings.with_defaults(**player.defaults), player


def _find(names: Sequence[MethodName], settings: Settings, tape: Tape) -> list[Explainer]:
    """In a replay, a shipped scheme's name stands for the version that was recorded."""
    explainers, recorded = (
        registry.find_explainers(names, settings),
        tape.cassette.methods if isinstance(tape, Player) else {},
    )
    for place, name in enumerate([explainer.name for explainer in explainers]):
        if name in shipped() and recorded.get(name, "").startswith(f"{name}@"):
            explainers[place] = registry.find_explainer(recorded[name], settings)
            explainers[place].name = name
    return explainers


def _default_methods(settings: Settings, tape: Tape) -> list[str]:
    if not isinstance(tape, Player):
        return [registry.default_method(settings)]
    _check_can_be_found(tape, tape.cassette.methods)
    return list(tape.cassette.methods)


def _check_can_be_found(player: Player, names: Collection[str]) -> None:
    """A cassette does not get to choose which folders are read."""
    if not names:
        raise InputError(f"{player.path} names no method")
    for name in names:
        if name not in registry.ALGORITHMS and name.partition("@")[0] not in shipped():
            raise InputError(f"{player.path} was recorded with the scheme folder {name!r}; name it with --method")


def _player(path: Path) -> Player:
    cassette = Cassette.load(path)
    return (Format1Player if cassette.cassette == 1 else Player)(path, cassette)


def _explain_all(
    text: str,
    model: Model | None,
    explainers: Sequence[Explainer],
    settings: Settings,
    tape: Tape,
    *,
    one_label: bool = False,
) -> list[Explanation]:
    single, money = settings[SingleTextOptions], settings[MeterOptions]
    with (
        closing(Ledger(CAP_FOR_ONE_TEXT if money.max_cost is None else money.max_cost)) as ledger,
        closing(Cache(money.cache_folder if single.cache else None)) as cache,
    ):
        meter = Meter(ledger, cache, tape, money.new_pace(), payer=Payer("", ""), calls=CallLimit(money.call_limit))
        return explain_under(meter, text, model, explainers, settings, one_label=one_label)


def explain_under(
    meter: Meter,
    text: str,
    model: Model | None,
    explainers: Sequence[Explainer],
    settings: Settings,
    *,
    one_label: bool = False,
) -> list[Explanation]:
    """The meter's payer names the document."""
    single = settings[SingleTextOptions]
    if single.record:
        check_writable(single.record)
    # A method can be named twice, and then only the first pays.
    payers = [Payer(meter.payer.document, f"{place}. {each.name}") for place, each in enumerate(explainers, 1)]
    # What is paid before the first method starts, such as for the whole text, counts as that method's.
    with meter.opened(payer=payers[0]):
        probe = probe_for(text, model, explainers, settings)
        if one_label and is_every_label(probe.example.classifier, settings[TargetOptions]):
            raise InputError(f'explain gives one result; for the target "{EVERY_LABEL}", call explain_each')
        for explainer in explainers:
            settings[ProgressOptions].progress(f"preparing {explainer.name}")
            explainer.check(probe.example.classifier)
        work = Work(explainers, settings)
        if not single.replay:
            work = within_cap(work, probe, meter.ledger)
        notes = (note_on_fit(work.changes),) if work.changes else ()
        work = fit_to_limit(work, probe, meter.calls)
        explainers, settings = work.explainers, work.settings
        if not single.replay:
            check_affordable(explainers, probe, meter.ledger)
        results = [
            _explain_one(explainer, each, settings, payer._replace(method=payer.method + label), notes)
            for label, each in _for_each_label(probe, settings[TargetOptions])
            for explainer, payer in zip(explainers, payers, strict=True)
        ]
    if single.record and isinstance(meter.tape, Recorder):
        methods = {explainer.name: explainer.identity for explainer in explainers}
        options = given_in(settings[group] for group in RECORDED_OPTIONS)
        meter.tape.cassette(probe.example, methods, options).save(single.record)
    return results


def _for_each_label(probe: Probe, options: TargetOptions) -> Iterator[tuple[str, Probe]]:
    """With what tells its payer from the first label's. Each further probe is made once the one before is done."""
    yield "", probe
    if is_every_label(info := probe.example.classifier, options):
        for label in (-probe.original()).argsort(kind="stable").tolist():
            if label != probe.target:
                yield f" for {info.labels[label]}", probe.for_label(label)


class _Cost(Record):
    usd: float
    irregular_answers: dict[str, int] = Field(default_factory=dict, exclude_if=is_unset)
    notes: tuple[str, ...] = Field((), exclude_if=is_unset)


def _explain_one(
    explainer: Explainer, probe: Probe, settings: Settings, payer: Payer, notes: tuple[str, ...]
) -> Explanation:
    progress, scoring = settings[ProgressOptions].progress, settings[ScoringOptions]
    with current_meter().opened(payer=payer) as meter:
        meter.tape.begin(explainer.identity)
        attribution = attribute(explainer, probe, progress)
        try:
            result = scored(explainer.name, attribution, probe, scoring, progress)
        except BudgetError as error:
            if isinstance(error, CallLimitReached) or not probe.example.call_price or isinstance(meter.tape, Recorder):
                raise
            result = scored(explainer.name, attribution, probe, scoring.model_copy(update={"score": False}), progress)
            notes += ("Lost replies used up the cap before faithfulness was scored; the same command goes on.",)

    def cost(_probe: Probe) -> _Cost:
        usd = meter.ledger.spent_by(payer) or result.usd
        return _Cost(usd=usd, irregular_answers=meter.tally.take(payer), notes=notes)

    # A replay spends nothing. It shows the recorded cost or, failing that, the cost of the recorded replies.
    return result.model_copy(
        update=dict(meter.tape.run(Stage("cost", {}, _Cost, cost, inputs=["", payer.method]), probe))
    )
