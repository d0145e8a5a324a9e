"""An LLM and a scheme for one audit: what the conversation will cost, and holding it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llm_explainer.auditing.consultation.briefing import blank_survey
from llm_explainer.auditing.consultation.dialogue import Advice, Dialogue, Recording
from llm_explainer.auditing.consultation.scheme import AUDIT_FOLDERS, AuditScheme, find_audit_scheme
from llm_explainer.auditing.consultation.workshop import Experiments, Result
from llm_explainer.auditing.options import DEFAULT_SCHEME, AuditOptions
from llm_explainer.core.chat import Effort
from llm_explainer.core.errors import BudgetError, InputError
from llm_explainer.core.findings import Criterion
from llm_explainer.core.options import Settings
from llm_explainer.core.progress import Progress
from llm_explainer.explainers.explainer import Estimate
from llm_explainer.explainers.schemes.rehearsal import StandIn, priced
from llm_explainer.explainers.schemes.summary import summarise
from llm_explainer.llm.connect import LLM, connect
from llm_explainer.llm.options import EMBEDDED, LLMOptions
from llm_explainer.metering.cassette import as_exchanges
from llm_explainer.metering.ledger import dollars
from llm_explainer.metering.meter import current_meter

_ROOMY_CONTEXT = 24_000  # tokens; a smaller one gets a shorter survey


class _Pretended:
    def survey(self, share: float) -> Result:
        return blank_survey(share)

    def run(self, tool: str, arguments: dict[str, Any]) -> Result:
        insertions = [{"text": text, "effect": 1.2, "label": None} for text in arguments["groups"][0]["insertions"]]
        return {"groups": [{"name": "a group", "insertions": insertions}], "rules": [], "problems": []}


def audit_scheme(name: str | None) -> AuditScheme:
    if (scheme := find_audit_scheme(name or DEFAULT_SCHEME)) is None:
        known = ", ".join(AUDIT_FOLDERS.shipped())
        raise InputError(
            f"unknown audit scheme {name or DEFAULT_SCHEME!r}; give {known}, or a folder with {AUDIT_FOLDERS.file}"
        )
    return scheme


@dataclass(frozen=True)
class Consultant:
    scheme: AuditScheme
    llm: LLM

    @classmethod
    def for_settings(cls, settings: Settings) -> "Consultant | None":
        options, scheme = settings[LLMOptions], settings[AuditOptions].scheme
        if not (options.llm or options.base_url or scheme):
            return None
        return cls(audit_scheme(scheme), connect(options))

    def estimate(self, criteria: Sequence[Criterion]) -> Estimate:
        """Raises if the conversation would not fit the LLM's context."""

        def rehearsed(effort: Effort) -> StandIn:
            Dialogue(self.scheme, stand_in := StandIn(self.llm, None, effort), _Pretended(), criteria).hold(self._share)
            return stand_in

        is_small = self.llm.provider.effort != "most" or self._share < 1
        typical, fullest = rehearsed("least" if is_small else "typical"), rehearsed("least" if is_small else "most")
        fullest.check_fits(self.scheme.name, "fewer criteria, or no LLM")
        attempts, is_remote = self.scheme.definition.max_corrections + 1, not self.llm.name.startswith(EMBEDDED)
        return priced(self.llm, typical.plan, fullest.plan, attempts, 0, is_remote=is_remote)

    def check_affordable(self, criteria: Sequence[Criterion]) -> None:
        """Before the survey, which takes minutes. A folder that has paid before may find its replies in the cache."""
        estimate, ledger = self.estimate(criteria), current_meter().ledger
        if not ledger.committed:
            ledger.check_may_pay(self.llm.name, estimate.usd)
            estimate.check_access()
            if estimate.usd > ledger.cap:
                raise BudgetError(
                    f"an audit with {self.llm.name} would cost about {dollars(estimate.usd)}, above the cap of "
                    f"{dollars(ledger.cap)}; nothing was spent; raise --max-cost to allow it"
                )

    def consult(self, experiments: Experiments, criteria: Sequence[Criterion], progress: Progress) -> Advice:
        dialogue = Dialogue(self.scheme, self.llm, experiments, criteria, progress)
        advice = dialogue.hold(self._share)
        advice.summary = summarise(
            dialogue.conversation, self.scheme.identity, self.scheme.digest, len(dialogue.results), {}
        )
        advice.recording = Recording(
            llm=self.llm.name,
            scheme=self.scheme.identity,
            criteria=tuple(criteria),
            survey=dialogue.survey,
            results=tuple(dialogue.results),
            exchanges=as_exchanges(current_meter().tape.transcript),
        )
        return advice

    @property
    def _share(self) -> float:
        return min(1.0, self.llm.provider.context / _ROOMY_CONTEXT)
