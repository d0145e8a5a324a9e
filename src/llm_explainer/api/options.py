"""Which records of options each function takes."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from llm_explainer.auditing.options import AuditOptions, CorpusOptions, EmbeddingOptions, PromptOptions
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.core.options import Options, option
from llm_explainer.core.progress import ProgressOptions
from llm_explainer.core.target import TargetOptions
from llm_explainer.explainers.edits.junk import JunkOptions
from llm_explainer.explainers.explainer import CallBudgetOptions, CriteriaOptions
from llm_explainer.explainers.registry import method_options
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.llm.options import LLMOptions
from llm_explainer.metering.meter import MeterOptions
from llm_explainer.runs.options import BatchOptions, ComparisonOptions, InputOptions


class SingleTextOptions(Options):
    heading = "one text"
    pair: str | None = option(None, "the second text, for a classifier of pairs", "TEXT")
    cache: bool = option(True, "neither read nor write the reply cache")
    record: Path | None = option(None, "save the LLM's and the classifier's answers in a cassette", "FILE")
    replay: Path | None = option(None, "take all answers from a cassette", "FILE")

    @model_validator(mode="after")
    def _records_or_replays(self) -> Self:
        if self.record and self.replay:
            raise ValueError("record and replay exclude each other")
        return self


Groups = tuple[type[Options], ...]
# A cassette keeps these. No path, address or key is among them, since it may come from a stranger.
RECORDED_OPTIONS: Groups = (TargetOptions, *method_options(), ScoringOptions)
_SHARED: Groups = (ClassifierOptions, *RECORDED_OPTIONS, JunkOptions, LLMOptions, MeterOptions, ProgressOptions)
EXPLAIN_OPTIONS: Groups = (*_SHARED, SingleTextOptions)
RUN_OPTIONS: Groups = (*_SHARED, InputOptions, BatchOptions)
COMPARE_OPTIONS: Groups = (*RUN_OPTIONS, ComparisonOptions)
CHECK_OPTIONS: Groups = (ClassifierOptions, CorpusOptions, MeterOptions, InputOptions, ProgressOptions)
AUDIT_OPTIONS: Groups = (*CHECK_OPTIONS, AuditOptions, CriteriaOptions, LLMOptions)
COMPARE_AUDITS_OPTIONS: Groups = (*CHECK_OPTIONS, EmbeddingOptions, CriteriaOptions, LLMOptions, ComparisonOptions)
PROMPT_OPTIONS: Groups = (PromptOptions, ClassifierOptions, MeterOptions, InputOptions, ProgressOptions)
AGENT_OPTIONS: Groups = (*CHECK_OPTIONS, AuditOptions, CriteriaOptions, CallBudgetOptions, JunkOptions)
