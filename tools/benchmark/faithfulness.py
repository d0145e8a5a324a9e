"""How faithful the default explanation is on several kinds of classifier, beside every baseline that applies."""

import random
import re
from itertools import chain, zip_longest

import numpy as np
from mock_openai import MockOpenAI, hypotheses, hypothesis
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmark.answers import Remembering
from benchmark.common import free_llm, mean_with_margin, read_rows
from llm_explainer import explain, explain_each, load_classifier
from llm_explainer.core.example import TextInput

BASELINES = {
    "shap": None,
    "lime": None,
    "occlusion": None,
    "ig": "gradients",
    "lrp": "relevance",
}  # and what each needs
EDIT_METHODS = ["rank-search", "shap", "ig", "lrp"]
ESTIMATORS = {
    "tf-idf": lambda: make_pipeline(TfidfVectorizer(min_df=2), LogisticRegression(C=10, max_iter=1000)),
    "trees": lambda: make_pipeline(
        TfidfVectorizer(min_df=10), GradientBoostingClassifier(max_features=0.1, random_state=0)
    ),
}


def open_classifier(model, train, precision, answers):
    if model not in ESTIMATORS:
        return Remembering(load_classifier(model, precision=precision), answers)
    rows = read_rows(train)
    fitted = ESTIMATORS[model]().fit([row["text"] for row in rows], [row["label"] for row in rows])
    return Remembering(load_classifier(fitted))


def both_labels(path, count, classifier):
    """Texts in a seeded order, with the labels in turn. A file without labels takes the classifier's."""
    rows, by_label = list({row["text"]: row for row in read_rows(path)}.values()), {}
    for row in random.Random(0).sample(rows, len(rows)):
        label = row["label"] if "label" in row else classifier.predict(TextInput(text=row["text"])).argmax()
        by_label.setdefault(label, []).append(row["text"])
    return list(filter(None, chain(*zip_longest(*(by_label[label] for label in sorted(by_label))))))[:count]


def random_spans_held(classifier, text):
    """Of six random three-word spans, how many hold as a claim in one direction or the other."""
    words = [unit.text for unit in classifier.encode(TextInput(text=text)).units]
    spans = [" ".join(run) for run in zip(words, words[1:], words[2:], strict=False) if all(map(str.isalnum, run))]
    chosen = random.Random(text).sample(sorted(set(map(str.lower, spans))), min(6, len(set(map(str.lower, spans)))))
    stated = [hypothesis(span, direction=direction) for span in chosen for direction in ("supports", "opposes")]
    if len(stated) < 12:
        return [0, 0]
    with MockOpenAI() as server:
        server.script += [hypotheses(*stated[:6]), hypotheses(*stated[6:])]
        result = explain(text, classifier, "grounded@1", target=1, cache=False, score=False, **free_llm(server))
    return [len(stated) - result.findings.dropped, len(chosen)]


def fresh_deletions(classifier, example):
    """The benchmark draws deletions of its own to predict: more than a result's, and by another rule."""
    generator = np.random.default_rng(len(example.source.text))
    deletions = generator.random((48, len(example.units))) < generator.uniform(0.05, 0.6, (48, 1))
    return deletions, np.subtract(*classifier.logits(example, deletions, "delete").T)


def prediction_of(scores, deletions, falls):
    sums = deletions @ scores
    return np.corrcoef(sums, falls)[0, 1] if sums.std() and falls.std() else 0


def figures_of(classifier, text):
    example = classifier.encode(TextInput(text=text))
    size, fresh = len(example.units), fresh_deletions(classifier, example)

    def row(method, max_calls=None):
        """A method with a budget of its own is there for the prediction alone."""
        result = explain(text, classifier, method, target=1, max_calls=max_calls, score=not max_calls, cache=False)
        scored = result.faithfulness
        figures = {"calls": result.classifier_calls, "prediction": prediction_of(result.scores, *fresh)}
        return (
            figures
            if max_calls
            else figures
            | {
                "gap": scored.deletion.gap,
                "gap, masking": scored.main.gap,
                "AOPC": scored.main.aopc or 0,
                "flip": scored.deletion.flip or size,
                "flip, masking": scored.main.flip or size,
            }
        )

    rows = {"rank-search": row("rank-search"), "rank-search, 500 calls": row("rank-search", 500)}
    rows |= {name: row(name) for name, needs in BASELINES.items() if needs in (None, *example.classifier.abilities)}
    as_many = min(500, rows["rank-search"]["calls"] + example.setup_calls)
    return rows | {f"{name}, as many calls": row(name, as_many) for name in ("shap", "lime")}


def leads(column, names):
    """Against the best baseline: of all for the gap, and of those that take no more calls for the prediction."""
    baselines = [name for name in names if not name.startswith("rank-search")]
    budgets = {"rank-search": column("rank-search", "calls").mean() * 1.02, "rank-search, 500 calls": np.inf}
    for ours, measure in [("rank-search", "gap"), *((name, "prediction") for name in budgets)]:
        most = np.inf if measure == "gap" else budgets[ours]
        rivals = [name for name in baselines if measure in names[name] and column(name, "calls").mean() <= most]
        best = max(rivals, key=lambda name: column(name, measure).mean())
        difference = mean_with_margin(column(ours, measure) - column(best, measure))
        yield {"measure": measure, "A": ours, "B, the best baseline": best, "A minus B, paired": difference}


def measure_faithfulness(work, model, texts, *, count=50, precision="fp32", train="", answers=""):
    """The default explanation beside every baseline, under deletion.

    MODEL can also be tf-idf or trees, which are fitted to the labelled file --train. --answers names a file that keeps
    a neural model's answers between measurements.
    """
    classifier = open_classifier(model, train, precision, answers and f"{answers}.sqlite")
    chosen = both_labels(texts, count, classifier)
    found = [work.piece(f"text {number}", figures_of, classifier, text) for number, text in enumerate(chosen)]

    def column(name, figure):
        return np.array([text[name][figure] for text in found])

    means = ["gap", "prediction", *(["gap, masking"] if "ig" in found[0] else []), "AOPC"]
    sums = ["flip", *(["flip, masking"] if "ig" in found[0] else [])]
    yield [
        {f"{len(found)} texts": name, "calls": round(column(name, "calls").mean())}
        | {figure: mean_with_margin(column(name, figure)) if figure in figures else "-" for figure in means}
        | {f"words to {figure}": int(column(name, figure).sum()) if figure in figures else "-" for figure in sums}
        for name, figures in found[0].items()
    ]
    yield list(leads(column, found[0]))
    counts = [work.piece(f"spans {number}", random_spans_held, classifier, text) for number, text in enumerate(chosen)]
    held, tried = np.sum(counts, axis=0)
    work.check(held <= 0.05 * tried, "at most 5% of random spans hold as claims")
    yield f"Of {tried} random three-word spans, {held} held as a claim in either direction ({held / tried:.1%})."


def errors_of_steps(classifier, text, methods):
    """For each method and removal, each metric on the usual steps and on every step."""
    usual, exact = (explain_each(text, classifier, methods, target=1, exact=on, cache=False) for on in (False, True))
    return [
        {"method": first.method, "usual": dict(rough), "exact": dict(getattr(second.faithfulness, removal))}
        for first, second in zip(usual, exact, strict=True)
        for removal in ("masking", "deletion")
        if first.faithfulness.steps == "grid" and (rough := getattr(first.faithfulness, removal))
    ]


def measure_scoring_error(work, model, texts, *, count=20, methods=("rank-search", "shap"), precision="fp32", train=""):
    """The mean, and in brackets the worst, error of the scorer's usual steps against every step.

    MODEL can also be tf-idf or trees, which are fitted to the labelled file --train. Texts that are short enough to be
    scored on every step anyway are left out.
    """
    classifier = open_classifier(model, train, precision, "")
    chosen = enumerate(both_labels(texts, count, classifier))
    cases = [case for n, text in chosen for case in work.piece(f"text {n}", errors_of_steps, classifier, text, methods)]

    def row(method):
        pairs = [(case["usual"], case["exact"]) for case in cases if case["method"] == method]
        cells = {"method": method, "cases": len(pairs)}
        for name in ("aopc", "aopc_positive", "aopc_negative", "comprehensiveness", "sufficiency", "gap"):
            errors = [abs(usual[name] - exact[name]) for usual, exact in pairs if exact[name] is not None]
            cells[name] = f"{np.mean(errors):.3f} ({max(errors):.3f})" if errors else None
        return cells | {"same flip": sum(usual["flip"] == exact["flip"] for usual, exact in pairs)}

    yield [row(method) for method in methods]


def deleted_units(units, edited):
    """The units that an edit lacks. Punctuation that it added is passed over."""
    mask, left = np.ones(len(units), dtype=bool), re.findall(r"\w+|[^\w\s]", edited.lower())
    for number, unit in enumerate(units):
        pieces = re.findall(r"\w+|[^\w\s]", unit.text.lower())
        while pieces[0].isalnum() and left and not left[0].isalnum():
            del left[0]
        if left[: len(pieces)] == pieces:
            mask[number] = False
            del left[: len(pieces)]
    return mask


def only_deletes(row):
    before, after = (re.findall(r"\w+", row[column].lower()) for column in ("text", "edited"))
    remaining = iter(before)
    return len(after) < len(before) and all(word in remaining for word in after)


def predictions_for(classifier, text, edited_texts):
    """For each edit, the fall in log-odds, and the deleted words' summed scores by each method."""
    results = explain_each(text, classifier, EDIT_METHODS, target=1, score=False, cache=False)
    before, *after = (np.diff(classifier.predict(TextInput(text=each)))[0] for each in (text, *edited_texts))
    return [
        [before - odds, *(deleted_units(result.units, edited) @ result.scores for result in results)]
        for edited, odds in zip(edited_texts, after, strict=True)
    ]


def measure_edits(work, model, edits, *, precision="fp32", answers=""):
    """How well the scores predict what people's own deletions do.

    EDITS is a CSV file with the columns text and edited. Only the edits that do nothing but delete words are used.
    """
    classifier, by_text = open_classifier(model, "", precision, answers and f"{answers}.sqlite"), {}
    for row in filter(only_deletes, read_rows(edits)):
        by_text.setdefault(row["text"], []).append(row["edited"])
    pieces = (work.piece(f"text {n}", predictions_for, classifier, *each) for n, each in enumerate(by_text.items()))
    falls, *predicted = np.array(list(chain(*pieces))).T
    yield [
        {f"{len(falls)} edits of {len(by_text)} texts": name, "Pearson's r": f"{np.corrcoef(falls, sums)[0, 1]:.3f}"}
        for name, sums in zip(EDIT_METHODS, predicted, strict=True)
    ]
