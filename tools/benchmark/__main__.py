"""Takes the measurements that the documentation quotes. If one is interrupted, the same command goes on with it.

MODEL is a binary Hugging Face classifier, by name or folder. TEXTS is a CSV file with a column `text`.
"""

import argparse
import ast
import importlib
import shutil
import sys
from pathlib import Path

# The folder above holds this package, the mock server and the other tools.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmark.records import write_record
from benchmark.work import ROOT, Work


def add_measure(subcommands, module, function):
    """Make a subcommand of a function's source. Its keyword-only parameters become options."""
    name, description = function.name.removeprefix("measure_").replace("_", "-"), ast.get_docstring(function)
    parser = subcommands.add_parser(name, help=description.splitlines()[0], description=description)
    parser.set_defaults(function=(module, function.name))
    for parameter in function.args.args[1:]:
        parser.add_argument(parameter.arg, metavar=parameter.arg.upper())
    for parameter, source in zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True):
        flag, default = "--" + parameter.arg.replace("_", "-"), ast.literal_eval(source)
        kind = {"type": type(default[0]), "nargs": "+"} if isinstance(default, tuple) else {"type": type(default)}
        parser.add_argument(flag, default=default, help="default: %(default)r", **kind)
    parser.add_argument("--label", help="is added to the name of the results, as in speed-reviews")
    parser.add_argument("--out", type=Path, default=ROOT / "baselines", help="the results' folder (default: baselines)")


def main():
    parser = argparse.ArgumentParser(prog="python tools/benchmark", description=__doc__)
    subcommands = parser.add_subparsers(dest="measure", metavar="MEASURE", required=True)
    # The files are read instead of imported, so that --help does not wait for torch.
    for file in sorted(Path(__file__).parent.glob("*.py")):
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.FunctionDef) and node.name.startswith("measure_"):
                add_measure(subcommands, file.stem, node)
    arguments = vars(parser.parse_args())
    name = "-".join(filter(None, [arguments.pop("measure"), arguments.pop("label")]))
    (module, function), out = arguments.pop("function"), arguments.pop("out")
    work = Work(out / "unfinished", name, arguments)
    measure = getattr(importlib.import_module(f"benchmark.{module}"), function)
    print(write_record(out, name, measure.__doc__.splitlines()[0], list(measure(work, **arguments)), work))
    shutil.rmtree(work.folder)
    sys.exit(1 if work.failed_checks else 0)


if __name__ == "__main__":
    main()
