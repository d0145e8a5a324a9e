"""Records the committed cassettes with the default classifier and the embedded LLM, which really run."""

import time

from provenance import ROOT, save_baseline

from llm_explainer import explain_each

TEXTS = {
    "grounded": "The plot is thin, but the acting is wonderful.",
    "paper-token": "The plot is thin, but the acting is wonderful.",
    "paper-index": "A clever idea, ruined by a dull script.",
}


def main():
    results = {}
    for scheme, text in TEXTS.items():
        start = time.perf_counter()
        cassette = ROOT / "cassettes" / f"{scheme}.json"
        explanations = explain_each(text, methods=[scheme, "shap", "ig"], record=cassette, cache=False)
        results[scheme] = {e.method: {"scores": e.scores, "gap": e.faithfulness.masking.gap} for e in explanations}
        talk = explanations[0].conversation
        print(f"{scheme}: {talk.requests} requests, {talk.probes} probes, {time.perf_counter() - start:.0f} s")
    save_baseline("cassettes", results)


if __name__ == "__main__":
    main()
