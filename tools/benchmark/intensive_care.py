"""The studies of the ICU models, which resume by themselves, and the reader of MIMIC-III."""

import re
import shutil

import numpy as np
import pandas as pd

from benchmark.common import report_tables, with_margins
from benchmark.process import run_command
from llm_explainer import icu


def measure_icu(
    work, data, *, outcome="hospital", models=("attention", "logistic", "lstm", "boosting"), folds=10, stays=200
):
    """The ICU models, cross-validated on the same folds.

    DATA is anything that `llm-explainer icu` reads. Fidelity is measured on --stays stays, or on none with 0.
    """

    def study_and_report():
        icu.study(icu.read_cohort(data), work.folder, outcome, models, folds=folds, fidelity_stays=stays)
        page = icu.write_study_report(work.folder).read_text(encoding="utf-8")
        tables = report_tables(work.folder, ["table-1", "table-2"] if stays else ["table-1"])
        return {"tables": tables, "verdicts": re.findall(r"In explaining [^<\n]+", page)}

    found = work.piece("the study", study_and_report)
    yield from [*map(with_margins, found["tables"].values()), *found["verdicts"]]


def train_on_made_up_events(work, demo, items, gigabytes):
    """The demo has no chart events, so they are made up for its stays, over ten days. A third are of our items."""
    generator, count, folder = np.random.default_rng(0), 500_000, work.folder / "mimic"
    stays = pd.read_csv(f"{demo}/ICUSTAYS.csv.gz", parse_dates=["intime"]).sample(count, replace=True, random_state=0)
    rows = stays[["row_id", "subject_id", "hadm_id", "icustay_id"]].assign(cgid=1, warning=0, error=0)
    rows["itemid"] = generator.choice([*items, *range(1000, 1000 + 2 * len(items))], count)
    rows["charttime"] = rows["storetime"] = stays.intime + pd.to_timedelta(generator.integers(0, 14_400, count), "min")
    rows["value"] = rows["valuenum"] = generator.integers(30, 100, count)
    header, _, block = rows.assign(valueuom="", resultstatus="", stopped="").to_csv(index=False).partition("\n")
    shutil.copytree(demo, folder, copy_function=shutil.copyfile, dirs_exist_ok=True).chmod(0o700)
    with (folder / "CHARTEVENTS.csv").open("w") as file:
        file.writelines([header, "\n", *[block] * round(gigabytes * 1e9 / len(block))])
    done = run_command("icu", "train", folder, "--diagnoses", "all", "--out", work.folder / "model")
    return {"CHARTEVENTS, GB": f"{gigabytes:g}", "`icu train`, s": round(done["seconds"]), "peak MB": done["megabytes"]}


def measure_icu_mimic(work, demo, *, gigabytes=5.0):
    """Our item ids against the dictionaries of MIMIC-III's demo, and the memory that a large CHARTEVENTS takes."""
    charts, labs = (pd.read_csv(f"{demo}/{name}.csv.gz") for name in ("D_ITEMS", "D_LABITEMS"))
    known = {kind: charts.itemid[charts.linksto == f"{kind}events"] for kind in ("chart", "output")}
    known["lab"] = labs.itemid
    variables = icu.read_cohort(demo, diagnoses=["all"]).variables.values()
    ours = {kind: [item for each in variables for item in getattr(each, f"{kind}_items")] for kind in known}
    found = [item in known[kind].values for kind in ours for item in ours[kind]]
    work.check(all(found), "every item id is in the dictionaries")
    yield f"{sum(found)} of {len(found)} item ids are in the demo's dictionaries, under the right table."
    yield [work.piece("the training", train_on_made_up_events, work, demo, ours["chart"], gigabytes)]
