import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from llm_explainer import icu
from llm_explainer.core.errors import InputError
from llm_explainer.faithfulness.discrimination import auprc, auroc
from llm_explainer.icu.data.synthetic import PLANTED_HOURS, PLANTED_VARIABLE
from llm_explainer.icu.models.preparation import Preparation
from llm_explainer.icu.models.presets import PRESETS
from llm_explainer.icu.report.tables import at

UNSEEN = slice(1100, None)


def test_risks_of_unseen_stays_are_sharp_and_calibrated(model, cohort):
    risks, died = model.predict(cohort.take(UNSEEN)), cohort.outcomes["hospital"][UNSEEN]
    assert roc_auc_score(died, risks) > 0.93
    assert risks.mean() == pytest.approx(died.mean(), abs=0.03)


def test_undersampling_does_not_inflate_the_risks(cohort, hasty):
    risks = icu.train(cohort.take(slice(0, 1100)), preset="paper").predict(cohort.take(UNSEEN))
    assert risks.mean() == pytest.approx(cohort.outcomes["hospital"][UNSEEN].mean(), abs=0.05)


def test_shuffled_labels_teach_nothing_and_the_callers_random_state_stays(cohort, hasty):
    died, state = np.random.default_rng(0).permutation(cohort.outcomes["hospital"]), torch.get_rng_state()
    shuffled = replace(cohort, outcomes={"hospital": died})
    risks = icu.train(shuffled.take(slice(0, 600))).predict(shuffled.take(slice(600, None)))
    assert roc_auc_score(died[600:], risks) == pytest.approx(0.5, abs=0.07)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("method", ["attention", "rank-search"])
def test_the_planted_hours_come_first(model, cohort, method):
    riskiest = cohort.stays[UNSEEN][np.argsort(-model.predict(cohort.take(UNSEEN)))[:12]]
    scores = [icu.explain_stay(model, cohort, stay, [method], max_calls=100)[0].scores for stay in riskiest]
    first = {model.about.attributes[n] for n in np.argsort(-np.mean(scores, axis=0))[:4]}
    assert first == {(PLANTED_VARIABLE, f"hour {hour}") for hour in PLANTED_HOURS}


def test_a_stay_reaches_a_remote_llm_only_by_its_own_flag(model, cohort, remote, server):
    with pytest.raises(InputError, match="--send-patient-data"):
        icu.explain_stay(model, cohort, 1, ["grounded"], **remote)
    assert not server.requests
    stay = cohort.stays[model.predict(cohort).argmax()]
    (result,) = icu.explain_stay(model, cohort, stay, ["grounded"], send_patient_data=True, max_calls=100, **remote)
    assert result.findings.claims[0].spans[0].text.startswith("heart rate")
    assert result.probability == pytest.approx(model.predict(cohort).max(), abs=1e-5)


def test_no_patient_is_in_two_folds(cohort):
    paired = replace(cohort, patients=(np.arange(len(cohort)) // 3).astype(str))
    assert (np.ptp(paired.folds("hospital", 10, 0).reshape(-1, 3), axis=1) == 0).all()
    with pytest.raises(InputError, match="folds need at least"):
        cohort.take(slice(0, 20)).folds("hospital", 10, 0)


def test_preparing_a_stay_depends_on_no_other_stay_and_leaves_no_gap(model, cohort):
    together, alone = model.preparation(cohort), model.preparation(cohort.take([5]))
    assert np.isfinite(together).all()
    np.testing.assert_allclose(alone[0], together[5])


def test_only_the_papers_preset_sees_comorbidities(cohort):
    values = cohort.values.copy()
    values[:, cohort.attributes.index(("diabetes", ""))] = np.arange(len(cohort)) % 2
    for preset, sees in (("attention", False), ("paper", True)):
        assert (
            ("diabetes", "") in Preparation.fitted(replace(cohort, values=values), PRESETS[preset], 0).attributes
        ) == sees


def test_our_areas_are_scikit_learns_also_with_ties():
    generator = np.random.default_rng(0)
    died, risks = generator.integers(2, size=(5, 60)).astype(float), generator.random((5, 60)).round(1)
    assert auroc(died, risks) == pytest.approx(list(map(roc_auc_score, died, risks)))
    assert auprc(died, risks) == pytest.approx(list(map(average_precision_score, died, risks)))


def test_a_saved_model_predicts_and_explains_through_the_command(model, cohort, cli, tmp_path):
    model.save(path := tmp_path / "model")
    assert cli("icu", "predict", path, "synthetic", "--out", tmp_path / "risks.csv")[0] == 0
    rows = list(csv.DictReader((tmp_path / "risks.csv").read_text().splitlines()))
    assert [row["stay"] for row in rows] == cohort.stays.tolist()
    assert [float(row["risk"]) for row in rows] == pytest.approx(model.predict(cohort), abs=1e-6)
    code, out, _ = cli("icu", "explain", path, "synthetic", "--stay", 3, "--out", tmp_path / "stay.html", "--json")
    assert (code, [result["method"] for result in json.loads(out)]) == (0, ["rank-search", "attention"])
    assert "not for the care of patients. The data is SYNTHETIC." in (tmp_path / "stay.html").read_text()
    for command in (["predict", tmp_path / "risks.csv"], ["train"]):
        code, _, error = cli(
            "icu", *command, "synthetic", "--out", tmp_path / ("stay.html" if len(command) == 1 else "x.csv")
        )
        assert (code, "is no model" in error) == (2, True)


def test_a_study_resumes_and_its_report_has_both_tables(cohort, hasty, tmp_path):
    small, options = cohort.take(slice(0, 500)), {"folds": 2, "fidelity_stays": 10}
    first = icu.study(small, tmp_path, models=["logistic"], **options)
    results = icu.study(small, tmp_path, **options)
    assert results.folds["logistic"] == first.folds["logistic"]
    for name, folds in results.folds.items():
        assert [fold.died for fold in folds] == [fold.died for fold in first.folds["logistic"]], name
        falls = {explainer.name: at(explainer, "+").probability.mean for explainer in folds[0].explainers}
        assert falls["shap"] < falls["random floor"]
    icu.write_study_report(tmp_path)
    assert {"table-1.csv", "table-2.csv", "calibration.svg"} <= {file.name for file in (tmp_path / "report").iterdir()}
    with pytest.raises(InputError, match="other data"):
        icu.study(cohort, tmp_path, **options)
