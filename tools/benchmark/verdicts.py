"""How often the report trusts a method: where nothing should be trusted, and where something should."""

import random
import re
import shutil

from mock_openai import MockOpenAI, scores
from scipy.special import expit

from benchmark.common import free_llm
from llm_explainer import run, write_report

WORDS = ["the", "plot", "film", "was", "and", "cast", "long", "music", "bad"]
MOST_FALSE, LEAST_TRUE = 0.05, 0.9
# A scheme that asks the LLM for its scores at once.
GUESSING = {
    "scheme.toml": """
        format = 1
        description = "Guesses."
        steps = [{kind = "attribute", template = "ask.j2", max_tokens = 500, batch = 9}]
    """,
    "ask.j2": "{{ count }} words: {{ units | quoted }}",
    "correction.j2": "Again.",
}


def sentiment(text):
    return 2 * text.count("good") - 1.5 * text.count("bad") - 0.2


# Each case's classifier, as a function of a text and a generator; its methods; and whether one deserves trust.
CASES = {
    "an LLM that guesses, and `random`": (lambda text, _: expit(sentiment(text)), ["guess", "random"], False),
    "a constant classifier": (lambda *_: 0.7, None, False),
    "a classifier that answers at random": (lambda _, generator: generator.random(), None, False),
    "a real classifier": (lambda text, _: expit(sentiment(text)), None, True),
    "a real one, with noise of 0.2 in log-odds": (lambda t, g: expit(g.gauss(sentiment(t), 0.2)), None, True),
}


def reviews(generator, count):
    """All open with the word that matters, so that a random draw which they shared would not average out."""
    texts = set()
    while len(texts) < count:
        texts.add(" ".join(["good", *generator.sample(WORDS, 4)]))
    return sorted(texts)


def trusts(folder, case, seed, documents):
    """Whether the report of one simulated run trusts any method."""
    (answer, methods, _), generator = CASES[case], random.Random(f"{case} {seed}")

    def predict(texts):
        return [answer(text, generator) for text in texts]

    def guess(body):
        asked = body["messages"][-1]["content"]
        own = random.Random(f"{asked} {seed}")
        return scores((index, own.uniform(-1, 1)) for index in range(int(asked.split()[0])))

    shutil.rmtree(folder, ignore_errors=True)
    texts, options = reviews(generator, documents), {"seed": seed, "cache_dir": folder / "cache"}
    if methods is None:
        done = run(texts, folder / "run", predict, ["rank-search", "shap", "occlusion"], **options)
    else:
        (folder / "guess").mkdir(parents=True)
        for name, content in GUESSING.items():
            (folder / "guess" / name).write_text(content)
        with MockOpenAI(keep_requests=False) as server:
            server.behaviour = guess
            methods = [folder / name if name == "guess" else name for name in methods]
            done = run(texts, folder / "run", predict, methods, **options, **free_llm(server))
    if failures := done.failures():  # a method that fails is never trusted, which would flatter the count
        raise RuntimeError(failures[0].error)
    return bool(re.search(r'class="verdict">Trust ', write_report(done).read_text(encoding="utf-8")))


def count_trusting(folder, case, runs, documents):
    return sum(trusts(folder, case, seed, documents) for seed in range(runs))


def measure_verdicts(work, *, runs=200, real_runs=20, documents=12):
    """How often the report trusts a method, in simulated runs.

    Each run has its own seed, and --documents texts of five words. Unless methods are named, they are the defaults.
    """
    rows = []
    for case, (_, _, deserves) in CASES.items():
        count = real_runs if deserves else runs
        trusted = work.piece(case, count_trusting, work.folder / "simulated", case, count, documents)
        should = f"at least {LEAST_TRUE:.0%}" if deserves else f"at most {MOST_FALSE:.0%}"
        holds = trusted >= LEAST_TRUE * count if deserves else trusted <= MOST_FALSE * count
        work.check(holds, f"with {case}, {should} of the reports trust a method")
        rows.append({"case": case, "runs": count, "a method is trusted in": trusted, "should be": should})
    yield f"Each run has {documents} texts of five words. The default methods are rank-search, shap and occlusion."
    yield rows
