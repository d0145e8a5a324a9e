"""Explaining one text: live, recorded or replayed."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

from llm_explainer.api import methods as by_name
from llm_explainer.api.explainer import Speaker, attribute, check_affordable, name_of, scored
from llm_explainer.api.options import REPLAYABLE, Options, PathLike, Settings, given_options
from llm_explainer.classifiers.loading import Model, is_address
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import TextInput
from llm_explainer.core.explanation import Explanation
from llm_explainer.core.probe import Probe, silent
from llm_explainer.engine.cassette import Cassette, as_exchanges, check_writable
from llm_explainer.engine.scheme import Scheme, shipped
from llm_explainer.engine.tape import Listener, Player, Recorder
from llm_explainer.llm.budget import Budget
from llm_explainer.llm.connect import connect
from llm_explainer.methods.registry import METHODS


def explain(
    text: str, model: Model | None = None, method: PathLike = by_name.DEFAULT_METHOD, **options: Unpack[Options]
) -> Explanation:
    """Explain the classifier's decision on `text` by one method, and score the explanation.

    `model` is anything that `load_classifier` takes; one given by name or folder stays loaded.
    `method` is a baseline, a scheme as NAME or NAME@VERSION, or a scheme's folder.
    """
    if not isinstance(method, str | os.PathLike):
        raise InputError("explain takes one method; explain_each takes several")
    return explain_each(text, model, [method], **options)[0]


def explain_each(
    text: str, model: Model | None = None, methods: Sequence[PathLike] | None = None, **options: Unpack[Options]
) -> list[Explanation]:
    """Like `explain` for several methods, which share their units, the classifier's answers and one cap.

    By default: the default scheme, SHAP, and IG or, for a classifier without gradients, occlusion.
    """
    settings = Settings.of(given_options(options, Options))
    call = settings.call
    chosen = by_name.choose([by_name.DEFAULT_METHOD] if methods is None else methods)
    by_name.check_criteria(chosen, call.criteria)
    unit = call.unit or by_name.default_unit(chosen)
    source = TextInput.of_user(text, call.pair, unit, call.windows)
    if call.record:
        check_writable(call.record)

    classifier = _classifier(model, settings)
    probe = Probe.aimed(classifier, classifier.encode(source), call.target, call.threshold)
    if methods is None:
        chosen += by_name.default_baselines(probe.example.classifier)
    by_name.check_abilities(chosen, probe.example.classifier)
    with ExitStack() as resources:
        speaker = _speaker(by_name.schemes_in(chosen), probe, settings, resources)
        explanations = [scored(name_of(m), attribute(m, probe, speaker, settings), probe, settings) for m in chosen]
    if call.record and isinstance(classifier, Recorder):
        Cassette(
            cassette=1,
            llm=speaker.name if speaker else None,
            methods=dict((m, m) if isinstance(m, str) else (m.name, m.identity) for m in chosen),
            options=settings.replayable(),
            example=probe.example,
            exchanges=as_exchanges(speaker.model.heard if speaker and isinstance(speaker.model, Listener) else []),
            answers=dict(sorted(classifier.answers.items())),
        ).save(call.record)
    return explanations


def replay(cassette: PathLike, methods: Sequence[PathLike] | None = None) -> list[Explanation]:
    """Run a cassette's text, methods and options again, with no network, key or model."""
    recorded = Cassette.load(Path(cassette))
    if methods is None:
        for version in recorded.methods.values():  # a cassette does not get to choose which folders are read
            if version not in METHODS and version.partition("@")[0] not in shipped():
                raise InputError(f"{cassette} was recorded with the scheme folder {version!r}; name it with --method")
    names = [os.fspath(name) for name in methods or recorded.methods]
    versions = [recorded.methods.get(name, name) if name in shipped() or not methods else name for name in names]
    source = recorded.example.source
    options: Any = {name: value for name, value in recorded.options.items() if name in REPLAYABLE}
    options |= {"pair": source.pair, "unit": source.unit, "windows": source.by_windows, "replay": cassette}
    if not by_name.schemes_in(by_name.choose(versions)):
        options.pop("criteria", None)
    results = explain_each(source.text, None, versions, **options)
    return [result.model_copy(update={"method": name}) for name, result in zip(names, results, strict=True)]


def _classifier(model: Model | None, settings: Settings) -> Classifier:
    call = settings.call
    if call.replay:
        player = Player(call.replay)
        if isinstance(model, str | os.PathLike) and not is_address(model):
            player.expect("the model", player.cassette.example.classifier.name, os.fspath(model))
        return player
    classifier = settings.loader(model)()
    return Recorder(classifier) if call.record else classifier


def _speaker(schemes: list[Scheme], probe: Probe, settings: Settings, resources: ExitStack) -> Speaker | None:
    if not schemes:
        return None
    tape = probe.classifier
    if isinstance(tape, Player):
        if settings.llm.llm:
            tape.expect("the LLM", tape.cassette.llm, settings.llm.llm_name)
        return Speaker(str(tape.cassette.llm), tape)
    (settings.call.progress or silent)(f"preparing {settings.llm.llm_name}")
    llm = connect(settings.llm, Budget(settings.llm.max_cost))
    resources.callback(llm.layers.store.close)
    check_affordable(schemes, probe, llm, settings)
    # A cassette holds fresh answers of the classifier, so those are what a recorded LLM must see.
    return Speaker(llm.name, Listener(llm), None if isinstance(tape, Recorder) else llm.layers.store)
