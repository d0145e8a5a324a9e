"""Listing, copying and checking schemes."""

import os
from pathlib import Path
from typing import Any

from llm_explainer.api.explain import probe_for
from llm_explainer.api.options import EXPLAIN_OPTIONS
from llm_explainer.auditing.consultation.consultant import Consultant
from llm_explainer.auditing.consultation.scheme import AUDIT_FOLDERS, AuditScheme, find_audit_scheme
from llm_explainer.classifiers.files import with_connection
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import InputError, StorageError
from llm_explainer.core.options import Settings
from llm_explainer.explainers.explainer import Estimate
from llm_explainer.explainers.findings.criteria import read_criteria
from llm_explainer.explainers.registry import ALGORITHMS, MethodName, find_explainers
from llm_explainer.explainers.schemes.scheme import SCHEME_FOLDERS, Scheme, find_scheme, shipped
from llm_explainer.llm.connect import connect
from llm_explainer.llm.options import LLMOptions
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.ledger import Ledger
from llm_explainer.metering.meter import Meter

SAMPLE_TEXT = "The plot is thin, but the acting is wonderful."
PRICED_AS = "gpt-6-luna"
_KINDS = (SCHEME_FOLDERS, AUDIT_FOLDERS)


def _scheme(name: MethodName) -> Scheme | AuditScheme:
    if (name := os.fspath(name)) in ALGORITHMS:
        raise InputError(f"{name} is a baseline, not a scheme")
    if (scheme := find_audit_scheme(name) or find_scheme(name)) is None:
        known = ", ".join([*shipped(), *AUDIT_FOLDERS.shipped()])
        raise InputError(f"unknown scheme {name!r}; give one of {known}, or a scheme's folder")
    return scheme


def list_schemes(folder: str | os.PathLike[str] = ".") -> list[Scheme | AuditScheme]:
    """The shipped schemes, and those in the subfolders of `folder`."""
    return [_scheme(name) for kind in _KINDS for name in kind.names(Path(folder))]


def copy_scheme(name: MethodName, folder: str | os.PathLike[str]) -> tuple[str, Path]:
    """Copy a scheme to the next version in `folder`, and return that version's name and its own folder."""
    scheme, home = _scheme(name), Path(folder)
    if str(home) in ALGORITHMS or any(str(home) in kind.shipped() or (home / kind.file).exists() for kind in _KINDS):
        raise InputError(f"{home} is already a method without versions of yours; copy to another folder")
    version = max((number for kind in _KINDS for number in kind.versions_in(home)), default=0) + 1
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
    settings = Settings(EXPLAIN_OPTIONS, with_connection(model, options)).with_defaults(llm=PRICED_AS)
    scheme = _scheme(name)
    if model is None:
        model, settings = _stand_in, settings.with_defaults(labels=("negative", "positive"))
    nothing = Ledger(0, refusal="and a check, which spends nothing, would have to call it")
    with Meter(nothing, Cache(None)).rehearsing():
        if isinstance(scheme, AuditScheme):
            return Consultant(scheme, connect(settings[LLMOptions])).estimate(read_criteria(options.get("criteria")))
        explainers = find_explainers([scheme.name], settings)
        return explainers[0].estimate(probe_for(text, model, explainers, settings))


def _stand_in(texts: list[Any]) -> list[float]:
    return [0.8] * len(texts)
