"""The classifier and the files that the server was started with, and explaining or auditing them into its folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from llm_explainer.api.explain import explain_under
from llm_explainer.api.options import AGENT_OPTIONS, AUDIT_OPTIONS, EXPLAIN_OPTIONS, Groups
from llm_explainer.auditing.consultation.consultant import audit_scheme
from llm_explainer.auditing.folder import AuditFolder
from llm_explainer.auditing.options import AuditOptions
from llm_explainer.auditing.preparation import open_meter
from llm_explainer.auditing.result import CASSETTE_FILE, PAGE_FILE, RESULT_FILE, RULES_FILE
from llm_explainer.auditing.runner import conduct_audit, store_audit
from llm_explainer.classifiers.files import with_connection
from llm_explainer.classifiers.loading import Model
from llm_explainer.core.errors import CallLimitReached, InputError
from llm_explainer.core.options import Settings, option_names
from llm_explainer.core.probe import FEWEST_CALLS
from llm_explainer.core.progress import Progress
from llm_explainer.core.records import replacing
from llm_explainer.explainers.registry import WITH_LLM, find_explainer
from llm_explainer.explainers.schemes.scheme import find_scheme
from llm_explainer.explainers.schemes.step import Replied
from llm_explainer.llm.agent import Agent
from llm_explainer.metering.ledger import Payer
from llm_explainer.metering.meter import Meter, MeterOptions
from llm_explainer.metering.recorder import Recorder
from llm_explainer.report.audit.page import write_audit_page
from llm_explainer.report.audit.terminal import describe_audit
from llm_explainer.report.terminal import as_plain_text, to_terminal
from llm_explainer.runs.batch.runner import read_input
from llm_explainer.runs.intake import Document
from llm_explainer.runs.readers.sources import Source

AUDIT_FILES = (RESULT_FILE, RULES_FILE, PAGE_FILE, CASSETTE_FILE)


class Workspace:
    """The call limit is for all that it does. The money cap is for all that its folder ever spends."""

    def __init__(
        self, source: Source | None, out: Path, model: Model | None, method: str | None, options: Mapping[str, Any]
    ) -> None:
        self._source, self._out, self._model, self._method = source, out, model, method or WITH_LLM
        self._settings = Settings(AGENT_OPTIONS, with_connection(model, options))
        self._calls_left = self._settings[MeterOptions].call_limit
        audit_scheme(self._settings[AuditOptions].scheme)
        scheme = find_scheme(self._method)
        asks = [step for step in scheme.definition.steps if isinstance(step, Replied)] if scheme else []
        if not (asks and all(step.makes_edits for step in asks)):
            raise InputError(f"{self._method} is not a scheme whose only replies are edits, as those of {WITH_LLM} are")
        self.documents: dict[str, Document] = {}
        if source is not None:
            with read_input(source, self._settings) as intake:
                self.documents = {document.id: document for document in intake}

    def explain(self, text: str, pair: str | None, agent: Agent, progress: Progress) -> str:
        with self._metered() as (_, meter):
            files = (self._out / "explanations" / f"{number}.json" for number in count(1))
            file = next(each for each in files if not each.exists())
            cassette = file.with_suffix(".cassette.json")
            settings = self._for(EXPLAIN_OPTIONS, agent, progress, pair=pair, record=cassette)
            with meter.opened(tape=Recorder(), payer=Payer(f"explanation {file.stem}", "")) as own:
                (result,) = explain_under(own, text, self._model, [find_explainer(self._method, settings)], settings)
            with replacing(file) as unfinished:
                unfinished.write_bytes(result.model_dump_json(indent=1).encode())
        return (
            f"{as_plain_text([to_terminal([result])])}\nStored in {file}. `llm-explainer replay {cassette}` shows it."
        )

    def audit(self, agent: Agent, progress: Progress) -> str:
        assert self._source is not None
        settings = self._for(AUDIT_OPTIONS, agent, progress)
        with self._metered() as (folder, meter), read_input(self._source, settings) as intake:
            cassette = conduct_audit(intake, self._model, settings, folder, meter)
            self._keep_earlier_audit()
            audit = store_audit(cassette, folder)
        write_audit_page(audit, self._out)
        return f"{as_plain_text(describe_audit(audit))}\nThe page is {self._out / PAGE_FILE}, with the rules beside it."

    def _keep_earlier_audit(self) -> None:
        """An assistant's replies are in no cache, so its audit could not be made again."""
        if files := [file for name in AUDIT_FILES if (file := self._out / name).exists()]:
            folders = (self._out / "earlier-audits" / str(number) for number in count(1))
            folder = next(each for each in folders if not each.exists())
            for file in files:
                with replacing(folder / file.name) as unfinished:
                    unfinished.write_bytes(file.read_bytes())

    def _for(self, groups: Groups, agent: Agent, progress: Progress, **more: Any) -> Settings:
        given = {name: value for name, value in self._limited().given.items() if name in option_names(groups)}
        return Settings(groups, given | more | {"llm": agent.name, "provider": agent, "progress": progress})

    def _limited(self) -> Settings:
        if self._calls_left is not None and self._calls_left < 2 * FEWEST_CALLS:
            raise CallLimitReached("the server's --call-limit is used up")
        return self._settings.changed(call_limit=self._calls_left)

    @contextmanager
    def _metered(self) -> Iterator[tuple[AuditFolder, Meter]]:
        with open_meter(self._limited(), self._out) as (folder, meter):
            try:
                yield folder, meter
            finally:
                if self._calls_left is not None:
                    self._calls_left -= meter.calls.used
