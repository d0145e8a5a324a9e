"""Auditing a classifier on a corpus. The options are the flags of `llm-explainer audit --help`, with `_` for `-`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from llm_explainer.api.options import AUDIT_OPTIONS, CHECK_OPTIONS
from llm_explainer.auditing.cassette import AuditCassette
from llm_explainer.auditing.checking import run_check
from llm_explainer.auditing.result import CASSETTE_FILE, RULES_FILE, Audit, AuditForecast, Check
from llm_explainer.auditing.rules import file
from llm_explainer.auditing.rules.rule import NamedRule, WrittenRule
from llm_explainer.auditing.runner import forecast_audit, run_audit
from llm_explainer.classifiers.files import with_connection
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import InputError
from llm_explainer.core.options import Settings
from llm_explainer.report.audit.page import write_audit_page
from llm_explainer.runs.batch.runner import read_input
from llm_explainer.runs.readers.sources import Source

File = str | os.PathLike[str]


def audit(texts: Source, out: File, model: Model | None = None, **options: Any) -> Audit:
    """Find the rules that the classifier relies on in a file, folder, list or DataFrame, and where it errs.

    The folder `out` gets the page, the rules file and all that was asked, so the same call resumes.
    """
    settings = Settings(AUDIT_OPTIONS, with_connection(model, options))
    with read_input(texts, settings) as intake:
        result = run_audit(intake, Path(out), model, settings)
    write_audit_page(result, Path(out))
    return result


def dry_run_audit(texts: Source, model: Model | None = None, **options: Any) -> AuditForecast:
    """The most calls that `audit` would make, and all that it would cost. It sends nothing, and loads no weights."""
    settings = Settings(AUDIT_OPTIONS, with_connection(model, options))
    with read_input(texts, settings) as intake:
        return forecast_audit(intake, model, settings)


def read_rules(path: File) -> list[WrittenRule]:
    """From a rules file, or from the one in an audit's folder."""
    return file.read_rules(Path(path, RULES_FILE) if Path(path).is_dir() else Path(path))


def check(rules: File | Iterable[NamedRule], texts: Source, model: Model | None = None, **options: Any) -> Check:
    """Measure rules again, from a file or an audit, on this classifier. `passed` is False if one fails its `must`."""
    settings = Settings(CHECK_OPTIONS, with_connection(model, options))
    written = read_rules(rules) if isinstance(rules, str | os.PathLike) else list(map(file.as_written, rules))
    if not written:
        raise InputError("there is no rule to check")
    with read_input(texts, settings) as intake:
        return run_check(written, intake, model, settings)


def replay_audit(cassette: File, scheme: File | None = None) -> Audit:
    """An audit again, from its cassette or its folder, with no network, key or model."""
    path = Path(cassette, CASSETTE_FILE) if Path(cassette).is_dir() else Path(cassette)
    return AuditCassette.load(path).replay(path, None if scheme is None else os.fspath(scheme))
