"""Setting an audit's schemes, or LLMs, against each other: on the planted rules, or on a user's classifier."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from llm_explainer.auditing import suite
from llm_explainer.auditing.consultation.consultant import Consultant
from llm_explainer.auditing.folder import AuditFolder
from llm_explainer.auditing.options import AuditOptions, CorpusOptions
from llm_explainer.auditing.preparation import open_meter
from llm_explainer.auditing.result import RESULT_FILE, VERSION, Audit, AuditForecast
from llm_explainer.auditing.runner import conduct_audit, forecast_audit, store_audit
from llm_explainer.auditing.suite.cases import Case, planted_cases
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import InputError, LLMError
from llm_explainer.core.options import Settings
from llm_explainer.core.progress import ProgressOptions, prefixed
from llm_explainer.core.records import digest
from llm_explainer.llm.options import LLMOptions
from llm_explainer.metering.ledger import Payer
from llm_explainer.metering.meter import Meter, MeterOptions
from llm_explainer.runs.batch.runner import read_input
from llm_explainer.runs.comparison import Comparison
from llm_explainer.runs.intake import Intake
from llm_explainer.runs.options import AuditMetric, ComparisonOptions, InputOptions, Metric
from llm_explainer.runs.readers.sources import Source
from llm_explainer.runs.tally import Scored, Tally

FLOOR = "code alone"
_NO_LLM = dict.fromkeys(("llm", "base_url", "scheme"))
Show = Callable[[Audit, Path], object]


@dataclass(frozen=True)
class _Side:
    name: str
    options: dict[str, Any]
    consultant: Consultant | None


@dataclass(frozen=True)
class _Trial:
    """What each side audits once. On the user's classifier there is one for each seed."""

    name: str
    seed: int
    planted: Case | None = None


class AuditContest:
    def __init__(self, source: Source | None, model: Model | None, schemes: Sequence[str], settings: Settings) -> None:
        self._source, self._model = source, model
        settings = Settings((*settings.groups, AuditOptions), settings.given)  # each side sets its own scheme
        options, seed = settings[ComparisonOptions], settings[CorpusOptions].seed
        self._measures: Sequence[Metric] = get_args(AuditMetric) if source is None else ("explained",)
        self._metric = options.metric or self._measures[0]
        if self._metric not in self._measures:
            where = "on the planted rules" if source is None else "on a file"
            raise InputError(f"an audit's schemes are compared by {' or '.join(self._measures)} {where}")
        if source is None and model is not None:
            raise InputError("the planted rules have their own classifiers; with --model, also give a file of texts")
        self._sides = [*_sides(schemes, settings), _Side(FLOOR, _NO_LLM, None)]
        seeds = range(seed, seed + options.repeats)
        self._trials = [_Trial(f"seed {each}", each) for each in seeds]
        if source is None:
            cases, settings = planted_cases()[: settings[CorpusOptions].sample], settings.changed(sample=None)
            self._trials = [_Trial(case.name, each, case) for case in cases for each in seeds]
        self._settings = settings

    def forecast(self) -> AuditForecast:
        each = []
        for trial, intake in self._inputs():
            each += [forecast_audit(intake, self._model, self._settings_of(side, trial)) for side in self._sides]
        return AuditForecast(
            input=None if self._source is None else each[0].input,
            llm=" and ".join(dict.fromkeys(one.llm for one in each if one.llm)),
            **{name: sum(getattr(one, name) for one in each) for name in ("most_calls", "expected_usd", "worst_usd")},
        )

    def hold(self, out: Path, show: Show) -> Comparison:
        """`show` is given each new audit, and the folder that it was stored in."""
        results: dict[str, list[list[Scored | None]]] = {}
        notes, report = dict[str, None](), None
        with open_meter(self._settings, out) as (folder, meter):
            before = meter.ledger.committed
            for trial, intake in self._inputs():
                row: list[Scored | None] = []
                for side in self._sides:
                    try:
                        audit = self._audit(side, trial, intake, folder, meter, show)
                    except LLMError as error:
                        if error.fatal:
                            raise
                        row.append(None)
                        notes[f"{side.name} failed on {trial.name}: {error}"] = None
                        continue
                    recall = None if trial.planted is None else float(trial.planted.is_among(audit.rules))
                    row.append(Scored({"explained": audit.explained, "recall": recall}, audit.conversation))
                    notes |= dict.fromkeys(audit.notes if side.consultant is None else ())
                    report = None if trial.planted else audit.input
                results.setdefault(trial.name, []).append(row)
            usd = meter.ledger.committed - before
        tallies = [self._tally(side) for side in self._sides]
        for name, rows in results.items():
            for tally, repeats in zip(tallies, zip(*rows, strict=True), strict=True):
                tally.add(name, repeats)
        *standings, floor = (tally.against(tallies[0]) for tally in tallies)
        return Comparison(
            metric=self._metric,
            case="planted rule" if self._source is None else "seed",
            standings=tuple(standings),
            floor=floor,
            usd=usd,
            input=report,
            notes=tuple(notes),
        )

    def _inputs(self) -> Iterator[tuple[_Trial, Intake]]:
        with ExitStack() as opened:
            own = None if self._source is None else opened.enter_context(read_input(self._source, self._settings))
            for trial in self._trials:
                if trial.planted:
                    with closing(Intake(trial.planted.audited(), InputOptions())) as intake:
                        yield trial, intake
                elif own:
                    yield trial, own

    def _settings_of(self, side: _Side, trial: _Trial) -> Settings:
        """Each audit gets the same share of the user's call limit."""
        limit, audits = self._settings[MeterOptions].call_limit, len(self._sides) * len(self._trials)
        progress = prefixed(self._settings[ProgressOptions].progress, f"{trial.name}, {side.name}")
        share = limit and max(4, limit // audits)
        return self._settings.changed(**side.options, seed=trial.seed, call_limit=share, progress=progress)

    def _audit(self, side: _Side, trial: _Trial, intake: Intake, own: AuditFolder, meter: Meter, show: Show) -> Audit:
        """The audit of a planted rule is made once. That of a user's classifier, which may change, is made again."""
        assert own.path
        settings, scheme = self._settings_of(side, trial), side.consultant and side.consultant.scheme
        given = {name: str(value) for name, value in sorted(settings.given.items()) if name in _SHAPE_AN_AUDIT}
        key = digest(given, scheme and scheme.digest, VERSION, suite.VERSION)[:8]
        path = own.path / "audits" / _file_name(trial.name) / f"{_file_name(side.name)}-{key}"
        if trial.planted and (path / RESULT_FILE).exists():
            return Audit.open(path)
        with closing(AuditFolder(None)) as scratch, meter.opened(payer=Payer(trial.name, side.name)) as charged:
            model, folder = (trial.planted.predict, scratch) if trial.planted else (self._model, own)
            cassette = conduct_audit(intake, model, settings, folder, charged)
            scratch.path = path
            audit = store_audit(cassette, scratch)
        show(audit, path)
        return audit

    def _tally(self, side: _Side) -> Tally:
        if side.consultant is None:
            return Tally(side.name, self._metric, self._measures)
        scheme = side.consultant.scheme
        return Tally(side.name, self._metric, self._measures, scheme.identity, scheme.sources)


_SHAPE_AN_AUDIT = {"llm", "base_url", "repeat", "context", "criteria", "embeddings", "call_limit"}
_SHAPE_AN_AUDIT |= set(CorpusOptions.model_fields)


def _sides(schemes: Sequence[str], settings: Settings) -> list[_Side]:
    llms, sides = settings[ComparisonOptions].llms, {}
    for scheme in schemes:
        for llm in llms or [settings[LLMOptions].llm_name]:
            options = {"scheme": scheme, "llm": llm}
            consultant = Consultant.for_settings(settings.changed(**options))
            assert consultant
            name = consultant.scheme.identity + (f" with {llm}" if len(llms) > 1 else "")
            sides[name] = _Side(name, options, consultant)
    return list(sides.values())


def _file_name(name: str) -> str:
    return re.sub(r"[^\w@]+", "-", name).strip("-")[-60:]
