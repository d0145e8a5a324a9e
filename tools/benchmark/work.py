"""Saves each finished piece of a measure, so that the same command can go on from there."""

import hashlib
import json
import sys
from pathlib import Path

import llm_explainer
from benchmark.records import environment

ROOT = Path(__file__).parent.parent.parent
SOURCES = [Path(llm_explainer.__file__).parent, ROOT / "prompts", ROOT / "cassettes", ROOT / "tools"]


def fingerprint(arguments):
    """A hash that changes with the arguments, the files that they name, the source, the versions and the hardware."""
    named = [Path(value) for value in arguments.values() if isinstance(value, str) and value]
    paths = sorted(path.resolve() for top in [*SOURCES, *named] for path in [top, *top.rglob("*")])
    files = [path for path in paths if path.is_file() and "__pycache__" not in path.parts]
    states = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(json.dumps([arguments, states, environment()]).encode()).hexdigest()[:16]


class Work:
    """One measure's progress. It may keep files of its own in `folder`, which no other fingerprint ever uses."""

    def __init__(self, parent, name, arguments):
        self._arguments, self._fingerprint = arguments, fingerprint(arguments)
        self.folder = parent / f"{name}-{self._fingerprint}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file = self.folder / "pieces.json"
        self.pieces = json.loads(self._file.read_text()) if self._file.exists() else {}
        self.failed_checks = []

    def piece(self, name, function, *arguments, **options):
        """Return what the function returns, as JSON would hold it. It is called only if the piece is not yet saved."""
        if name not in self.pieces:
            print(f"Measuring {name}", file=sys.stderr, flush=True)
            self.pieces[name] = json.loads(json.dumps(function(*arguments, **options)))
            if fingerprint(self._arguments) != self._fingerprint:
                sys.exit("The source or an input changed during the measurement. Repeat the command to start afresh.")
            # Renaming is atomic, so a kill never leaves half a file.
            self._file.with_suffix(".new").write_text(json.dumps(self.pieces))
            self._file.with_suffix(".new").replace(self._file)
        return self.pieces[name]

    def check(self, holds, claim):
        """A claim that does not hold is named in the results, and the command then exits with code 1."""
        if not holds:
            self.failed_checks.append(claim)
