"""Feng et al.'s self-explaining model of death in intensive care. For research, not for care."""

from llm_explainer.icu.data.cohort import Cohort
from llm_explainer.icu.data.sources import read_cohort
from llm_explainer.icu.models.risk import RiskModel, train
from llm_explainer.icu.report.pages import write_stay_report, write_study_report
from llm_explainer.icu.stay import explain_stay
from llm_explainer.icu.study import study

__all__ = [
    "Cohort",
    "RiskModel",
    "explain_stay",
    "read_cohort",
    "study",
    "train",
    "write_stay_report",
    "write_study_report",
]
