"""`llm-explainer replay`"""

from typing import Any

from llm_explainer.cli import flags


def add_to(commands: Any) -> None:
    summary = "show a recorded explanation again, with no network, key or model"
    parser = commands.add_parser("replay", help=summary, description=summary)
    parser.set_defaults(command=run)
    parser.add_argument("cassette", metavar="FILE", help="a cassette from explain --record")
    parser.add_argument(
        "--method", dest="methods", type=flags.comma_list, metavar="A,B", help="default: those recorded"
    )
    flags.add_json(parser)


def run(cassette: str, methods: list[str] | None, as_json: bool) -> None:
    from llm_explainer.api.explain import replay
    from llm_explainer.cli.output import show, working

    with working() as progress:
        progress("replaying")
        explanations = replay(cassette, methods)
    show(explanations, as_json, replayed=True)
