"""A scheme as a method: its steps run in order, and the last returns the scores."""

from functools import cached_property
from typing import Any

from llm_explainer.conversation.loop import Conversation
from llm_explainer.core.chat import ChatModel, Effort, Tool
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import ClassifierInfo
from llm_explainer.core.explanation import Attribution, ConversationSummary
from llm_explainer.core.options import Settings
from llm_explainer.core.probe import Probe
from llm_explainer.core.records import digest
from llm_explainer.core.versions import Versions
from llm_explainer.explainers.edits.junk import JunkFilter, JunkOptions
from llm_explainer.explainers.edits.trials import check_can_edit
from llm_explainer.explainers.explainer import CallBudgetOptions, CriteriaOptions, Estimate, Explainer
from llm_explainer.explainers.registry import ALGORITHMS
from llm_explainer.explainers.schemes import mask_tool
from llm_explainer.explainers.schemes.budget import Budget
from llm_explainer.explainers.schemes.context import StepContext, common_variables, segment_input
from llm_explainer.explainers.schemes.environment import ToolEnvironment
from llm_explainer.explainers.schemes.participation import check_took_part
from llm_explainer.explainers.schemes.rehearsal import StandIn, priced
from llm_explainer.explainers.schemes.scheme import Scheme
from llm_explainer.explainers.schemes.steps.conclude import Conclude
from llm_explainer.explainers.schemes.summary import summarise
from llm_explainer.llm.connect import LLM, connect
from llm_explainer.llm.options import LLMOptions
from llm_explainer.metering.meter import current_meter
from llm_explainer.metering.tape import Tape


class SchemeExplainer(Explainer):
    uses_llm = True

    def __init__(self, scheme: Scheme, settings: Settings) -> None:
        self._scheme, self._settings, self._llm_options = scheme, settings, settings[LLMOptions]
        self._criteria = settings[CriteriaOptions].criteria
        self._algorithms = {name: ALGORITHMS[name](settings) for name in scheme.definition.algorithms}
        self.name, self.identity, self.files = scheme.name, scheme.identity, scheme.sources
        self.default_unit, self.reads_criteria = scheme.definition.unit, scheme.reads_criteria
        self.makes_edits, self._junk_options = scheme.definition.makes_edits, settings[JunkOptions]
        self._junk_filter = JunkFilter(self._junk_options)
        self.optimises_gap = isinstance(scheme.definition.steps[-1], Conclude)
        self._max_calls = settings[CallBudgetOptions].max_calls if scheme.definition.steps[-1].keeps_to_budget else None
        self.waits_for_server = not self._llm_options.is_embedded

    def changed(self, **options: Any) -> Explainer:
        other = SchemeExplainer(self._scheme, self._settings.changed(**options))
        other.name = self.name
        return other

    def versions(self) -> Versions:
        return self._scheme.versions

    def signature(self) -> dict[str, Any]:
        return {
            "scheme": self._scheme.digest,
            "llm": self._llm_options.llm_name,
            "endpoint": self._llm_options.endpoint,  # absent from folders and comparisons' names before 0.4.0
            "repeat": self._llm_options.repeat,
            "criteria": digest(self._criteria)[:16] if self._criteria and self.reads_criteria else None,
            **({"junk_filter": self._junk_options.junk_filter} if self.makes_edits else {}),
            **{key: value for each in self._algorithms.values() for key, value in each.signature().items()},
        }

    def check(self, classifier: ClassifierInfo) -> None:
        if classifier.output in ("value", "margin"):
            raise InputError(
                f"{self.identity} tells its LLM of probabilities, and {classifier.name} gives a {classifier.output}; "
                "use rank-search, code-edits or shap"
            )
        for algorithm in self._algorithms.values():
            algorithm.check(classifier)
        if self.makes_edits:
            check_can_edit(self.identity, classifier)
            if self._junk_options.junk_filter:
                _ = self._junk_filter.name  # one that cannot be loaded is found before the LLM is paid
        self._chat_model()

    def explain(self, probe: Probe) -> Attribution:
        meter = current_meter()
        cache = meter.cache if meter.tape.may_show_cached_answers else None
        environment = ToolEnvironment(probe, meter.tape, cache, self._budget(probe), self._junk_filter)
        context = self._begin(environment, self._chat_model())
        attribution = self._run_steps(context)
        usd = sum(reply.usd for reply in context.conversation.replies)
        return attribution.model_copy(update={"usd": usd, "conversation": _summary(context)})

    def estimate(self, probe: Probe) -> Estimate:
        """Raises if the conversation, at the most that the LLM may write, would not fit its context."""
        most = self._llm.provider.effort
        fullest, tried = self._rehearse(probe, most)
        what = f"{self._scheme.name} on {probe.size:,} {probe.example.source.unit}s"
        fullest.check_fits(what, "a larger --unit, or --method rank-search")
        typical, tried = self._rehearse(probe, "typical") if fullest.plan and most == "most" else (fullest, tried)
        definition = self._scheme.definition
        calls = tried + sum(step.classifier_calls() for step in definition.steps)
        calls += sum(algorithm.calls(probe.size) for algorithm in self._algorithms.values())
        calls = min(calls, self.most_calls(probe))
        attempts = definition.max_corrections + 1
        return priced(self._llm, typical.plan, fullest.plan, attempts, calls, is_remote=self.waits_for_server)

    def most_calls(self, probe: Probe) -> int:
        of_algorithms = sum(algorithm.most_calls(probe) for algorithm in self._algorithms.values())
        return of_algorithms + (0 if self._max_calls else 1 + self._calls_of_steps(probe))

    def _calls_of_steps(self, probe: Probe) -> int:
        return sum(step.most_calls(probe.size) for step in self._scheme.definition.steps)

    def _budget(self, probe: Probe) -> Budget:
        return Budget.within(probe, self._max_calls, self._calls_of_steps(probe)) if self._max_calls else Budget()

    @cached_property
    def _llm(self) -> LLM:
        return connect(self._llm_options)

    def _chat_model(self) -> ChatModel:
        named = self._llm_options.llm and self._llm_options.llm_name
        return current_meter().tape.chat_model(named, lambda: self._llm)

    def _rehearse(self, probe: Probe, effort: Effort) -> tuple[StandIn, int]:
        """The stand-in with the requests that it got, and how many masks it tried."""
        environment = ToolEnvironment(
            probe.fork(), Tape(), current_meter().cache, self._budget(probe), self._junk_filter, is_rehearsal=True
        )
        stand_in = StandIn(self._llm, environment, effort)
        self._run_steps(context := self._begin(environment, stand_in))
        # The stand-in is never wrong, so a fault in this template would otherwise show only after paid calls.
        for owed in ({"missing_masks": [0]}, {"more_lists": 1}, {"missing_scores": [0]}):
            context.correction(**owed)
        return stand_in, len(context.tried) + len(context.edits)

    def _begin(self, environment: ToolEnvironment, model: ChatModel) -> StepContext:
        definition = self._scheme.definition
        segmentation = segment_input(environment, whole_words=definition.whole_words, criteria=self._criteria)
        conversation = Conversation(
            self._scheme.name,
            model,
            sampling={str(name): value for name, value in definition.sampling.items()},
            max_corrections=definition.max_corrections,
            progress=environment.probe.progress,
        )
        variables = common_variables(environment, segmentation, self._criteria)
        context = StepContext(self._scheme, conversation, environment, self._algorithms, segmentation.groups, variables)
        if parameters := definition.tool_parameters:
            description = context.render(definition.tool_template)
            conversation.tools = [Tool(name=mask_tool.NAME, description=description, parameters=parameters)]
        return context

    def _run_steps(self, context: StepContext) -> Attribution:
        for step in self._scheme.definition.steps:
            check_took_part(context, attribution := step.run(context))
        assert attribution is not None, "a scheme's last step is one that ends it"
        return attribution


def _summary(context: StepContext) -> ConversationSummary:
    probes = len(context.tried) + len(context.rewrites) + len(context.edits)
    return summarise(context.conversation, context.scheme.identity, context.scheme.digest, probes, context.answers)
