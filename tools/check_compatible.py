"""Runs a grounded scheme and a paper scheme to their ends against a running OpenAI-compatible server."""

import argparse

from provenance import fill_in, save_baseline, table

from llm_explainer import explain

TEXTS = {"grounded": "The plot is thin, but the acting is wonderful.", "paper-token": "A dull script"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llm")
    parser.add_argument("base_url")
    parser.add_argument("--context", type=int, default=8192)
    options, rows = vars(parser.parse_args()), []
    for method, text in TEXTS.items():
        result = explain(text, method=method, price=0, cache=False, **options)
        talk = result.conversation
        figures = [talk.requests, talk.probes, talk.corrections, result.signs.missing]
        rows.append([f"`{method}`", len(result.units), *figures, f"{result.faithfulness.main.gap:.2f}"])
        print(rows[-1], talk.faults, result.scores, flush=True)
    header = ["scheme", "units", "requests", "probes", "corrections", "missing scores", "gap"]
    fill_in("llms.md", "compatible", table(header, rows), save_baseline("compatible", [header, *rows]))


if __name__ == "__main__":
    main()
