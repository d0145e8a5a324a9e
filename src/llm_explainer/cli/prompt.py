"""`llm-explainer prompt`"""

from typing import Any

from llm_explainer.cli.batch import FILES
from llm_explainer.cli.flags import Parser, command


def _flags(parser: Parser) -> None:
    from llm_explainer.api.options import PROMPT_OPTIONS
    from llm_explainer.classifiers.options import ClassifierOptions

    parser.add_argument("model", metavar="PROMPT", help="the prompt's .toml file")
    parser.add_argument("texts", metavar="FILE", nargs="?", help=FILES)
    parser.add_argument("--dry-run", action="store_true", help="show the calls and the cost; send nothing")
    parser.add_json()
    parser.add_options(group for group in PROMPT_OPTIONS if group is not ClassifierOptions)
    parser.add_options([ClassifierOptions], only={"device", "precision"})
    parser.add_connection()


@command(_flags)
def prompt(dry_run: bool = False, as_json: bool = False, **options: Any) -> None:
    """find which lines of a prompt its decisions turn on, and which do nothing"""
    from llm_explainer.api.prompt import dry_run_prompt, explain_prompt
    from llm_explainer.cli import output
    from llm_explainer.report.prompt import describe_prompt, describe_prompt_forecast

    if dry_run:
        forecast = dry_run_prompt(**options)
        return output.show_either(as_json, forecast, describe_prompt_forecast(forecast))
    with output.working() as progress:
        result = explain_prompt(progress=progress, **options)
    return output.show_either(as_json, result, describe_prompt(result))
