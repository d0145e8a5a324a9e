"""Methods by name: an algorithm, a shipped scheme, or a scheme's folder."""

import os
from collections.abc import Sequence
from typing import Any

from llm_explainer.core.discovery import subclasses_in
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import UnitKind
from llm_explainer.core.options import Options, Settings
from llm_explainer.explainers import baselines
from llm_explainer.explainers.explainer import Algorithm, CriteriaOptions, Explainer
from llm_explainer.explainers.search.rank_search import RankSearch
from llm_explainer.llm.options import LLMOptions

MethodName = str | os.PathLike[str]
WITH_LLM = "grounded"
ALGORITHMS: dict[str, type[Algorithm[Any]]] = {
    algorithm.name: algorithm for algorithm in (RankSearch, *subclasses_in(baselines, Algorithm))
}


def method_options() -> list[type[Options]]:
    """The records of all the methods' own options."""
    return [*dict.fromkeys(algorithm.options_type() for algorithm in ALGORITHMS.values()), CriteriaOptions]


def find_explainer(name: MethodName, settings: Settings) -> Explainer:
    if (name := os.fspath(name)) in ALGORITHMS:
        return ALGORITHMS[name](settings)
    # Schemes use the algorithms, and `--help` has no need of their templates.
    from llm_explainer.explainers.schemes.explainer import SchemeExplainer
    from llm_explainer.explainers.schemes.scheme import find_scheme, shipped

    if (scheme := find_scheme(name)) is None:
        known = ", ".join([*shipped(), *ALGORITHMS])
        raise InputError(f"unknown method {name!r}; give one of {known}, or a scheme's folder")
    return SchemeExplainer(scheme, settings)


def find_explainers(names: Sequence[MethodName], settings: Settings) -> list[Explainer]:
    if not names:
        raise InputError("no method was named")
    explainers = [find_explainer(name, settings) for name in (names.split(",") if isinstance(names, str) else names)]
    if settings[CriteriaOptions].criteria is not None and not any(each.reads_criteria for each in explainers):
        raise InputError("criteria were given, but none of the methods reads them; grounded and paper-token do")
    return explainers


def default_method(settings: Settings) -> str:
    llm = settings[LLMOptions]
    return WITH_LLM if llm.llm or llm.base_url or settings[CriteriaOptions].criteria else RankSearch.name


def default_unit(explainers: Sequence[Explainer]) -> UnitKind:
    """Words, unless a method was written for another unit: all the methods of one call share theirs."""
    return next((explainer.default_unit for explainer in explainers if explainer.default_unit), "word")
