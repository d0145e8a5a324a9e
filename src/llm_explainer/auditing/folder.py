"""An audit's folder: the classifier's answers, which make it resumable, and the finished files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from llm_explainer.auditing import answers
from llm_explainer.auditing.result import CASSETTE_FILE, PAGE_FILE, RESULT_FILE, RULES_FILE, Audit
from llm_explainer.auditing.rules.file import rules_as_toml
from llm_explainer.core.database import Database
from llm_explainer.core.errors import InputError
from llm_explainer.core.records import digest, replacing
from llm_explainer.runs.folder import RUN_FILE, locked

FORMAT = 1
ANSWERS_FILE = "answers.sqlite"
_SCHEMA = f"CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL); {answers.SCHEMA}"


class AuditFolder:
    """With no `path` it is in memory, as for a check."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.database = Database(path and path / ANSWERS_FILE, FORMAT, _SCHEMA)

    @classmethod
    @contextmanager
    def writing(cls, path: Path | None) -> Iterator["AuditFolder"]:
        if path is None:
            with closing(cls(None)) as folder:
                yield folder
            return
        if (path / RUN_FILE).exists():
            raise InputError(f"{path} holds a run; give the audit another --out")
        others = [name for name in (RESULT_FILE, PAGE_FILE, CASSETTE_FILE) if (path / name).exists()]
        if others and not (path / ANSWERS_FILE).exists():
            raise InputError(f"{path / others[0]} would be replaced; give the audit another --out")
        with locked(path), closing(cls(path)) as folder:
            yield folder

    def fact(self, name: str) -> Any:
        rows = self.database.all("SELECT value FROM facts WHERE name = ?", [name])
        return json.loads(rows[0][0]) if rows else None

    def store_facts(self, facts: Mapping[str, Any]) -> None:
        with self.database.transaction() as connection:
            rows = [(name, json.dumps(value)) for name, value in facts.items()]
            connection.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)

    def save(self, audit: Audit) -> Audit:
        """A rules file that the user has edited stays, and the new rules go beside it."""
        assert self.path
        rules, text = self.path / RULES_FILE, rules_as_toml(audit.rules)
        ours, number = {*(self.fact("rules files") or ()), digest(text)}, 1
        while rules.exists() and digest(rules.read_bytes().decode(errors="replace")) not in ours:
            rules = self.path / f"rules-{(number := number + 1)}.toml"
        if number > 1:
            note = f"{RULES_FILE} has been edited, so it is kept. These rules are in {rules.name}."
            audit = audit.model_copy(update={"notes": (*audit.notes, note)})
        self.store_facts({"rules files": sorted(ours)})
        for path, content in ((rules, text), (self.path / RESULT_FILE, audit.model_dump_json(indent=1))):
            with replacing(path) as unfinished:
                unfinished.write_bytes(content.encode())
        return audit

    def close(self) -> None:
        self.database.close()
