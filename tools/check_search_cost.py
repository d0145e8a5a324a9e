"""Times rank-search and grounded beside stock SHAP and IG, and prices grounded. Run it on a quiet machine."""

import argparse
from statistics import median

import tiktoken
from benchmark import timed
from check_search import SHORT
from corpus import nearest, read_texts
from mock_openai import MockOpenAI
from peers import Peers
from provenance import fill_in, save_baseline, table

from llm_explainer import explain, load_classifier


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("model")
    parser.add_argument("texts")
    parser.add_argument("--tokens", type=int, default=400)
    parser.add_argument("--count", type=int, default=2)
    given = parser.parse_args()
    classifier = load_classifier(given.model)
    peers, vocabulary = Peers(given.model, classifier.info.device), tiktoken.get_encoding("o200k_base")

    def ours(method, **options):
        return lambda text: explain(text, classifier, method, target=1, score=False, cache=False, **options).scores

    works = {
        "stock SHAP": peers.shap,
        "stock IG": peers.ig,
        **{name: ours("rank-search", max_calls=calls) for name, calls in SHORT.items()},
    }
    works["grounded, embedded LLM"] = ours("grounded")
    for work in works.values():
        work("It went well.")
    texts = [e.source.text for e in nearest(classifier, read_texts(given.texts), given.tokens, given.count)]
    seconds = [{name: timed(work, text)[0] for name, work in works.items()} for text in texts]
    with MockOpenAI(lambda text: len(vocabulary.encode_ordinary(text))) as server:
        ours("grounded", llm="gpt-4o", base_url=server.url, max_calls=100)(texts[0])
    rows = [
        [
            name,
            f"{median(s[name] for s in seconds):.1f}",
            *(f"{median(s[name] / s[peer] for s in seconds):.2f}" for peer in ("stock SHAP", "stock IG")),
        ]
        for name in works
    ]
    cost = {"input_tokens": server.input_tokens, "output_tokens": server.output_tokens, "usd": server.bill()}
    text = table(
        [f"{given.count} {given.name} of about {given.tokens} tokens", "seconds", "of SHAP's", "of IG's"], rows
    )
    text += (
        "\n\nWith a mock LLM that states all 12 hypotheses, `grounded` read {input_tokens:,} tokens and wrote "
        "{output_tokens:,}: ${usd:.3f} at GPT-4o's prices."
    ).format(**cost)
    name = f"search-cost-{given.name}"
    fill_in("faithfulness.md", name, text, save_baseline(name, {"seconds": seconds, **cost}))


if __name__ == "__main__":
    main()
