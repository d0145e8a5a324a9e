"""Methods by name: a baseline, a shipped scheme, or a folder."""

import os
from collections.abc import Sequence

from llm_explainer.api.options import PathLike
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo, UnitKind
from llm_explainer.engine.scheme import Scheme, find_scheme, shipped
from llm_explainer.methods.registry import METHODS

DEFAULT_METHOD = "grounded"
Chosen = str | Scheme  # a baseline's name, or a scheme


def choose(names: Sequence[PathLike]) -> list[Chosen]:
    names = names.split(",") if isinstance(names, str) else names
    if not names:
        raise InputError("no method was named")
    chosen: list[Chosen] = []
    for name in [os.fspath(name) for name in names]:
        method = name if name in METHODS else find_scheme(name)
        if method is None:
            known = ", ".join([*shipped(), *METHODS])
            raise InputError(f"unknown method {name!r}; give one of {known}, or a scheme's folder")
        chosen.append(method)
    return chosen


def default_baselines(info: ClassifierInfo) -> list[str]:
    return ["shap", "ig" if "gradients" in info.abilities else "occlusion"]


def schemes_in(methods: Sequence[Chosen]) -> list[Scheme]:
    return [method for method in methods if isinstance(method, Scheme)]


def default_unit(methods: Sequence[Chosen]) -> UnitKind:
    """Words, unless a scheme was written for another unit: all the methods of one call share theirs."""
    return next((scheme.definition.unit for scheme in schemes_in(methods) if scheme.definition.unit), "word")


def check_criteria(methods: Sequence[Chosen], criteria: str | None) -> None:
    if criteria is None:
        return
    if not criteria.strip():
        raise InputError("the criteria are empty")
    if not any(scheme.reads_criteria for scheme in schemes_in(methods)):
        raise InputError("criteria were given, but none of the methods reads them; grounded and paper-token do")


def check_abilities(methods: Sequence[Chosen], info: ClassifierInfo) -> None:
    for name in [name for m in methods for name in ([m] if isinstance(m, str) else m.definition.methods)]:
        if (needed := METHODS[name].needs) and needed not in info.abilities:
            raise InputError(f"{name} needs {needed}, which {info.name} does not give; use rank-search or shap")
