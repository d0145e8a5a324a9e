"""`llm-explainer mcp`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from llm_explainer.cli.batch import FILES
from llm_explainer.cli.flags import Parser, command
from llm_explainer.core.errors import InputError


def _flags(parser: Parser) -> None:
    from llm_explainer.api.options import AGENT_OPTIONS

    parser.add_argument("source", nargs="?", default=None, metavar="FILE", help=f"the texts to audit: {FILES}")
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the explanations and the audit")
    parser.add_model()
    help = "the scheme for one text: grounded, or an edited copy of it (default: grounded)"
    parser.under("methods").add_argument("--method", metavar="S", help=help)
    parser.add_options(AGENT_OPTIONS)
    parser.add_connection()


@command(_flags)
def mcp(source: str | None, out: str, model: str | None = None, method: str | None = None, **options: Any) -> None:
    """let your own assistant be the LLM: an MCP server on standard input and output"""
    if find_spec("mcp") is None:
        raise InputError('the MCP server needs an extra: in the project\'s folder, run pip install ".[mcp]"')
    from llm_explainer.agents.server import serve_over_stdio
    from llm_explainer.agents.toolbox import Toolbox
    from llm_explainer.agents.workspace import Workspace

    serve_over_stdio(Toolbox(Workspace(source, Path(out).absolute(), model, method, options)))
