"""What the steps of one conversation share: the text as the LLM sees it, the templates, and what was tried so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from llm_explainer.conversation.loop import Conversation
from llm_explainer.core.explanation import Attribution
from llm_explainer.core.findings import TriedEdit
from llm_explainer.core.records import Record
from llm_explainer.explainers import findings
from llm_explainer.explainers.edits.trials import most_words
from llm_explainer.explainers.explainer import Algorithm, Attribute, run_last_stage
from llm_explainer.explainers.findings.claims import Hypothesis
from llm_explainer.explainers.findings.criteria import format_1_criteria, read_criteria
from llm_explainer.explainers.findings.decision import Decision
from llm_explainer.explainers.findings.span_index import UnitSet
from llm_explainer.explainers.schemes.environment import ToolEnvironment
from llm_explainer.metering.tape import Stage

if TYPE_CHECKING:
    from llm_explainer.explainers.schemes.scheme import Scheme

# What a correction template is told is still owed. A task sets one of them.
NOTHING_OWED = {"missing_masks": [], "more_lists": 0, "missing_scores": []}
COMMON_VARIABLES = {
    *("count", "unit", "units", "texts", "second_text_from", "criteria", "criteria_list", "answers"),
    *("labels", "target", "multi_label", "transformer", "mask_token", "can_rewrite", "logits", "probability"),
    *("decision", "margin", "most_words"),
    *NOTHING_OWED,
}


@dataclass
class StepContext:
    scheme: "Scheme"
    conversation: Conversation
    environment: ToolEnvironment
    algorithms: dict[str, Algorithm[Any]]
    groups: Sequence[UnitSet]  # the units behind each index that the LLM sees
    variables: dict[str, Any]  # for every template
    answers: dict[str, str] = field(default_factory=dict)  # in prose, by the name of the step that asked
    tried: set[UnitSet] = field(default_factory=set)
    hypotheses: list[Hypothesis] = field(default_factory=list)
    quoted: set[tuple[str, ...]] = field(default_factory=set)  # the words that each hypothesis began with
    rewrites: dict[tuple[str, str], None] = field(default_factory=dict)  # each quotation and its replacement, in order
    scores: Sequence[float] = ()  # of each unit, by the last evidence that was shown
    edits: list[TriedEdit] = field(default_factory=list)
    replacements: dict[str, set[str]] = field(default_factory=dict)  # of each quotation, in all the valid edits
    junk_filter: str | None = None  # the model that screened them
    is_out_of_calls: bool = False  # whether the LLM has had its share of the budget

    @property
    def size(self) -> int:
        return len(self.groups)

    def render(self, template: str, **more: Any) -> str:
        return self.scheme.templates.render(template, self.variables | {"answers": self.answers} | more)

    def render_stage(self, template: str, **output: Any) -> str:
        """A message that shows the output of the stage that ran last."""
        content = self.render(template, **output)
        self.environment.tape.shows_stage(content, self.scheme.has_shipped(template))
        return content

    def correction(self, **owed: Any) -> str:
        return self.render(self.scheme.definition.correction_template, **NOTHING_OWED | owed)

    def final_scores(self, attribute: Attribute, inputs: Any, rebuild: Attribute | None = None) -> Attribution:
        """What a last step returns. `inputs` is all that `attribute` takes from the conversation, as JSON values."""
        if self.environment.is_rehearsal:
            return Attribution(scores=[])
        options = [algorithm.options for algorithm in self.algorithms.values()]
        inputs = [list(self.algorithms), sorted(self.tried), inputs]
        stage = Stage("scores of a scheme", self.scheme.versions, Attribution, attribute, rebuild, options, inputs)
        return run_last_stage(stage, self.environment.probe)


class Segmentation(Record):
    """The input as it is cut for the LLM. `groups` holds the units behind each index that it sees."""

    groups: list[UnitSet]
    criteria_list: list[str]


def segment_input(environment: ToolEnvironment, *, whole_words: bool, criteria: str | None) -> Segmentation:
    units = range(environment.probe.size)
    groups = environment.span_index.groups if whole_words else [(unit,) for unit in units]

    def compute(_probe: object) -> Segmentation:
        listed = [f"{each.heading}: {each.text}" if each.heading else each.text for each in read_criteria(criteria)]
        return Segmentation(groups=groups, criteria_list=listed)

    def rebuild(_closed: object) -> Segmentation:
        return Segmentation(groups=groups, criteria_list=format_1_criteria(criteria))

    def fits(found: Segmentation) -> bool:
        return all(found.groups) and [unit for group in found.groups for unit in group] == list(units)

    versions = {"findings": findings.VERSION}
    stage = Stage("segmentation", versions, Segmentation, compute, rebuild, inputs=[whole_words, criteria], fits=fits)
    return environment.tape.run(stage, environment.probe)


def common_variables(environment: ToolEnvironment, segmentation: Segmentation, criteria: str | None) -> dict[str, Any]:
    probe, span_index, groups = environment.probe, environment.span_index, segmentation.groups
    example, info = probe.example, probe.example.classifier
    joined, (whole,) = len(groups) < probe.size, environment.measure([()])
    return {
        "count": len(groups),
        "unit": "word" if joined else example.source.unit,
        "units": [span_index.spans(group)[0].text for group in groups] if joined else example.spellings,
        "texts": span_index.texts,
        "second_text_from": next((n for n, group in enumerate(groups) if example.units[group[0]].segment), None),
        "labels": info.labels,
        "multi_label": info.activation == "sigmoid",
        "target": info.labels[probe.target],
        "transformer": bool(example.windows),
        "mask_token": info.mask_token,
        "can_rewrite": info.removals[0] != "substitute",
        "criteria": criteria,
        "criteria_list": segmentation.criteria_list,
        "decision": probe.decision(probe.original()),
        "margin": round(float(Decision(probe).margin(np.array(whole.logits))), 1) + 0.0,
        "most_words": most_words(span_index),
        **dict(whole),
    }
