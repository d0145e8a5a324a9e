"""Listing, copying and checking schemes."""

import os
from pathlib import Path
from typing import Any

from llm_explainer.api.explain import probe_for
from llm_explainer.api.options import EXPLAIN_OPTIONS
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import InputError, StorageError
from llm_explainer.core.options import Settings
from llm_explainer.explainers.explainer import Estimate
from llm_explainer.explainers.registry import ALGORITHMS, MethodName, find_explainers
from llm_explainer.explainers.schemes.scheme import SCHEME_FILE, Scheme, find_scheme, shipped, versions_in
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.ledger import Ledger
from llm_explainer.metering.meter import Meter

SAMPLE_TEXT = "The plot is thin, but the acting is wonderful."
PRICED_AS = "gpt-6-luna"


def _scheme(name: MethodName) -> Scheme:
    if (name := os.fspath(name)) in ALGORITHMS:
        raise InputError(f"{name} is a baseline, not a scheme")
    if (scheme := find_scheme(name)) is None:
        raise InputError(f"unknown scheme {name!r}; give one of {', '.join(shipped())}, or a scheme's folder")
    return scheme


def list_schemes(folder: str | os.PathLike[str] = ".") -> list[Scheme]:
    """The shipped schemes, and those in the subfolders of `folder`."""
    names = [f"{name}@{version}" for name, versions in shipped().items() for version in versions]
    for own in sorted(Path(folder).glob("*/")):
        names += [str(own)] if (own / SCHEME_FILE).is_file() else [f"{own}@{version}" for version in versions_in(own)]
    return [_scheme(name) for name in names]


def copy_scheme(name: MethodName, folder: str | os.PathLike[str]) -> tuple[str, Path]:
    """Copy a scheme to the next version in `folder`, and return that version's name and its own folder."""
    scheme, home = _scheme(name), Path(folder)
    if str(home) in (*shipped(), *ALGORITHMS) or (home / SCHEME_FILE).exists():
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


def check_scheme(name: MethodName, text: str = SAMPLE_TEXT, model: Model | None = None, **options: Any) -> Estimate:
    """Rehearse a scheme, which renders every prompt and calls no LLM. With no `model`, a stand-in answers."""
    settings = Settings(EXPLAIN_OPTIONS, options).with_defaults(llm=PRICED_AS)
    explainers = find_explainers([_scheme(name).name], settings)
    if model is None:
        model, settings = _stand_in, settings.with_defaults(labels=("negative", "positive"))
    with Meter(Ledger(0, refusal="and a check, which spends nothing, would have to call it"), Cache(None)).opened():
        return explainers[0].estimate(probe_for(text, model, explainers, settings))


def _stand_in(texts: list[Any]) -> list[float]:
    return [0.8] * len(texts)
