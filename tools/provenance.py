"""Writing a reference result together with the command, versions and hardware that made it."""

import json
import os
import platform
import re
import shlex
import sys
from datetime import date
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = ["llm-explainer", "torch", "transformers", "shap", "captum", "openai", "numpy"]


def hardware():
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    field = dict(re.findall(r"^(model name|cpu family)\s*: (.*)$", info, re.M))
    name = f"{field['model name']} (family {field['cpu family']})" if len(field) == 2 else platform.processor()
    threads = os.environ.get("OMP_NUM_THREADS") or os.cpu_count()
    return f"{name}, {threads} of {os.cpu_count()} cores" + (
        ", with bf16" if re.search(r"\b(avx512|amx)_bf16\b", info) else ""
    )


def save_baseline(name, results):
    # Data and models are named without their folders, which differ from one machine to the next.
    arguments = [Path(argument).name if Path(argument).exists() else argument for argument in sys.argv[1:]]
    record = {
        "command": shlex.join(["python", f"tools/{Path(sys.argv[0]).name}", *arguments]),
        "date": date.today().isoformat(),
        "hardware": hardware(),
        "versions": {"python": platform.python_version()} | {package: version(package) for package in PACKAGES},
        "results": results,
    }
    (ROOT / "baselines" / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
    return record


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def fill_in(page, name, text, record):
    """Replace the part of a page under docs/ that stands between the two comments with this name, or add it."""
    path, start, end = ROOT / "docs" / page, f"<!-- {name} -->", f"<!-- /{name} -->"
    block = f"{start}\n{text}\n\n`{record['command']}` on {record['hardware']}.\n{end}"
    before, found, rest = (path.read_text() if path.exists() else "").partition(start)
    path.write_text(before + block + rest.partition(end)[2] if found else f"{before}\n{block}\n")
    print(text)
