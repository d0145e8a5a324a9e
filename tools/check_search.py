"""Sets rank-search and grounded against the baselines on the same texts, by word, for label 1. It resumes.

Needs a classifier with gradients and a mask token. `grounded` talks to the embedded LLM.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
from corpus import read_texts
from provenance import fill_in, save_baseline, table

from llm_explainer import load_classifier
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.engine.bench import Bench
from llm_explainer.engine.ending import summarise
from llm_explainer.engine.loop import converse
from llm_explainer.engine.scheme import find_scheme
from llm_explainer.faithfulness.metrics import measure
from llm_explainer.faithfulness.statistics import interval_of
from llm_explainer.llm.budget import Budget
from llm_explainer.llm.chat import Message, Reply, ToolCall
from llm_explainer.llm.connect import LLMSettings, connect
from llm_explainer.methods.registry import METHODS
from llm_explainer.methods.settings import MethodSettings

BASELINES = ["shap", "ig", "occlusion"]
LONG, BLACK_BOX, RANDOM = "rank-search, 1000 calls", "rank-search, 250 calls, no gradients", "grounded, random phrases"
SHORT = {f"rank-search, {calls} calls": calls for calls in (100, 140)}
CONFIDENT = 0.9


class Remembering(Classifier):
    """Three of the methods begin with the same search, whose gradients are then computed once."""

    def __init__(self, classifier):
        self._classifier, self._blends = classifier, {}

    def encode(self, source):
        return self._classifier.encode(source)

    def logits(self, example, masks, removal):
        return self._classifier.logits(example, masks, removal)

    def blend(self, example, keep, baseline, target):
        if (key := (keep.tobytes(), baseline, target)) not in self._blends:
            self._blends[key] = self._classifier.blend(example, keep, baseline, target)
        return self._blends[key]


class RandomPhrases:
    """In the LLM's place: as many hypotheses, on phrases drawn at random."""

    def __init__(self):
        self._generator = random.Random(0)

    def complete(self, request, form):
        stated = [
            {"quotes": [phrase], "direction": self._generator.choice(["supports", "opposes"])}
            for phrase in self._generator.sample(form.phrases, form.least)
        ]
        call = ToolCall(id="call", name=request.demands.tool.name, arguments=json.dumps({"hypotheses": stated}))
        return Reply(message=Message(role="assistant", tool_calls=(call,)), model="random")


def without_gradients(probe):
    info = probe.example.classifier.model_copy(update={"abilities": ()})
    probe.example = probe.example.model_copy(update={"classifier": info})
    return probe


def grounded(probe, model):
    dialogue = converse(find_scheme("grounded"), Bench(probe, MethodSettings(), None), model, None)
    return summarise(dialogue, "embedded")


def one_text(classifier, llm, text, known):
    def baseline(name, calls=500):
        return lambda probe: METHODS[name].run(probe, MethodSettings(max_calls=calls))

    methods = {name: baseline(name) for name in ("random", *BASELINES, "rank-search")} | {
        "grounded": lambda probe: grounded(probe, llm),
        RANDOM: lambda probe: grounded(probe, RandomPhrases()),
        **{name: baseline("rank-search", calls) for name, calls in SHORT.items()},
        BLACK_BOX: lambda probe: baseline("rank-search", 250)(without_gradients(probe)),
        LONG: baseline("rank-search", 1000),
    }
    shared = Probe(Remembering(classifier), classifier.encode(TextInput(text=text)), target=1)
    row = {"words": shared.size, "probability": float(shared.probability(shared.original()))}
    for name, method in methods.items():
        if name in known:
            row[name] = known[name]
            continue
        found = method(probe := shared.fork())
        masking = measure(shared, found.scores, "mask", exact=shared.size <= 20)
        row[name] = {
            "calls": probe.calls,
            "aopc": masking.aopc,
            "gap": masking.gap,
            "flip": masking.flip or shared.size,
        }
        if name not in (LONG, *SHORT):
            row[name]["deletion"] = measure(shared, found.scores, "delete", exact=shared.size <= 20).gap
        if found.conversation:
            named = sum(claim.concept is not None for claim in found.findings.claims)
            row[name] |= {"claims": len(found.findings.claims), "named": named, "dropped": found.findings.dropped}
    best = max(row[name]["gap"] for name in methods)
    for name in methods:
        row[name]["distance"] = best - row[name]["gap"]
    return row


def shown(values):
    mean, _, high, _ = interval_of(values)
    return "-" if mean is None else f"{mean:z.3f}" + (f" ± {high - mean:.3f}" if high is not None else "")


def as_text(rows):
    confident = [row for row in rows if max(row["probability"], 1 - row["probability"]) >= CONFIDENT]

    def column(name, metric, among=rows):
        return np.array([row[name][metric] for row in among if metric in row[name]], dtype=float)

    names = [name for name, value in rows[0].items() if isinstance(value, dict)]
    means = [
        [
            name,
            f"{column(name, 'calls').mean():.0f}",
            *(shown(column(name, m)) for m in ("aopc", "gap", "distance", "deletion")),
            f"{column(name, 'flip', confident).sum():.0f}",
        ]
        for name in names
    ]
    best = {
        m: max(BASELINES[:2] if m == "aopc" else BASELINES, key=lambda name, m=m: column(name, m).mean())
        for m in ("aopc", "gap", "deletion")
    }
    pairs = [(name, best[metric], metric) for name in ("rank-search", "grounded") for metric in best]
    pairs += [(name, "shap", "gap") for name in (*SHORT, BLACK_BOX)] + [("grounded", RANDOM, "gap")]
    paired = [[a, b, metric, shown(column(a, metric) - column(b, metric))] for a, b, metric in pairs]
    header = [
        f"{len(rows)} texts",
        "calls",
        "AOPC",
        "gap",
        "distance to best",
        "gap, deleting",
        f"flips, {len(confident)} texts",
    ]
    claims = " and ".join(f"{column(name, 'dropped').sum():.0f}" for name in ("grounded", RANDOM))
    return (
        f"{table(header, means)}\n\n{table(['A', 'B', 'measure', 'A minus B, paired'], paired)}\n\n"
        f"Of at most {4 * len(rows)} hypotheses each, the LLM and the random phrases had {claims} dropped."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the result, such as reviews")
    parser.add_argument("model")
    parser.add_argument("texts")
    parser.add_argument("work", type=Path, help="a file for the finished texts' numbers")
    parser.add_argument("--count", type=int, default=20, help="the first so many, in a seeded random order")
    parser.add_argument("--precision", default="fp32")
    given = parser.parse_args()
    classifier, texts = load_classifier(given.model, precision=given.precision), read_texts(given.texts)
    llm = connect(LLMSettings(cache=False), Budget(0))
    rows = json.loads(given.work.read_text()) if given.work.exists() else []
    for number, text in enumerate(random.Random(0).sample(texts, len(texts))[: given.count]):
        rows[number : number + 1] = [one_text(classifier, llm, text, rows[number] if number < len(rows) else {})]
        given.work.write_text(json.dumps(rows))
    name = f"search-{given.name}"
    fill_in("faithfulness.md", name, as_text(rows[: given.count]), save_baseline(name, rows[: given.count]))


if __name__ == "__main__":
    main()
