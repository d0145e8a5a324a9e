"""The conversation of an audit: some rounds of experiments, and then the submission."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import JsonValue

from llm_explainer.auditing.consultation import tools
from llm_explainer.auditing.consultation.grammars import ExperimentGrammar, SubmissionGrammar
from llm_explainer.auditing.consultation.scheme import AuditScheme
from llm_explainer.auditing.consultation.workshop import Experiments, Result
from llm_explainer.auditing.proof.criteria import Sentences
from llm_explainer.auditing.rules.forms import FORMS
from llm_explainer.auditing.rules.rule import NamedRule
from llm_explainer.conversation.loop import Conversation, Handler, Turn
from llm_explainer.core.chat import ChatModel
from llm_explainer.core.errors import InputError, LLMError
from llm_explainer.core.explanation import ConversationSummary
from llm_explainer.core.findings import Criterion
from llm_explainer.core.progress import Progress, silent
from llm_explainer.core.records import Record
from llm_explainer.metering.cassette import Exchange

_CALLS_A_ROUND = 4
_EXAMPLES = {
    tools.CONTRAST.name: '{"groups":[{"name":"colours","insertions":["red","blue"]}],"where":"anywhere"}',
    tools.TRY_RULES.name: '{"rules":[{"name":"colours","words":["red","blue"]}]}',
    tools.SUBMIT.name: '{"rules":[{"name":"colours","words":["red","blue"]}],"criteria":[]}',
}


class Recording(Record):
    """All that a conversation was told and said, so that it can be held again with no classifier or LLM."""

    llm: str
    scheme: str
    criteria: tuple[Criterion, ...]
    survey: dict[str, JsonValue]
    results: tuple[dict[str, JsonValue], ...]
    exchanges: tuple[Exchange, ...]


@dataclass
class Advice:
    """What the LLM submitted. `sentences` are by the number, from 1, of their criterion."""

    rules: list[NamedRule] = field(default_factory=list)
    sentences: dict[int, Sentences] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    summary: ConversationSummary | None = None
    recording: Recording | None = None


class Dialogue:
    def __init__(
        self,
        scheme: AuditScheme,
        model: ChatModel,
        experiments: Experiments,
        criteria: Sequence[Criterion],
        progress: Progress = silent,
    ) -> None:
        self._scheme, self._experiments, self._criteria = scheme, experiments, criteria
        definition = scheme.definition
        sampling = {str(name): value for name, value in definition.sampling.items()}
        self.conversation = Conversation(
            scheme.name, model, tools.TOOLS, sampling, definition.max_corrections, progress
        )
        self.survey: Result = {}
        self.results: list[Result] = []
        self._advice, self._has_submitted = Advice(), False
        self._problems: list[str] = []

    def hold(self, share: float = 1) -> Advice:
        self.survey = self._experiments.survey(share)
        self.conversation.say(self._render("developer.j2"), "developer")
        self.conversation.say(self._render("survey.j2"))
        for number in range(1, self._scheme.definition.rounds + 1):
            if not self._has_submitted:
                task = partial(self._round, number, len(self.results))
                self.conversation.carry_out(f"the LLM's round {number}", task)
        self.conversation.carry_out("the LLM's submission", self._submission)
        if not self._has_submitted:
            raise LLMError(
                f"{self.conversation.model.name} submitted nothing valid in {len(self.conversation.replies)} replies; "
                "use a stronger --llm, ask again with another --repeat, or leave --llm out"
            )
        self._advice.notes += [f"Not taken from the LLM: {problem}." for problem in self._problems]
        return self._advice

    def _round(self, number: int, results_before: int, is_correction: bool) -> Turn | None:
        if self._has_submitted or len(self.results) > results_before:
            return None
        runs = {tool.name: partial(self._experiment, tool.name, results_before) for tool in tools.TOOLS[:2]}
        handlers = {name: Handler(run, _EXAMPLES[name]) for name, run in (runs | {"submit": self._submit}).items()}
        prompt = self._render("correction.j2" if is_correction else "round.j2", round=number)
        return Turn(prompt, ExperimentGrammar(), self._scheme.definition.max_tokens, handlers)

    def _submission(self, is_correction: bool) -> Turn | None:
        if self._has_submitted and not self._problems:
            return None
        definition = self._scheme.definition
        tokens = definition.max_tokens_to_submit + definition.max_tokens_per_criterion * len(self._criteria)
        prompt = self._render("correction.j2" if is_correction or self._has_submitted else "submit.j2")
        handlers = {"submit": Handler(self._submit, _EXAMPLES["submit"])}
        return Turn(prompt, SubmissionGrammar(len(self._criteria)), tokens, handlers)

    def _experiment(self, tool: str, results_before: int, arguments: dict[str, Any]) -> str:
        if len(self.results) - results_before >= _CALLS_A_ROUND:
            return f"Not run: a round takes at most {_CALLS_A_ROUND} calls."
        self.results.append(result := self._experiments.run(tool, arguments))
        self.conversation.faults.update(["invalid_experiment"] * len(result["problems"]))
        return self._render("result.j2", result=result)

    def _submit(self, arguments: dict[str, Any]) -> str | None:
        """A second submission adds to the first, and replaces a rule of the same name."""
        if not isinstance(arguments.get("rules"), list):
            return None
        rules, self._problems = tools.read_proposed(arguments, tools.LIMITS["rules"])
        names = {rule.name for rule in rules}
        self._advice.rules = [*rules, *(rule for rule in self._advice.rules if rule.name not in names)]
        del self._advice.rules[tools.LIMITS["rules"] :]
        self._read_sentences(arguments.get("criteria"))
        self._has_submitted = True
        self.conversation.faults.update(["invalid_submission"] * len(self._problems))
        return f"Took {len(rules)} rules."

    def _read_sentences(self, entries: Any) -> None:
        numbers = range(1, len(self._criteria) + 1)
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and type(number := entry.get("number")) is int and number in numbers:
                given = {kind: entry.get(kind) for kind in ("meets", "denies", "mentions")}
                try:
                    self._advice.sentences[number] = Sentences.checked(given, f"criterion {number}")
                except InputError as error:
                    self._problems.append(str(error))
        self._problems += [f"criterion {n} has no sentences" for n in numbers if n not in self._advice.sentences]

    def _render(self, template: str, **own: Any) -> str:
        criteria = [{"text": each.text, "heading": each.heading} for each in self._criteria]
        variables: dict[str, Any] = {
            "survey": self.survey,
            "criteria": criteria,
            "forms": list(FORMS),
            "limits": tools.LIMITS,
        }
        variables |= {"rounds": self._scheme.definition.rounds, "problems": self._problems, "round": 0, "result": {}}
        return self._scheme.templates.render(template, variables | own)
