"""An LLM's experiments. Each takes and returns JSON values, and none touches a held-out document."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from llm_explainer.auditing.consultation import briefing, tools
from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery.hosts import Slot, fill, slots_for
from llm_explainer.auditing.discovery.proposals import Proposals
from llm_explainer.auditing.discovery.shortlist import pruned, try_out
from llm_explainer.auditing.lab import Lab
from llm_explainer.auditing.plan import Plan
from llm_explainer.auditing.rules.conditions import Cue
from llm_explainer.auditing.rules.rule import NamedRule
from llm_explainer.core.errors import InputError

Result = dict[str, Any]
_CONTROLS = 3
_NO_CALLS = "not run, since the classifier calls for experiments are used up"


class Experiments(Protocol):
    def survey(self, share: float) -> Result: ...

    def run(self, tool: str, arguments: dict[str, Any]) -> Result:
        """The result has `groups` or `rules`, and lists any `problems`."""


class Workshop:
    def __init__(self, lab: Lab, corpus: Corpus, proposals: Proposals, plan: Plan) -> None:
        self._lab, self._corpus, self._proposals = lab, corpus, proposals
        self._last_call = lab.answers.calls + plan.experiments

    def survey(self, share: float) -> Result:
        return self._within_calls(lambda: briefing.survey_of(self._lab, self._corpus, self._proposals, share)) or {}

    def run(self, tool: str, arguments: dict[str, Any]) -> Result:
        empty: Result = {"groups": [], "rules": [], "problems": []}
        try:
            return empty | (self._contrast(arguments) if tool == tools.CONTRAST.name else self._try_rules(arguments))
        except InputError as error:
            if error.fatal:
                raise
            return empty | {"problems": [str(error)]}

    def _within_calls(self, work: Callable[[], Result]) -> Result | None:
        with self._lab.stage("running the LLM's experiments", self._last_call - self._lab.answers.calls):
            return work()
        return None

    def _contrast(self, arguments: dict[str, Any]) -> Result:
        contrast, hosts = tools.read_contrast(arguments), self._proposals.hosts
        place = None if contrast.where == "anywhere" else Cue(pattern=r"\x00", where=contrast.where)
        slots = [
            Slot(slot.text, slot.gap)
            for n, slot in enumerate(slots_for(self._corpus, hosts, place))
            if n in (0, 2, 5, 7)
        ]

        def effect(words: str) -> Any:
            random = self._corpus.random(len(words.split()))
            controls = [self._corpus.toggler.filler_for(words, random) for _ in range(_CONTROLS)]
            own, *others = fill(self._lab, slots, [words, *controls]).mean(axis=1)
            return own - np.median(others, axis=0)

        def measured(group: tools.Group) -> Result:
            fill(self._lab, slots, group.insertions)
            effects = {words: effect(words) for words in group.insertions}
            each = [{"text": words, **briefing.effect_of(self._lab, change)} for words, change in effects.items()]
            return {"name": group.name, "insertions": each}

        groups = [self._within_calls(lambda group=group: measured(group)) for group in contrast.groups if slots]  # type: ignore[misc]
        return {"groups": list(filter(None, groups)), "problems": [] if groups and all(groups) else [_NO_CALLS]}

    def _try_rules(self, arguments: dict[str, Any]) -> Result:
        rules, problems = tools.read_proposed(arguments, tools.LIMITS["rules_to_try"])

        def measured(rule: NamedRule) -> Result:
            condition = pruned(self._lab, self._corpus, self._proposals.hosts, rule.condition)
            (evidence,) = try_out(self._lab, self._corpus, [condition])
            kept = {word for cue in condition.cues for word in cue.words}
            idle = [word for cue in rule.cues for word in cue.words if word not in kept]
            return briefing.described(self._lab, evidence) | {"name": rule.name, "pruned": idle[:40], "kept": len(kept)}

        results = [self._within_calls(lambda rule=rule: measured(rule)) for rule in rules]  # type: ignore[misc]
        return {"rules": list(filter(None, results)), "problems": problems + ([] if all(results) else [_NO_CALLS])}
