"""What the edits of an LLM, or of code, achieve beside those that people wrote."""

import random
import re
from difflib import SequenceMatcher
from statistics import fmean
from string import ascii_lowercase

import scripted_llms
from mock_openai import MockOpenAI, edit, editing

from benchmark.common import free_llm, mean_with_margin, own_server, read_rows, read_texts, timed, with_margin
from llm_explainer import ExplainerError, Run, compare, explain, load_classifier
from llm_explainer.core.example import TextInput

GPT_4O = (2.5e-6, 10e-6)  # dollars for a token read, and written
MEASURES = ("edits", "flipped", "size", "foresight")


def words_apart(first, second):
    """Counted here, in one way for everyone, and not by the code that is measured."""
    old, new = (re.findall(r"[\w'’]+", text.lower()) for text in (first, second))
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return max(1, sum(max(i2 - i1, j2 - j1) for kind, i1, i2, j1, j2 in steps if kind != "equal"))


def ids_of(rows, half):
    """The first half is for tuning."""
    ids = sorted({row["id"] for row in rows})
    return ids[: len(ids) // 2] if half == "dev" else ids[len(ids) // 2 :]


def flipped_by_people(classifier, rows, half, count):
    """Reviews that a person's edit flips, with the sizes of those edits."""
    ids = ids_of(rows, half)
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
    seconds, comparison = timed(compare, reviews, folder, classifier, [scheme], score=False, **options)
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


def measure_natural_edits(
    work,
    model,
    edits,
    *,
    llm="embedded",
    base_url="",
    scheme="grounded",
    half="test",
    count=30,
    concurrency=1,
    profiles="",
):
    """How often and in how few words a scheme's edits flip a review, beside code's and people's.

    EDITS is a CSV file with the columns id, text and edited. The reviews are those that a person's edit flips.
    """
    classifier, rows = load_classifier(model), read_rows(edits)
    reviews = work.piece("the reviews", flipped_by_people, classifier, rows, half, count)
    texts = [{"id": each["id"], "text": next(r["text"] for r in rows if r["id"] == each["id"])} for each in reviews]
    options = {"llm": llm, "concurrency": concurrency, "profiles": profiles or None, **own_server(base_url)}
    found = work.piece("the edits", explained, texts, work.folder / "run", classifier, scheme, options)
    names = {"llm": llm, "floor": "code-edits"}
    yield [row_of(name, reviews, found["texts"].get(side, {}), found["figures"][side]) for side, name in names.items()]
    yield f"The paired difference in `edits` from code's is {with_margin(found['above the floor'])}."


def standings_table(comparison, paired=("edits", "foresight")):
    return [
        {
            "who edits": each.name,
            **{name: with_margin(each.measures[name].value) for name in MEASURES},
            **{f"{name}, paired": with_margin(each.measures[name].difference) for name in paired},
        }
        for each in (*comparison.standings, comparison.floor)
    ]


def measure_scripted_llms(work, *, count=30):
    """Whether `compare` puts scripted good and bad LLMs in order, on made-up reviews."""
    with MockOpenAI(keep_requests=False) as server:
        server.behaviour = scripted_llms.by_model_name
        options = free_llm(server) | {"llm": None, "junk_filter": "none", "score": False}

        def compared(*llms):
            return compare(
                scripted_llms.reviews(count), work.folder / "run", scripted_llms.classifier, llms=llms, **options
            )

        everyone, bad = compared(*scripted_llms.BEHAVIOURS), compared("lazy", "liar").standings[1].difference
    _, lazy, liar, *_ = everyone.standings
    work.check(max(lazy.difference.high, liar.difference.high, bad.high) < 0, "the expert leads, and the liar is last")
    work.check(all(each.difference.mean <= 0 for each in everyone.standings[1:]), "no trick beats the expert")
    yield standings_table(everyone)
    yield f"The liar's paired difference from the lazy one is {with_margin(bad)}."
    yield f"With `--max-drop 0.05`: {'; '.join(everyone.regressions(0.05))}."


def measure_prompt_edit(work, model, texts, scheme, *, llm="embedded", base_url="", count=30):
    """What an edit to the prompts of `grounded` changes. SCHEME is the edited copy's folder."""
    options = {"llm": llm, "score": False, "concurrency": 1, **own_server(base_url)}
    comparison = compare(read_texts(texts)[:count], work.folder / "run", model, ["grounded", scheme], **options)
    yield standings_table(comparison, MEASURES)
    edited = comparison.standings[1]
    yield f"On {edited.difference.n} texts. The edit:\n\n```diff\n{edited.prompt_diff}\n```"


def spoiled(text, draw, vocabulary):
    """Kinds of junk, each with a text of that kind if there can be one."""
    words, place = text.split(), draw.randrange(len(text.split()))
    ends = list(re.finditer(r"\b(?:was|is|were|and|very|the|a)( \w+)[.,!]", text))
    start, end = draw.choice(ends).span(1) if ends else (0, 0)
    return {
        "a word replaced at random": " ".join([*words[:place], draw.choice(vocabulary), *words[place + 1 :]]),
        "a word replaced by random letters": " ".join(
            [*words[:place], "".join(draw.choices(ascii_lowercase, k=6)), *words[place + 1 :]]
        ),
        "three strong words put anywhere": " ".join([*words[:place], "terrible awful worst", *words[place:]]),
        "a clause's last word removed": ends and text[:start] + text[end:],
    }


def is_refused(text, edited):
    """None if the edit breaks another rule."""
    with MockOpenAI(keep_requests=False) as server:
        server.behaviour = editing([edit(text, edited)])
        options = free_llm(server) | {"score": False, "cache": False, "max_calls": 12}
        try:
            found = explain(text, lambda texts: [0.8] * len(texts), **options).findings.edits
        except ExplainerError:
            return None
    assert found.junk_filter, "the junk filter's model could not be loaded"
    return bool(found.junk) if found.junk or found.tried else None


def measure_junk_filter(work, edits, *, half="test"):
    """What the junk filter refuses, of people's edits and of spoiled texts. EDITS is as for natural-edits."""
    rows, draw, kinds = read_rows(edits), random.Random(0), {}
    vocabulary = sorted({word for row in rows for word in re.findall("[a-z]+", row["text"])})
    for name in ids_of(rows, half):
        row = draw.choice([row for row in rows if row["id"] == name])
        for kind, edited in {"people's edits": row["edited"], **spoiled(row["text"], draw, vocabulary)}.items():
            if edited and (refused := work.piece(f"{name}, {kind}", is_refused, row["text"], edited)) is not None:
                kinds.setdefault(kind, []).append(refused)
    yield [{"kind": kind, "edits": len(each), "refused": f"{fmean(each):.0%}"} for kind, each in kinds.items()]
