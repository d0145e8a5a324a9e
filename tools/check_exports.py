"""Reads each export in a folder, and compares the counts with those in its expected.csv."""

import argparse
import csv
from pathlib import Path

from provenance import save_baseline

from llm_explainer import dry_run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, wrong = parser.parse_args().folder, {}
    expected = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    for row in expected:
        found = dry_run(folder / row["file"], model=lambda texts: [0.5] * len(texts), methods=["random"])
        records, abstracts = int(row["records"]), int(row["with_abstract"])
        if (found.records, found.with_abstract, found.title_only) != (records, abstracts, records - abstracts):
            wrong[row["file"]] = [found.records, found.with_abstract, found.title_only]
    print(save_baseline("exports", {"files": len(expected), "wrong": wrong})["results"])
    raise SystemExit(bool(wrong))


if __name__ == "__main__":
    main()
