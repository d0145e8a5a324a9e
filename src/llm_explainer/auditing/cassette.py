"""An audit's cassette: its result, and the conversation with all that the LLM was shown."""

from pathlib import Path
from typing import Any, Final, Literal

from llm_explainer.auditing.consultation.consultant import audit_scheme
from llm_explainer.auditing.consultation.dialogue import Dialogue, Recording
from llm_explainer.auditing.consultation.scheme import AUDIT_FOLDERS
from llm_explainer.auditing.consultation.workshop import Result
from llm_explainer.auditing.result import CASSETTE_KEY, MAX_RESULT_BYTES, Audit
from llm_explainer.core.errors import InputError
from llm_explainer.core.records import Record, read_json, replacing
from llm_explainer.metering.recorded_llm import RecordedLLM

FORMAT: Final = 1


class AuditCassette(Record):
    audit_cassette: Literal[1] = FORMAT
    conversation: Recording | None
    audit: Audit

    @classmethod
    def load(cls, path: Path) -> "AuditCassette":
        data = read_json(path, MAX_RESULT_BYTES)
        if not isinstance(data, dict) or CASSETTE_KEY not in data:
            raise InputError(f"{path} is not the cassette of an audit")
        if data[CASSETTE_KEY] != FORMAT:
            raise InputError(
                f"{path} has audit cassette format {data[CASSETTE_KEY]!r}; upgrade llm-explainer to read it"
            )
        return cls.checked(data, str(path))

    def save(self, path: Path) -> None:
        with replacing(path) as unfinished:
            unfinished.write_bytes(self.model_dump_json(indent=1).encode())

    def replay(self, path: Path, scheme: str | None) -> Audit:
        """Holds the conversation again, so that a changed prompt shows. What code measured is taken as stored."""
        if recording := self.conversation:
            if not scheme and recording.scheme.partition("@")[0] not in AUDIT_FOLDERS.shipped():
                raise InputError(
                    f"{path} was recorded with the scheme folder {recording.scheme!r}; name it with --method"
                )
            llm = RecordedLLM(path, recording.llm, recording.exchanges, "If the change is meant, run the audit again.")
            Dialogue(audit_scheme(scheme or recording.scheme), llm, _Replayed(recording), recording.criteria).hold()
        return self.audit


class _Replayed:
    def __init__(self, recording: Recording) -> None:
        self._survey, self._results = recording.survey, iter(recording.results)

    def survey(self, share: float) -> Result:
        return self._survey

    def run(self, tool: str, arguments: dict[str, Any]) -> Result:
        return {"problems": []} | next(self._results, {})
