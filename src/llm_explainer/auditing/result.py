"""What an audit and a check return, and an audit stores."""

import os
from pathlib import Path
from typing import Final, Literal

from pydantic import Field, computed_field

from llm_explainer.auditing.rules.rule import BeforeAndAfter, Measured, Must, NamedRule, Rule
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import Output
from llm_explainer.core.explanation import ConversationSummary
from llm_explainer.core.records import Record, read_json
from llm_explainer.core.versions import Versions
from llm_explainer.runs.intake import InputReport

FORMAT: Final = 1
VERSION = 1  # raise it whenever the same input could give other rules or figures
RESULT_FILE, RULES_FILE, PAGE_FILE, CASSETTE_FILE = "audit.json", "rules.toml", "audit.html", "cassette.json"
CASSETTE_KEY = "audit_cassette"
MAX_RESULT_BYTES = 200_000_000


class Mistake(Record):
    """`probability` is that of the label that was predicted."""

    id: str
    text: str
    pair: str | None = None
    label: str
    predicted: str
    probability: float
    rules: tuple[int, ...] = ()  # the places in `Audit.rules` of those that the text has


class Cause(Record):
    """`errors` of this `kind` have the rule, and it pushes them the wrong way. Without it, `mended` of them come right.

    `broken` is how many right decisions then go wrong.
    """

    rule: int  # its place in `Audit.rules`
    name: str
    kind: Literal["false positive", "false negative"]
    label: str
    errors: int
    mended: int
    broken: int
    is_exact: bool  # whether `mended` was counted on all the errors, and not on a sample
    is_broken_exact: bool


class Errors(Record):
    """`confusion[i][j]` counts the documents with the label `labels[i]` that were predicted as `labels[j]`."""

    labels: tuple[str, ...]
    confusion: tuple[tuple[int, ...], ...]
    labelled: int
    count: int
    causes: tuple[Cause, ...]
    suspect_labels: tuple[Mistake, ...]  # confident errors that no one rule accounts for
    mistakes: tuple[Mistake, ...]  # the most confident first, up to a limit; `count` is of all


class SentenceTest(Record):
    sentences: tuple[str, ...]
    effect: float
    interval: tuple[float, float]
    is_clear: bool  # whether it is beyond chance, and beats the controls


Verdict = Literal["follows", "goes against", "ignores", "reacts to the word", "unclear"]


class CriterionResult(Record):
    """That a sentence meets, denies or only mentions the criterion is its writer's word. Its effect is measured."""

    text: str
    heading: str | None
    label: str
    verdict: Verdict
    written_by: Literal["code", "llm"]
    meets: SentenceTest
    denies: SentenceTest
    mentions: SentenceTest


class Audit(Record):
    """`explained` is the share of the variance in a hidden bank of edits that the rules predict, and
    `explained_by_words` that of the 15 strongest single words. They are None if no edit changed anything.
    """

    format: Literal[1] = FORMAT
    classifier: str
    labels: tuple[str, ...]
    is_multi_label: bool
    output: Output = Field("probability", exclude_if=lambda output: output == "probability")
    target: str | None
    rules: tuple[Rule, ...]
    explained: float | None
    explained_by_words: float | None
    documents: int
    held_out: int
    candidates: int  # that were tested on the held-out documents
    errors: Errors | None = None
    criteria: tuple[CriterionResult, ...] = ()
    possible_shortcuts: tuple[int, ...] = ()  # places in `rules`
    failures: dict[str, str]  # by the id of each document that the classifier did not answer
    notes: tuple[str, ...] = ()
    input: InputReport
    classifier_calls: int
    usd: float = 0.0
    conversation: ConversationSummary | None = None
    seed: int
    versions: Versions

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Audit":
        if not (path := Path(folder, RESULT_FILE)).is_file():
            raise InputError(f"{folder} holds no finished audit")
        data = read_json(path, MAX_RESULT_BYTES)
        if isinstance(data, dict) and data.get("format", FORMAT) != FORMAT:
            raise InputError(f"{path} has audit format {data['format']!r}; upgrade llm-explainer to read it")
        return cls.checked(data, str(path))


class AuditForecast(Record):
    input: InputReport | None  # None for the planted rules of a comparison
    most_calls: int
    classifier_usd: float = 0.0  # if all those calls are made; it is part of the two figures below
    llm: str | None
    expected_usd: float
    worst_usd: float


def is_audit(path: Path) -> bool:
    """Whether it is an audit's folder, or its cassette."""
    try:
        with (path / CASSETTE_FILE if path.is_dir() else path).open("rb") as file:
            return f'"{CASSETTE_KEY}"'.encode() in file.read(60)
    except OSError:
        return False


class CheckedRule(NamedRule):
    """The figures are None if too few texts could be edited. `problem` says why it fails its `must`.

    It is `confirmed` if its effect is beyond chance, beats its controls, and has the sign that it had `earlier`.
    """

    must: Must | None
    earlier: Measured | None
    effect: float | None
    interval: tuple[float, float] | None
    control: float | None
    pairs: int
    documents: int
    share: float
    confirmed: bool
    problem: str | None
    example: BeforeAndAfter | None


class Check(Record):
    classifier: str
    documents: int
    rules: tuple[CheckedRule, ...]
    classifier_calls: int
    usd: float
    output: Output = "probability"
    notes: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not any(rule.problem for rule in self.rules)
