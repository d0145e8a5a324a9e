"""Groups of flags. One that is left out stays unset, so each default is stated once, in the API."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path


def comma_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def add_classifier(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("classifier").add_argument
    add(
        "--model",
        metavar="M",
        help="Hugging Face name or folder, module:function, or a server's URL (default: DistilBERT SST-2)",
    )
    add("--target", metavar="T", help="label to explain, by name or number")
    add("--labels", type=comma_list, metavar="A,B", help="names for the columns that a function returns")
    add("--unit", choices=["token", "word", "sentence"], help="default: word; token with a paper scheme")
    add("--windows", action="store_true", help="explain all of a text that is longer than the classifier's window")
    add_hardware(add)


def add_hardware(add: Callable[..., object]) -> None:
    add("--device", metavar="D", help="cpu, cuda, cuda:1 or mps (default: the best one found)")
    add("--precision", choices=["fp32", "bf16", "fp16"], help="default: fp32; the others are faster but noisier")


def add_methods(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("methods and scoring").add_argument
    add(
        "--method",
        dest="methods",
        type=comma_list,
        metavar="A,B",
        help="paper-token, paper-index, NAME@VERSION, a scheme's folder, shap, ig, occlusion, lime, attention "
        "or random (default: paper-token,shap,ig)",
    )
    add("--criteria", type=Path, metavar="FILE", help="what people judge such texts by, for paper-token")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--max-calls", type=int, metavar="N", help="classifier calls for shap and lime (default: 500)")
    add("--ig-steps", metavar="N|auto", help="default: 30; auto doubles them until IG converges")
    add("--ig-baseline", choices=["pad", "mask"], help="default: pad")
    add("--exact", action="store_true", help="score every step, also above 64 units")
    add("--no-score", dest="score", action="store_false", help="skip the faithfulness scores")


def add_llm(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("LLM").add_argument
    add("--llm", metavar="L", help="a remote model's name, or embedded:NAME (default: embedded SmolLM2-135M)")
    add("--base-url", metavar="U", help="an OpenAI-compatible server, such as http://127.0.0.1:8080/v1")
    add("--api-key-env", metavar="VAR", help="the variable that holds that server's key")
    add("--max-cost", type=float, metavar="USD", help="the most to spend (default: 0.25)")
    add("--price", metavar="IN,OUT", help="dollars per million tokens; 0 for your own server")
    add("--context", type=int, metavar="TOKENS", help="how many tokens the model holds")
    add("--profiles", metavar="FILE", help="a TOML file of models' prices and limits")
    add("--timeout", type=float, metavar="SECONDS", help="for each request (default: 180)")
    add("--repeat", type=int, metavar="N", help="another number asks again instead of reusing cached replies")
    add("--cache-dir", metavar="DIR", help="where replies are kept")
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write the reply cache")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print only a JSON list")
