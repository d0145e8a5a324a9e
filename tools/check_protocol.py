"""Runs both paper schemes on a file's longest text, through the OpenAI SDK, against the mock server.

It checks the plumbing and the cost estimate. The mock is no language model, so its scores say nothing of one.
"""

import argparse
from pathlib import Path

import tiktoken
from corpus import read_texts
from mock_openai import MockOpenAI
from provenance import save_baseline

from llm_explainer import explain, load_classifier
from llm_explainer.core.example import TextInput
from llm_explainer.core.probe import Probe
from llm_explainer.engine.estimate import estimate
from llm_explainer.engine.scheme import find_scheme
from llm_explainer.llm.budget import Budget
from llm_explainer.llm.connect import LLMSettings, connect
from llm_explainer.methods.settings import MethodSettings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("texts", type=Path, help="a CSV file with a column `text`")
    arguments = parser.parse_args()
    text = max(read_texts(arguments.texts), key=len)
    classifier = load_classifier(arguments.model)
    probe = Probe.aimed(classifier, classifier.encode(TextInput(text=text, unit="token")), None)
    vocabulary = tiktoken.get_encoding("o200k_base")
    results = {}
    for scheme in ("paper-index", "paper-token"):
        with MockOpenAI(lambda text: len(vocabulary.encode_ordinary(text))) as server:
            options = {"llm": "gpt-4o-2024-11-20", "base_url": server.url, "max_cost": 5, "cache": False}
            expected = estimate(
                find_scheme(scheme), probe, connect(LLMSettings(**options), Budget(0)), None, MethodSettings()
            )
            result = explain(text, classifier, scheme, score=False, **options)
        results[scheme] = {
            "tokens": len(result.units),
            "unread_characters": sum(len(span.text) for span in result.unread),
            "missing_scores": result.signs.missing,
            **result.conversation.model_dump(include={"answered_by", "requests", "probes", "corrections"}),
            "estimated_usd": round(expected.usd(), 3),
            "reported_usd": round(result.usd, 3),
            "mock_bill_usd": round(server.bill(), 3),
        }
    print(save_baseline("protocol", results)["results"])


if __name__ == "__main__":
    main()
