"""What the edits of an LLM, or of code, achieve beside those that people wrote."""

import random
import re
from difflib import SequenceMatcher
from statistics import fmean

from benchmark.common import mean_with_margin, read_rows, timed
from llm_explainer import Run, compare, load_classifier
from llm_explainer.core.example import TextInput

GPT_4O = (2.5e-6, 10e-6)  # dollars for a token read, and written
MEASURES = ("edits", "flipped", "size", "foresight")


def words_apart(first, second):
    """Counted here, in one way for everyone, and not by the code that is measured."""
    old, new = (re.findall(r"[\w'’]+", text.lower()) for text in (first, second))
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return max(1, sum(max(i2 - i1, j2 - j1) for kind, i1, i2, j1, j2 in steps if kind != "equal"))


def flipped_by_people(classifier, rows, half, count):
    """Reviews that a person's edit flips, with the sizes of those edits. The first half of the ids is for tuning."""
    ids = sorted({row["id"] for row in rows})
    ids = ids[: len(ids) // 2] if half == "dev" else ids[len(ids) // 2 :]
    random.Random(0).shuffle(ids)
    found = []
    for name in ids:
        text, edited = next(r["text"] for r in rows if r["id"] == name), [r["edited"] for r in rows if r["id"] == name]
        before, *after = classifier.predict_many([TextInput(text=each) for each in (text, *edited)]).argmax(axis=1)
        if sizes := [words_apart(text, each) for each, label in zip(edited, after, strict=True) if label != before]:
            found.append({"id": name, "label": int(before), "people": sizes})
        if len(found) == count:
            break
    return found


def explained(reviews, folder, classifier, scheme, options):
    seconds, comparison = timed(compare, reviews, folder, classifier, [scheme], score=False, concurrency=1, **options)
    results = {}
    for name, result in Run.open(folder).results():
        talk, edits = result.conversation, result.findings.edits
        results.setdefault("llm" if talk else "floor", {})[name] = {
            "words": edits.flip and words_apart(result.text, edits.flip.text),
            "tried": len(edits.tried),
            "junk": edits.junk,
            "right": sum(edit.expected == edit.outcome for edit in edits.tried),
            "surprises": len(edits.surprises),
            "usd": talk and GPT_4O[0] * talk.input_tokens + GPT_4O[1] * talk.output_tokens,
        }
    standings = {"llm": comparison.standings[0], "floor": comparison.floor}
    figures = {side: {name: each.measures[name].value for name in MEASURES} for side, each in standings.items()}
    return {
        "texts": results,
        "figures": figures,
        "above the floor": comparison.floor.difference.negated(),
        "s": seconds,
    }


def with_margin(interval):
    mean, low, high, _ = interval
    return None if mean is None else f"{mean:z.2f}" + ("" if low is None else f" ± {(high - low) / 2:.2f}")


def row_of(name, reviews, results, figures):
    flipped = [(review, own["words"]) for review in reviews if (own := results.get(review["id"])) and own["words"]]
    tried, costs = sum(each["tried"] for each in results.values()), [each["usd"] or 0 for each in results.values()]
    by_label = [
        f"{sum(r['label'] == n for r, _ in flipped)} of {sum(r['label'] == n for r in reviews)}" for n in (0, 1)
    ]
    return {
        "who edits": name,
        "natural flips": f"{len(flipped)} of {len(reviews)}",
        "of label 0; 1": "; ".join(by_label),
        "words": mean_with_margin([words for _, words in flipped]) if flipped else None,
        "people's, same reviews": fmean(fmean(review["people"]) for review, _ in flipped) if flipped else None,
        "people's smallest": fmean(min(review["people"]) for review, _ in flipped) if flipped else None,
        "foresight": with_margin(figures["foresight"]),
        "edits": with_margin(figures["edits"]),
        "right": f"{sum(each['right'] for each in results.values())} of {tried}",
        "junk": sum(each["junk"] for each in results.values()),
        "surprises": sum(each["surprises"] for each in results.values()),
        "failed": len(reviews) - len(results),
        "at GPT-4o's prices": f"${fmean(costs):.4f}, at most ${max(costs):.4f}" if any(costs) else None,
    }


def measure_natural_edits(work, model, edits, *, llm="embedded", base_url="", scheme="grounded", half="test", count=30):
    """How often and in how few words a scheme's edits flip a review, beside code's and people's.

    EDITS is a CSV file with the columns id, text and edited. The reviews are those that a person's edit flips.
    """
    classifier, rows = load_classifier(model), read_rows(edits)
    reviews = work.piece("the reviews", flipped_by_people, classifier, rows, half, count)
    texts = [{"id": each["id"], "text": next(r["text"] for r in rows if r["id"] == each["id"])} for each in reviews]
    server = {"base_url": base_url, "price": 0, "context": 8192, "timeout": 3600} if base_url else {}
    found = work.piece("the edits", explained, texts, work.folder / "run", classifier, scheme, {"llm": llm, **server})
    names = {"llm": llm, "floor": "code-edits"}
    yield [row_of(name, reviews, found["texts"].get(side, {}), found["figures"][side]) for side, name in names.items()]
    yield f"The paired difference in `edits` from code's is {with_margin(found['above the floor'])}."
