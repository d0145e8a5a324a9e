"""Groups of flags. One that is left out stays unset, so each default is stated once, in the API."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path

from llm_explainer.core.errors import InputError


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
    add("--threshold", type=float, metavar="P", help="the target's probability from which it counts as predicted")
    add("--labels", type=comma_list, metavar="A,B", help="names for the columns that a function returns")
    add("--unit", choices=["token", "word", "sentence"], help="default: word; token with a paper scheme")
    add("--windows", action="store_true", help="explain all of a text that is longer than the classifier's window")
    add_hardware(add)


def add_hardware(add: Callable[..., object]) -> None:
    add("--device", metavar="D", help="cpu, cuda, cuda:1 or mps (default: the best one found)")
    add("--precision", choices=["fp32", "bf16", "fp16"], help="default: fp32; the others are faster but noisier")


def add_methods(parser: ArgumentParser, default: str) -> None:
    add = parser.add_argument_group("methods and scoring").add_argument
    add(
        "--method",
        dest="methods",
        type=comma_list,
        metavar="A,B",
        help="grounded, paper-token or another of `schemes list`, NAME@VERSION, a scheme's folder, rank-search, shap, "
        f"ig, occlusion, lime, attention or random (default: {default})",
    )
    add_criteria(add)
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--max-calls", type=int, metavar="N", help="classifier calls for rank-search, shap and lime (default: 500)")
    add("--ig-steps", metavar="N|auto", help="default: 30; auto doubles them until IG converges")
    add("--ig-baseline", choices=["pad", "mask"], help="default: pad")
    add("--exact", action="store_true", help="score every step, also above 64 units")
    add("--normalise", action=BooleanOptionalAction, help="find the best and worst order of texts up to 10 units")
    add("--beam", type=int, metavar="N", help="search for those orders in longer texts too; slow")
    add("--no-score", dest="score", action="store_false", help="skip the faithfulness scores")


def add_llm(parser: ArgumentParser, cap: str) -> None:
    add = parser.add_argument_group("LLM (by default SmolLM2-135M, in this process)").add_argument
    add_pricing(add)
    add("--base-url", metavar="U", help="an OpenAI-compatible server, such as http://127.0.0.1:8080/v1")
    add("--api-key-env", metavar="VAR", help="the variable that holds that server's key")
    add("--max-cost", type=float, metavar="USD", help=f"the most to spend ({cap})")
    add("--flex", action="store_true", help="use the provider's slower, half-price tier")
    add("--timeout", type=float, metavar="SECONDS", help="for each request (default: 180; 900 with --flex)")
    add("--repeat", type=int, metavar="N", help="another number asks again instead of reusing cached replies")
    add("--cache-dir", metavar="DIR", help="where replies are kept")


def label_map(text: str) -> dict[str, str]:
    return dict(part.split("=", 1) for part in comma_list(text))


def add_batch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="FILE", help="CSV, TSV, xlsx, JSONL, Parquet, RIS, MEDLINE, or a folder of text files")
    add("--out", metavar="DIR", help="the folder for the results")
    add("--dry-run", action="store_true", help="count the documents and estimate cost and time; spend nothing")
    add_json(parser)
    add = parser.add_argument_group("input").add_argument
    for role in ("text", "title", "id", "label", "pair"):
        add(f"--{role}-column", metavar="NAME", help='default: found by its usual names; "" for none')
    add("--sample", type=int, metavar="N", help="explain N documents, drawn evenly over the target's probability")
    add("--group-column", metavar="NAME", help="draw the sample evenly over this column's values too")
    add(
        "--join",
        type=lambda pattern: pattern.replace("\\n", "\n"),
        metavar="PATTERN",
        help='how title and abstract make the text (default: "{title}\\n\\n{abstract}"), or "pair"',
    )
    add("--label-map", type=label_map, metavar="A=B,C=D", help="from your labels to the model's")
    add("--encoding", metavar="E", help="default: utf-8")
    add("--sheet", metavar="NAME", help="of a spreadsheet")
    add = parser.add_argument_group("throughput").add_argument
    add("--concurrency", type=int, metavar="N", help="documents at once (default: 8 with a remote LLM, else 1)")
    add("--rpm", type=float, metavar="N", help="your limit of requests per minute")
    add("--tpm", type=float, metavar="N", help="your limit of tokens per minute")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers run the classifier")
    add_classifier(parser)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print only JSON")


def add_criteria(add: Callable[..., object]) -> None:
    add("--criteria", type=_file_text, metavar="FILE", help="what people judge such texts by, one criterion a line")


def _file_text(name: str) -> str:
    from llm_explainer.core.records import read_text

    try:
        return read_text(Path(name))
    except InputError as error:
        raise ArgumentTypeError(str(error)) from None


def add_pricing(add: Callable[..., object]) -> None:
    add("--llm", metavar="L", help="a remote model's name, or embedded:NAME for one that runs in this process")
    add("--price", metavar="IN,OUT", help="dollars per million tokens; 0 for your own server")
    add("--context", type=int, metavar="TOKENS", help="how many tokens the model holds")
    add("--profiles", metavar="FILE", help="a TOML file of models' prices and limits")
