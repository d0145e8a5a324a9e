"""rank-search's regret on Edin et al.'s texts, with no gradients and four calls a word."""

import argparse
import math
from collections import defaultdict
from itertools import combinations, islice

import naopc
from check_search import shown
from provenance import fill_in, save_baseline, table
from scipy.stats import spearmanr

from llm_explainer.faithfulness.metrics import measure
from llm_explainer.methods.search.search import rank_search
from llm_explainer.methods.settings import MethodSettings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="naopc-sst2.jsonl.gz")
    parser.add_argument("--lines", choices=["even", "odd"], default="odd", help="counted from 0; tune on the even ones")
    given, regrets, agreement = parser.parse_args(), defaultdict(list), []
    for text, shared in islice(naopc.texts(given.data), given.lines == "odd", None, 2):
        span, calls = text["upper_limit"] - text["lower_limit"], 4 * shared.size
        probes = [shared.fork() for _ in range(3)]
        found = [
            rank_search(probe, MethodSettings(max_calls=calls, seed=seed)).scores for seed, probe in enumerate(probes)
        ]
        assert all(probe.calls <= calls for probe in probes)
        regrets["rank-search"].append(span - measure(shared, found[0], "mask", exact=True).gap)
        agreement += [spearmanr(*pair)[0] for pair in combinations(found, 2)]
        for published in text["explanations"]:
            if not math.isnan(published["values"][0]):
                regrets[published["method"]].append(span - published["comprehensiveness"] + published["sufficiency"])
    best = sorted(regrets, key=lambda name: sum(regrets[name]) / len(regrets[name]))[:4]
    text = table(["method", "texts", "regret"], [[name, len(regrets[name]), shown(regrets[name])] for name in best])
    text += f"\n\nBetween seeds, its orders have a mean Spearman correlation of {sum(agreement) / len(agreement):.2f}."
    if given.lines == "odd":
        fill_in("faithfulness.md", "black-box", text, save_baseline("search-black-box", regrets))
    else:
        print(text)


if __name__ == "__main__":
    main()
