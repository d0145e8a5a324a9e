"""Listing, copying and checking schemes."""

from pathlib import Path
from typing import Unpack

from llm_explainer.api import methods as by_name
from llm_explainer.api.options import Options, PathLike, Settings, given_options
from llm_explainer.classifiers.loading import Model, load_classifier
from llm_explainer.core.errors import InputError, StorageError
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.engine.estimate import Estimate, estimate
from llm_explainer.engine.scheme import SCHEME_FILE, Scheme, shipped, versions_in
from llm_explainer.llm.budget import Budget
from llm_explainer.llm.connect import connect
from llm_explainer.methods.registry import METHODS

SAMPLE_TEXT = "The plot is thin, but the acting is wonderful."
PRICED_AS = "gpt-4o-2024-11-20"


def _scheme(name: PathLike) -> Scheme:
    (scheme,) = by_name.choose([name])
    if isinstance(scheme, str):
        raise InputError(f"{scheme} is a baseline, not a scheme")
    return scheme


def list_schemes(folder: PathLike = ".") -> list[Scheme]:
    """The shipped schemes, and those in the subfolders of `folder`."""
    names = [f"{name}@{version}" for name, versions in shipped().items() for version in versions]
    for own in sorted(Path(folder).glob("*/")):
        names += [str(own)] if (own / SCHEME_FILE).is_file() else [f"{own}@{version}" for version in versions_in(own)]
    return [_scheme(name) for name in names]


def copy_scheme(name: PathLike, folder: PathLike) -> tuple[str, Path]:
    """Copy a scheme to the next version in `folder`, and return that version's name and its own folder."""
    scheme, home = _scheme(name), Path(folder)
    if str(home) in (*shipped(), *METHODS) or (home / SCHEME_FILE).exists():
        raise InputError(f"{home} is already a method without versions of yours; copy to another folder")
    version = max(versions_in(home), default=0) + 1
    copy = home / f"v{version}"
    try:
        copy.mkdir(parents=True)
        for file, source in scheme.sources.items():
            (copy / file).write_text(source, encoding="utf-8")
    except OSError as error:
        raise StorageError(f"cannot write {copy}: {error.strerror}") from None
    return f"{home}@{version}", copy


def check_scheme(
    name: PathLike, text: str = SAMPLE_TEXT, model: Model | None = None, **options: Unpack[Options]
) -> Estimate:
    """Rehearse a scheme, which renders every prompt and calls no LLM. With no `model`, a stand-in answers."""
    scheme = _scheme(name)
    settings = Settings.of({"llm": PRICED_AS} | given_options(options, Options) | {"cache": False})
    call = settings.call
    by_name.check_criteria([scheme], call.criteria)
    if model is None:
        classifier = load_classifier(lambda texts: [0.8] * len(texts), labels=call.labels or ("negative", "positive"))
    else:
        classifier = settings.loader(model)()
    source = TextInput.of_user(text, call.pair, call.unit or by_name.default_unit([scheme]), call.windows)
    probe = Probe.aimed(classifier, classifier.encode(source), call.target)
    return estimate(scheme, probe, connect(settings.llm, Budget(0)), call.criteria, settings.method)
