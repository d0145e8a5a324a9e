"""The ICU study's report follows the same rules as that of a run."""

import re
import shutil
from pathlib import Path

import numpy as np

from llm_explainer import icu
from llm_explainer.icu.models.baselines import BASELINES
from llm_explainer.icu.report.pages import OPTIONAL_FILES
from llm_explainer.icu.report.tables import answer
from llm_explainer.icu.results import Fold, Results, read_plan

STUDY = Path(__file__).parent.parent / "stored/0.3.0/icu-study"


def with_skills(folds, **skills):
    """Models whose risks are the outcome times their skill, plus the same noise."""
    died = np.arange(100) % 2
    noise = np.random.default_rng(0).normal(size=(folds, len(died)))
    by_model = {
        name: tuple(
            Fold(model=name, number=n, seconds=1, died=died.tolist(), risks=(skill * died + row).tolist())
            for n, row in enumerate(noise)
        )
        for name, skill in skills.items()
    }
    return answer(Results(plan=read_plan(STUDY), folds=by_model))


def test_a_model_is_called_best_only_if_it_is_shown_to_be():
    assert with_skills(10, strong=2, weak=1)[0].startswith("The strong model predicts best")
    for lines, relation in [
        (with_skills(2, first=2, second=1), "cannot be told apart from"),
        (with_skills(10, first=1, second=1), "is level with"),
    ]:
        assert lines[0].startswith("No one model is shown to predict best")
        assert lines[1].startswith(f"second {relation} first")
    assert "best" not in with_skills(10, only=1)[0]


def test_the_files_of_a_model_that_is_gone_are_removed_and_the_users_stay(tmp_path):
    study = shutil.copytree(STUDY, tmp_path / "study")
    icu.write_study_report(study)
    current = set((study / "report").iterdir())
    for name in ("fidelity-lstm.svg", "fidelity-mine.svg"):
        (study / "report" / name).write_text("<svg/>")
    icu.write_study_report(study)
    assert set((study / "report").iterdir()) == current | {study / "report/fidelity-mine.svg"}
    assert all(re.fullmatch(OPTIONAL_FILES, f"fidelity-{name}.svg") for name in BASELINES)
