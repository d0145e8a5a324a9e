"""`llm-explainer serve`"""

import sys
from argparse import SUPPRESS
from typing import Any

from llm_explainer.cli import flags


def add_to(commands: Any) -> None:
    summary = "hold one classifier for many clients, which use it as --model http://HOST:PORT"
    parser = commands.add_parser("serve", help=summary, description=summary, argument_default=SUPPRESS)
    parser.set_defaults(command=run)
    parser.add_argument("--model", metavar="M", help="Hugging Face name or folder (default: DistilBERT SST-2)")
    parser.add_argument("--host", metavar="H", help="default: 127.0.0.1; any other needs LLM_EXPLAINER_TOKEN")
    parser.add_argument("--port", type=int, metavar="P", help="default: 8765; 0 takes a free one")
    flags.add_hardware(parser.add_argument)


def run(**options: Any) -> None:
    from llm_explainer.classifiers.http.server import serve

    serve(**options, ready=lambda line: print(line, file=sys.stderr, flush=True))
