"""Runs the `llm-explainer` command in a new process, as users do."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from benchmark.common import timed
from benchmark.work import ROOT

COMMAND = [sys.executable, "-m", "llm_explainer"]
TRIVIAL = ["--model", "trivial:predict"]
# The trivial classifier is found in the folder of the tools.
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "tools"), os.environ.get("PYTHONPATH", "")])}
# A child's peak memory begins at its parent's size, so this small process stands between the two.
METER = """import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print("", code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024, end="")"""


def start_command(*arguments):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@contextmanager
def serving(model):
    """The address and process id of `llm-explainer serve`, on a free port of loopback."""
    command = [*COMMAND, "serve", "--model", model, "--port", "0"]
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (ready := re.search(r"^Serving .* at (\S+)$", said, re.M)):
                said += (line := server.stderr.readline())
                if not line:
                    sys.exit(f"llm-explainer serve did not start:\n{said}")
            yield ready[1], server.pid
        finally:
            server.terminate()


def peak_megabytes(process_id):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())[1]) // 1024


def run_command(*arguments, may_fail=False):
    """Run the command to its end, and say how it went."""
    command = [sys.executable, "-c", METER, *COMMAND, *map(str, arguments)]
    took, done = timed(subprocess.run, command, env=ENVIRONMENT, capture_output=True, text=True)
    output, code, megabytes = done.stdout.rsplit(" ", 2)
    if int(code) and not may_fail:
        sys.exit(f"llm-explainer {arguments[0]} exited with code {code}:\n{done.stderr}")
    return {"output": output, "code": int(code), "seconds": took, "megabytes": int(megabytes)}
