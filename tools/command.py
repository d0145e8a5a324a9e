"""Running `llm-explainer` as users do, from the folder in which `trivial:predict` is found."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# A child's peak memory begins at its parent's size, so a small process stands between.
_METER = """import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print("", code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024, end="")"""


class Measured(NamedTuple):
    output: str
    code: int
    megabytes: int
    seconds: float


def start(arguments, through=()):
    command = [*through, sys.executable, "-m", "llm_explainer", *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )


def measured(arguments):
    began = time.perf_counter()
    output, code, megabytes = start(arguments, [sys.executable, "-c", _METER]).communicate()[0].rsplit(" ", 2)
    return Measured(output, int(code), int(megabytes), time.perf_counter() - began)
