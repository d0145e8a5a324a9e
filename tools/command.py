"""Running `llm-explainer` as users do, from the folder in which `trivial:predict` is found."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_COMMAND, _FOLDER = [sys.executable, "-m", "llm_explainer"], Path(__file__).parent
# A child's peak memory begins at its parent's size, so a small process stands between.
_METER = """import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_DATA, [int(sys.argv[1])] * 2)
code = subprocess.call(["timeout", "-s", "KILL", *sys.argv[2:]])
print("", code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024, end="")"""


class Measured(NamedTuple):
    output: str
    errors: str
    code: int
    megabytes: int
    seconds: float


def start(arguments):
    command = [*_COMMAND, *map(str, arguments)]
    return subprocess.Popen(command, cwd=_FOLDER, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


@contextmanager
def serving(model):
    """A server's address, and a list that holds what it logged once it has ended."""
    command, logged = [*_COMMAND, "serve", "--model", model, "--port", "0"], []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stderr.readline().split()[-1], logged
        finally:
            server.terminate()
        logged += server.stderr.readlines()


def measured(arguments, *, gigabytes=1000, seconds=0, standard_input=None):
    """Within these caps; 0 seconds is none. `standard_input` is a file."""
    command = [sys.executable, "-c", _METER, gigabytes * 10**9, seconds, *_COMMAND, *arguments]
    began = time.perf_counter()
    with Path(standard_input or os.devnull).open() as given:
        done = subprocess.run(list(map(str, command)), cwd=_FOLDER, stdin=given, capture_output=True, text=True)
    output, code, megabytes = done.stdout.rsplit(" ", 2)
    return Measured(output, done.stderr, int(code), int(megabytes), time.perf_counter() - began)
