"""Which embedded model serves `grounded` best? Counts the hypotheses that hold, and the seconds of the conversation."""

import argparse
import time

from corpus import read_texts
from provenance import fill_in, save_baseline, table

from llm_explainer import load_classifier
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.engine.bench import Bench
from llm_explainer.engine.loop import converse
from llm_explainer.engine.scheme import find_scheme
from llm_explainer.llm.budget import Budget
from llm_explainer.llm.connect import LLMSettings, connect
from llm_explainer.methods.search.claims import tested
from llm_explainer.methods.settings import MethodSettings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", help="classified by DistilBERT SST-2; the shortest are used")
    parser.add_argument("llms", nargs="+")
    parser.add_argument("--count", type=int, default=6)
    given, classifier, rows = parser.parse_args(), load_classifier(), []
    texts = sorted(read_texts(given.texts), key=len)[: given.count]
    probes = [Probe(classifier, classifier.encode(TextInput(text=text)), target=1) for text in texts]
    for name in given.llms:
        llm, claims, start = (
            connect(LLMSettings(llm=f"embedded:{name}", cache=False), Budget(0)),
            [],
            time.perf_counter(),
        )
        for probe in probes:
            bench = Bench(probe.fork(), MethodSettings(max_calls=60), None)
            claims += tested(probe, bench.passages, converse(find_scheme("grounded"), bench, llm, None).hypotheses)
        rows.append(
            [name, f"{sum(map(bool, claims))} of {len(claims)}", f"{(time.perf_counter() - start) / len(texts):.0f}"]
        )
    header = ["embedded model", "hypotheses that held", "seconds a text"]
    fill_in("faithfulness.md", "embedded", table(header, rows), save_baseline("embedded", [header, *rows]))


if __name__ == "__main__":
    main()
