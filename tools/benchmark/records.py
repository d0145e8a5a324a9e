"""Writes a measure's results as a JSON record, and as a Markdown page that is made from the record alone."""

import json
import os
import platform
import re
import shlex
import sys
from datetime import date
from importlib.metadata import version
from pathlib import Path

PACKAGES = ["llm-explainer", "torch", "transformers", "shap", "captum", "openai", "numpy"]


def environment():
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    field = dict(re.findall(r"^(model name|cpu family)\s*: (.*)$", info, re.M))
    processor = f"{field['model name']} (family {field['cpu family']})" if len(field) == 2 else platform.processor()
    cores = f"{os.environ.get('OMP_NUM_THREADS') or os.cpu_count()} of {os.cpu_count()} cores"
    bf16 = ", with bf16" if re.search(r"\b(avx512|amx)_bf16\b", info) else ""
    versions = {"python": platform.python_version()} | {package: version(package) for package in PACKAGES}
    return {"hardware": f"{processor}, {cores}{bf16}", "versions": versions}


def write_record(folder, name, title, results, work):
    """Return the page. Each of `results` is a sentence, or a table: a list of rows, which are dictionaries."""
    # Data and models are named without their folders, which differ from one machine to the next.
    arguments = [Path(argument).name if Path(argument).exists() else argument for argument in sys.argv[1:]]
    record = {
        "title": title.removesuffix("."),
        "command": shlex.join(["python", "tools/benchmark", *arguments]),
        "date": date.today().isoformat(),
        **environment(),
        "notes": [f"**This check failed:** {claim}." for claim in work.failed_checks],
        "results": results,
        "details": work.pieces,
    }
    (folder / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
    (folder / f"{name}.md").write_text(page(record), encoding="utf-8")
    return page(record)


def page(record):
    results = [result if isinstance(result, str) else table(result) for result in record["results"]]
    origin = "Measured with release {versions[llm-explainer]} on {date}, on {hardware}, by `{command}`."
    return "\n\n".join([f"# {record['title']}", *results, origin.format(**record), *record["notes"]]) + "\n"


def table(rows):
    header = list(dict.fromkeys(column for row in rows for column in row))
    lines = [header, ["---"] * len(header), *([cell(row.get(column)) for column in header] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(value):
    return "-" if value is None else f"{value:z.3f}" if isinstance(value, float) else str(value)
