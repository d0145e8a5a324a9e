"""Checks our item ids against MIMIC-III's dictionaries, and the memory that reading a large CHARTEVENTS takes.

The open demo has no chart events, so the large table is made up, in the real schema, for the demo's own stays.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import command
import numpy as np
import pandas as pd
from provenance import fill_in, save_baseline

from llm_explainer.icu.data.variables import load_variables


def item_labels(demo):
    charts, labs = (pd.read_csv(demo / f"{name}.csv.gz", index_col="itemid") for name in ("D_ITEMS", "D_LABITEMS"))
    tables = {
        "chart_items": charts[charts.linksto == "chartevents"],
        "output_items": charts[charts.linksto == "outputevents"],
        "lab_items": labs,
    }
    return {
        name: labels
        for name, variable in load_variables().items()
        if (labels := {item: known.label[item] for field, known in tables.items() for item in getattr(variable, field)})
    }


def make_up_events(demo, path, gigabytes):
    """A third of the rows are of vital signs and so on, and each stay's are spread over ten days."""
    generator, count = np.random.default_rng(0), 500_000
    stays = pd.read_csv(demo / "ICUSTAYS.csv.gz", parse_dates=["intime"]).sample(count, replace=True, random_state=0)
    ours = [item for variable in load_variables().values() for item in variable.chart_items]
    times = stays.intime + pd.to_timedelta(generator.integers(0, 14_400, count), "min")
    values = generator.integers(30, 100, count)
    rows = stays[["row_id", "subject_id", "hadm_id", "icustay_id"]].assign(
        itemid=generator.choice([*ours, *range(1000, 1000 + 2 * len(ours))], count),
        charttime=times,
        storetime=times,
        cgid=1,
        value=values,
        valuenum=values,
        valueuom="",
        warning=0,
        error=0,
        resultstatus="",
        stopped="",
    )
    header, _, block = rows.to_csv(index=False).encode().partition(b"\n")
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < gigabytes * 1e9:
            file.write(block)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    parser.add_argument("--gigabytes", type=float, default=5)
    given = parser.parse_args()
    labels = item_labels(given.demo)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(given.demo, Path(scratch) / "mimic"))
        folder.chmod(0o700)
        make_up_events(given.demo, folder / "CHARTEVENTS.csv", given.gigabytes)
        done = command.measured(["icu", "train", folder, "--diagnoses", "all", "--out", Path(scratch) / "model"])
    assert done.code == 0
    text = (
        f"All {sum(map(len, labels.values()))} item ids are in the demo's dictionaries, under the right table. "
        f"With a made-up CHARTEVENTS of {given.gigabytes:g} GB, `icu train` took "
        f"{done.seconds:.0f} s and at most {done.megabytes:,} MB."
    )
    fill_in(
        "icu-results.md",
        "mimic",
        text,
        save_baseline("icu-mimic", {"seconds": done.seconds, "megabytes": done.megabytes, "items": labels}),
    )


if __name__ == "__main__":
    main()
