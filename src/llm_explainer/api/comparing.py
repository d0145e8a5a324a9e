"""Comparing schemes or LLMs. The options are the flags of `llm-explainer compare --help`, with `_` for `-`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from llm_explainer.api.batch import Folder
from llm_explainer.api.options import COMPARE_AUDITS_OPTIONS, COMPARE_OPTIONS
from llm_explainer.auditing.comparing import AuditContest
from llm_explainer.auditing.consultation.scheme import find_audit_scheme
from llm_explainer.auditing.result import AuditForecast
from llm_explainer.classifiers.files import with_connection
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import InputError
from llm_explainer.core.options import Settings, option_names
from llm_explainer.explainers.registry import ALGORITHMS, WITH_LLM, MethodName
from llm_explainer.report.audit.page import write_audit_page
from llm_explainer.runs.batch.compare import find_contest, hold_contest
from llm_explainer.runs.batch.dry_run import forecast
from llm_explainer.runs.comparison import Comparison
from llm_explainer.runs.forecast import Forecast
from llm_explainer.runs.readers.sources import Source


def compare(
    source: Source | None,
    out: Folder,
    model: Model | None = None,
    methods: Sequence[MethodName] = (WITH_LLM,),
    **options: Any,
) -> Comparison:
    """Run each method with each LLM, and set each against the first, document by document.

    `out` is a run's folder. It can be used again after a scheme is edited, and only what changed is run.
    The methods can also be an audit's schemes. With no `source`, those are compared on the package's planted rules.
    """
    options = with_connection(model, options)
    if audits := _audit_contest(source, model, methods, options):
        return audits.hold(Path(out), write_audit_page)
    assert source is not None
    return hold_contest(find_contest(model, methods, Path(out), Settings(COMPARE_OPTIONS, options)), source, Path(out))


def dry_run_comparison(
    source: Source | None, out: Folder, model: Model | None = None, methods: Sequence[MethodName] = (), **options: Any
) -> Forecast | AuditForecast:
    options = with_connection(model, options)
    if audits := _audit_contest(source, model, methods, options):
        return audits.forecast()
    assert source is not None
    contest = find_contest(model, methods or [WITH_LLM], Path(out), Settings(COMPARE_OPTIONS, options))
    return forecast(contest.job, source, Path(out))


def _audit_contest(
    source: Source | None, model: Model | None, methods: Sequence[MethodName], options: Mapping[str, Any]
) -> AuditContest | None:
    """None if the methods are for one text."""
    names = methods.split(",") if isinstance(methods, str) else [os.fspath(name) for name in methods]
    of_audits = [name for name in names if name not in ALGORITHMS and find_audit_scheme(name)]
    own, other = (COMPARE_AUDITS_OPTIONS, COMPARE_OPTIONS) if of_audits else (COMPARE_OPTIONS, COMPARE_AUDITS_OPTIONS)
    given = {name: value for name, value in options.items() if value is not None and name != "on_status"}
    if misplaced := (given.keys() & option_names(other)) - option_names(own):
        kind = "methods that explain one text" if of_audits else "an audit's schemes"
        raise InputError(f"--{min(misplaced).replace('_', '-')} is only for comparing {kind}")
    if not of_audits:
        if source is None:
            raise InputError("give a file of texts; only an audit's schemes can be compared without one")
        return None
    if others := [name for name in names if name not in of_audits]:
        raise InputError(f"{of_audits[0]} is an audit's scheme and {others[0]} is not, so they cannot be compared")
    return AuditContest(source, model, names, Settings(COMPARE_AUDITS_OPTIONS, given))
