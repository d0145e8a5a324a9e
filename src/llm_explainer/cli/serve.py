"""`llm-explainer serve`"""

import sys
from typing import Any

import llm_explainer
from llm_explainer.cli.flags import Parser, command


def _flags(parser: Parser) -> None:
    from llm_explainer.classifiers.options import ClassifierOptions, ServerOptions

    parser.add_model("Hugging Face name or folder (default: DistilBERT SST-2)")
    parser.add_options([ClassifierOptions], only={"device", "precision", "multi_label", "output"})
    parser.add_options([ServerOptions])


@command(_flags)
def serve(**options: Any) -> None:
    """hold one classifier for many clients, which use it as --model http://HOST:PORT"""
    llm_explainer.serve(**options, ready=lambda line: print(line, file=sys.stderr, flush=True))
