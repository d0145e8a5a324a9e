"""Compares our comprehensiveness, sufficiency and exact limits with those that Edin et al. published."""

import argparse
import math

import naopc
from provenance import save_baseline

from llm_explainer.faithfulness.limits import limits
from llm_explainer.faithfulness.metrics import measure

TOLERANCE = 1e-5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="naopc-sst2.jsonl.gz")
    errors = {"comprehensiveness": [], "sufficiency": [], "upper_limit": [], "lower_limit": []}
    without_scores = 0
    for text, probe in naopc.texts(parser.parse_args().data):
        exact = limits(probe, beam=None)
        errors["upper_limit"].append(abs(exact.upper - text["upper_limit"]))
        errors["lower_limit"].append(abs(exact.lower - text["lower_limit"]))
        for published in text["explanations"]:
            values = published["values"]
            if all(map(math.isnan, values)):  # published with no scores, and measured in the order of the text
                values = list(range(len(values), 0, -1))
                without_scores += 1
            ours = measure(probe, values, "mask", exact=True)
            for name in ("comprehensiveness", "sufficiency"):
                errors[name].append(abs(getattr(ours, name) - published[name]))
    results = {name: {"compared": len(found), "largest_error": max(found)} for name, found in errors.items()}
    print(save_baseline("published-metrics", results | {"published_without_scores": without_scores})["results"])
    raise SystemExit(any(result["largest_error"] > TOLERANCE for result in results.values()))


if __name__ == "__main__":
    main()
