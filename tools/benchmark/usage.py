"""What everyday use is like: each interface's time, a long process's memory, a lower precision, and another server."""

import json
import os
import random
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
from mock_openai import MockOpenAI
from transformers import AutoTokenizer

from benchmark.common import faithfulness_of, free_llm, read_texts, timed
from benchmark.process import peak_megabytes, run_command, serving
from llm_explainer import explain

METHODS = ["rank-search", "shap", "ig", "occlusion", "lime", "attention", "random", "grounded@1", "paper-token"]
WARM_UP = "Cold soup, and a waiter who could not have cared less about us, or about anyone else in the room."


def openings(model, texts, lengths):
    """The texts in a row, cut after each number of tokens."""
    joined = "\n\n".join(texts)
    offsets = AutoTokenizer.from_pretrained(model)(joined, add_special_tokens=False, verbose=False).encodings[0].offsets
    if len(offsets) < max(lengths):
        sys.exit(f"The texts have {len(offsets):,} tokens in all, and {max(lengths):,} are needed.")
    return {length: joined[: offsets[length - 1][1]] for length in lengths}


def through_python(model, texts, process_id="self"):
    """The peak memory is that of the process which holds the classifier."""
    explain(WARM_UP, model, cache=False)
    for text in texts:
        seconds, result = timed(explain, text, model, windows=True, cache=False)
        yield {"seconds": seconds, "calls": result.classifier_calls, "megabytes": peak_megabytes(process_id)}


def through_server(model, texts):
    with serving(model) as (address, process_id):
        yield from through_python(address, texts, process_id)


def through_command(model, texts):
    for text in texts:
        done = run_command("explain", "--model", model, "--windows", "--no-cache", "--json", "--", text)
        (result,) = json.loads(done["output"])
        yield {"seconds": done["seconds"], "calls": result["classifier_calls"], "megabytes": done["megabytes"]}


def measure_interfaces(work, model, texts, *, tokens=(30, 400, 4000)):
    """The default explanation's time and memory in warm Python, by the command, and through the server.

    Each text is timed once, with its scoring, and is read by windows if it is too long. It needs a quiet machine.
    """
    # A process's peak memory never falls, so the shortest goes first.
    by_length = openings(model, read_texts(texts), sorted(tokens))
    ways = {"Python, warm": through_python, "the command": through_command, "the server, warm": through_server}
    found = {name: work.piece(name, list, way(model, by_length.values())) for name, way in ways.items()}
    yield [
        {"tokens": length, "through": name, "seconds": f"{each[place]['seconds']:.2f}"}
        | {"calls, without scoring": each[place]["calls"], "peak MB": each[place]["megabytes"]}
        for place, length in enumerate(by_length)
        for name, each in found.items()
    ]


def megabytes_while_explaining(model, texts, count):
    generator, held = random.Random(0), {"after": "MB"}
    with MockOpenAI(keep_requests=False) as server, tempfile.TemporaryDirectory() as cache:
        for number, method in zip(range(count), cycle(METHODS)):
            text = " ".join(generator.choice(texts).split()[: generator.randint(5, 30)])
            # Every fiftieth explanation talks to the embedded LLM.
            method, llm = (method, free_llm(server)) if number % 50 else ("grounded@1", {})
            explain(text, model, method, max_calls=60, cache_dir=cache, **llm)
            if (number + 1) % max(1, count // 10) == 0:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                held[number + 1] = pages * os.sysconf("SC_PAGE_SIZE") // 2**20
    return held


def measure_memory(work, model, texts, *, count=1000):
    """One process's memory over many explanations.

    A new process would start with fresh memory, so an interrupted measurement begins again.
    """
    yield [work.piece(f"{count} explanations", megabytes_while_explaining, model, read_texts(texts), count)]


def against_fp32(model, text, precision):
    """Compare the effects of single tokens, and score the order that fp32 gives them in both precisions."""
    both = ("fp32", precision)
    options = {"unit": "token", "target": 1, "score": False}
    exact, rough = (np.array(explain(text, model, "occlusion", precision=each, **options).scores) for each in both)
    first, second = (faithfulness_of(exact, text, model, precision=each) for each in both)
    return {
        "aopc_error": abs(first.aopc - second.aopc),
        "same_flip": first.flip == second.flip,
        "signs_kept": np.mean(np.sign(exact) == np.sign(rough)),
        "same_top_ten": set(np.argsort(-abs(exact))[:10]) == set(np.argsort(-abs(rough))[:10]),
    }


def measure_precision(work, model, texts, *, count=8, precision="bf16"):
    """What a lower precision changes in the effects of single tokens, and in their AOPC."""
    texts = read_texts(texts)
    places = np.linspace(0, len(texts) - 1, count).astype(int)
    found = [work.piece(f"text {place}", against_fp32, model, texts[place], precision) for place in places]
    row = {"texts": count, "largest AOPC error": f"{max(text['aopc_error'] for text in found):.4f}"}
    row["same flip"] = sum(text["same_flip"] for text in found)
    row["single-token signs kept"] = f"{np.mean([text['signs_kept'] for text in found]):.1%}"
    yield [row | {"same top ten": sum(text["same_top_ten"] for text in found)}]


def measure_compatible(work, llm, base_url, *, context=8192):
    """Both kinds of scheme against an OpenAI-compatible server that you have started."""

    def converse(scheme, text):
        result = explain(text, method=scheme, llm=llm, base_url=base_url, context=context, price=0, cache=False)
        talk = {name: getattr(result.conversation, name) for name in ("requests", "probes", "corrections")}
        outcome = {"missing scores": result.signs.missing, "gap": result.faithfulness.masking.gap}
        return {"scheme": f"`{scheme}`", "units": len(result.units), **talk, **outcome}

    texts = {"grounded@1": "The plot is thin, but the acting is wonderful.", "paper-token": "A dull script"}
    yield [work.piece(scheme, converse, scheme, text) for scheme, text in texts.items()]
