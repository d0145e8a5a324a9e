"""What the audit finds where the truth is known, what it finds in noise, and how long it takes."""

import json
import random
import re
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import llm_explainer
from benchmark.common import own_server, read_rows, read_texts, timed, with_margin
from benchmark.planting import KINDS, as_classifier, best_f1, cases, digest, f1_scores, fit_bag_of_words, sentences
from llm_explainer import compare

FOUND = 0.85  # the F1 at which a rule counts as found
TOP_WORDS, LEAST_COUNTS = 15, (1, 2, 3)
USD_PER_INPUT_TOKEN, USD_PER_OUTPUT_TOKEN = 2.5e-6, 10e-6  # GPT-4o's


@contextmanager
def audit_folder(parent=None, name="audit"):
    with TemporaryDirectory() as temporary:
        yield Path(parent or temporary, name)


def sample(texts, count, seed=0):
    return random.Random(seed).sample(texts, min(count, len(texts)))


def share(part, whole):
    return f"{part} of {whole}" + (f" ({part / whole:.0%})" if whole else "")


def shap_budget(case):
    """How many texts SHAP explains, and with how many calls each. A transformer is too slow for the full budget."""
    if case.rule.base not in ("transformer", "tainted"):
        return 100, 500
    return (60, 80) if case.corpus == "restaurants" else (20, 160)


def shap_values(case):
    """Each word's SHAP values in a sample of the audited texts. They owe nothing to the audit, so they are stored."""
    count, calls = shap_budget(case)
    file = case.models_folder / f"shap-{case.name}-{digest(case.identity, count, calls)}.json"
    if not file.exists():
        values = defaultdict(list)
        model = llm_explainer.load_classifier(case.model)
        for text in sample(case.texts, count):
            result = llm_explainer.explain(text, model, "shap", target=1, score=False, max_calls=calls, cache=False)
            for unit in result.units:
                values[unit.text.lower()].append(round(unit.score, 5))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.with_suffix(".new").write_text(json.dumps(values))
        file.with_suffix(".new").replace(file)
    return json.loads(file.read_text())


def word_lists(values):
    """What a reader could take from the top words: any one of them, or the leading ones of one sign together."""
    rankings = [sorted(values, key=lambda word: -sum(map(abs, values[word])))]
    for least in LEAST_COUNTS:
        common = [word for word in values if len(values[word]) >= least]
        rankings.append(sorted(common, key=lambda word: -abs(mean(values[word]))))
    lists = []
    for ranking in rankings:
        for sign in (1, -1):
            words = [word for word in ranking[:TOP_WORDS] if sign * sum(values[word]) > 0]
            lists += [(word,) for word in words] + [tuple(words[:end]) for end in range(2, len(words) + 1)]
    return list(dict.fromkeys(lists))


def holding(word, texts):
    """The texts that have this word or sign, in any case."""
    edges = [r"\b" * bool(re.match(r"\w", end)) for end in (word[0], word[-1])]
    return set(filter(re.compile(re.escape(word).join(edges), re.IGNORECASE).search, texts))


def baseline_f1(case):
    lists = word_lists(shap_values(case))
    held = {word: holding(word, case.unseen) for word in set().union(*lists)}
    return best_f1(case, [set().union(*map(held.get, words)).__contains__ for words in lists])


def audit_case(case, audits, llm_options):
    model = case.model
    with audit_folder(audits, case.name) as out:
        seconds, result = timed(llm_explainer.audit, case.texts, out, model, **llm_options)
        rules, checked = list(result.rules), []
        if rules and not llm_options:
            checked = llm_explainer.check(out / "rules.toml", sample(case.unseen, 300), model).rules
        scores = f1_scores(case, [rule.matches for rule in rules])
    talk = result.conversation
    return {
        "rules": [{"name": rule.name, "F1": score} for rule, score in zip(rules, scores, strict=True)],
        "F1": max(scores, default=0.0),
        "baseline F1": baseline_f1(case),
        "unconfirmed": [rule.name for rule in checked if not rule.confirmed],
        "learnt": case.learnt() if case.planted_by == "training" else None,
        "explained": result.explained,
        "by words": result.explained_by_words,
        "calls": result.classifier_calls,
        "seconds": seconds,
        "tokens": [talk.input_tokens, talk.output_tokens] if talk else [0, 0],
    }


def cost(piece):
    return piece["tokens"][0] * USD_PER_INPUT_TOKEN + piece["tokens"][1] * USD_PER_OUTPUT_TOKEN


def case_row(case, piece, llm):
    def verdict(score):
        return f"**{score:.2f}**" if score >= FOUND else f"{score:.2f}"

    how = f"training; learnt in {share(*piece['learnt'])}" if piece["learnt"] else f"{case.rule.base} + rule"
    row = {"case": case.name, "rule": case.description, "kind": case.kind, "corpus": case.corpus, "planted by": how}
    row |= {"F1": verdict(piece["F1"]), "our best rule": None, "place": None}
    if piece["F1"]:
        place, best = max(enumerate(piece["rules"], 1), key=lambda each: each[1]["F1"])
        row |= {"our best rule": best["name"].replace("|", r"\|"), "place": f"{place} of {len(piece['rules'])}"}
    row["SHAP's F1"] = verdict(piece["baseline F1"])
    row |= {name: piece[name] for name in ("explained", "by words", "calls")} | {"seconds": f"{piece['seconds']:.1f}"}
    if llm:
        return row | {"tokens in, out": "{:,}, {:,}".format(*piece["tokens"]), "cost": f"${cost(piece):.3f}"}
    return row | {"not confirmed": len(piece["unconfirmed"])}


def count_found(pieces, score="F1"):
    return sum(piece[score] >= FOUND for piece in pieces)


def shares_found(pieces):
    groups = {"all": list(pieces.values())}
    groups |= {kind: [piece for case, piece in pieces.items() if case.kind == kind] for kind in KINDS}
    for how in ("function", "training"):
        groups[f"planted by {how}"] = [piece for case, piece in pieces.items() if case.planted_by == how]
    return [
        {"rules": name, "found by the audit": share(count_found(group), len(group))}
        | {"found by SHAP's top words": share(count_found(group, "baseline F1"), len(group))}
        for name, group in groups.items()
        if group
    ]


def check_targets(work, pieces, llm):
    found = count_found(pieces)
    if llm:
        work.check(found >= 0.95 * len(pieces), "at least 95% of the rules are found")
        work.check(max(map(cost, pieces)) <= 0.5, "no audit costs more than $0.50")
        return f"At GPT-4o's prices an audit cost ${mean(map(cost, pieces)):.3f} on average."
    failed, reported = (sum(len(piece[name]) for piece in pieces) for name in ("unconfirmed", "rules"))
    work.check(found >= 0.8 * len(pieces), "at least 80% of the rules are found")
    work.check(found >= 2 * count_found(pieces, "baseline F1"), "twice as many are found as by SHAP's top words")
    work.check(failed <= 0.05 * reported, "at most 5% of the reported rules fail on a fresh sample")
    return f"Of all the reported rules, {share(failed, reported)} were not confirmed on up to 300 unseen texts."


def method_notes(half):
    yield (
        f"A rule is found, and in bold, at an F1 of {FOUND} on unseen texts. A trained rule is learnt in an unseen "
        "text that matches and truly has the other label, if that gets the planted label."
    )
    yield (
        f"SHAP has the best F1 of any of its top {TOP_WORDS} words, or of the leading ones of one sign together. Words "
        f"are ranked by total absolute value, and by mean value at each least count of {LEAST_COUNTS}. It explains "
        "100 texts with 500 calls each; for a transformer, 60 reviews with 80 calls, or 20 short abstracts with 160."
    )
    if half == "dev":
        yield "This half opens no test file, so its unseen films are the audited ones and 100 reviews of businesses."


def measure_planted(
    work, data, *, half="dev", models=("planted-models",), only=("",), audits=("",), llm="", base_url=""
):
    """Rules that are planted in classifiers, and looked for by the audit and by SHAP's top words.

    DATA is the folder of the corpora. --half is dev, or final, which is held back from tuning. Models are trained once
    and kept in the folder --models. --audits is a folder that keeps the audits, whose answers a later one reuses.
    """
    # The two folders come as lists, since a folder that is named by a string may not change during a measure.
    (models,), (audits,) = models, audits
    names, suite = set(filter(None, only)), cases(half, data, models)
    if unknown := names - {case.name for case in suite}:
        raise SystemExit(f"The {half} half has no case named {', '.join(sorted(unknown))}.")
    options = {"llm": llm, "base_url": base_url or None, "price": 0, "context": 128_000, "timeout": 1800} if llm else {}
    chosen = [case for case in suite if case.name in names or not names]
    pieces = {case: work.piece(case.name, audit_case, case, audits, options) for case in chosen}
    yield shares_found(pieces)
    yield check_targets(work, list(pieces.values()), llm)
    yield [case_row(case, piece, llm) for case, piece in pieces.items()]
    yield from method_notes(half)


def noise(seed):
    """A classifier of pure noise. With an even seed it is a hash of the text; with an odd one, new at each call."""
    rng = random.Random(seed)
    centre, spread = rng.uniform(-1, 1), rng.choice([0.1, 0.5, 1, 2, 4])

    def log_odds(text):
        return (rng if seed % 2 else random.Random(f"{seed} {text}")).gauss(centre, spread)

    return as_classifier(lambda texts: [*map(log_odds, texts)])


def fresh_audit(texts, model):
    with audit_folder() as out:
        seconds, result = timed(llm_explainer.audit, texts, out, model)
        rules = [
            {"rule": rule.name.replace("|", r"\|"), "kind": rule.kind, "effect": f"{rule.effect:+.2f}"}
            | {"interval": "{:+.2f} to {:+.2f}".format(*rule.interval), "texts": sum(map(rule.matches, texts))}
            for rule in result.rules
        ]
    explained = {"explained": result.explained, "by the 15 strongest words": result.explained_by_words}
    return {"seconds": seconds, "calls": result.classifier_calls, "rules": rules, "explained": explained}


def measure_audit_noise(work, texts, *, count=100):
    """How often the audit reports a rule in a classifier that is pure noise."""
    texts = read_texts(texts)
    audits = [work.piece(f"noise {n}", fresh_audit, sample(texts, 300, n), noise(n)) for n in range(count)]
    alarms = [bool(each["rules"]) for each in audits]
    work.check(sum(alarms) <= 0.05 * count, "at most 5% of the audits of noise report a rule")
    groups = {"a hash of the text": alarms[::2], "new at each call": alarms[1::2], "either": alarms}
    yield [{"noise": name, "audits with any rule": share(sum(group), len(group))} for name, group in groups.items()]


def measure_audit_speed(work, model, texts, *, timed_texts=20):
    """The audit of a whole file, beside stock SHAP on 20 of its texts.

    It times SHAP on --timed-texts that the classifier reads whole, scales that to 20, and needs a quiet machine.
    """
    from benchmark.speed import WARM_UP, Peers, nearest  # The other measures need not wait for shap and captum.

    whole = [example.source.text for example in nearest(llm_explainer.load_classifier(model), texts, 0, None)]
    peers, texts = Peers(model), read_texts(texts)
    peers.shap(WARM_UP)
    chosen = sample(whole, timed_texts)
    times = [work.piece(f"SHAP {n}", lambda text: timed(peers.shap, text)[0], text) for n, text in enumerate(chosen)]
    ours = work.piece("the audit", fresh_audit, texts, model)
    work.check(ours["seconds"] <= 20 * mean(times), "the audit takes no longer than stock SHAP on 20 texts")
    yield [
        {"method": "audit", "texts": len(texts), "seconds": round(ours["seconds"]), "calls": ours["calls"]},
        {"method": "stock SHAP", "texts": 20, "seconds": round(20 * mean(times))},
    ]
    if len(times) != 20:
        yield f"SHAP was timed on {len(times)} of the texts, and its time was scaled to 20."
    yield ours["rules"] or "The audit found no rule."
    yield [ours["explained"]]


def recombined(texts, count):
    """The texts, and enough distinct new ones to make `count`. Each has as many sentences as a real text has."""
    rng, split = random.Random(0), [sentences(text) for text in texts]
    pool, grown = [sentence for parts in split for sentence in parts], dict.fromkeys(texts)
    for _ in range(100 * count):
        if len(grown) >= count:
            return list(grown)
        grown[" ".join(rng.choices(pool, k=len(rng.choice(split))))] = None
    raise SystemExit(f"The texts have too few sentences to make {count:,} distinct ones.")


def measure_audit_scale(work, texts):
    """The audit's time on a corpus and on ten times as many texts, with a TF-IDF classifier.

    TEXTS also needs a column `label`, of 0 and 1. It needs a quiet machine.
    """
    rows = [(row["text"], int(row["label"])) for row in read_rows(texts)]
    model, texts = as_classifier(fit_bag_of_words(rows)), [text for text, _ in rows]
    fresh_audit(sample(texts, 100), model)  # Imports would flatter the ratio.

    def time_both(corpus):
        return fresh_audit(corpus, model) | {"texts": len(corpus), "once": timed(model, corpus)[0]}

    sizes = [work.piece(f"{len(each)} texts", time_both, each) for each in (texts, recombined(texts, 10 * len(texts)))]
    beyond = [size["seconds"] - size["once"] for size in sizes]
    work.check(beyond[1] <= 2 * beyond[0], "ten times the texts take at most twice the time, beyond classifying them")
    yield [
        {"texts": size["texts"], "calls": size["calls"], "audit, s": f"{size['seconds']:.1f}"}
        | {"classifying once, s": f"{size['once']:.1f}", "beyond that, s": f"{rest:.1f}", "ratio": rest / beyond[0]}
        for size, rest in zip(sizes, beyond, strict=True)
    ]


def measure_suite(work, *, llm="embedded", base_url=""):
    """The shipped audit scheme on the package's planted rules, beside code alone."""
    comparison = compare(None, work.folder / "audits", methods=["audit"], llm=llm, **own_server(base_url, 128_000))
    yield [
        {"who proposes": name}
        | {measure: with_margin(figure.value) for measure, figure in standing.measures.items()}
        | {f"{measure}, paired": with_margin(figure.difference) for measure, figure in standing.measures.items()}
        for name, standing in ((llm, comparison.standings[0]), ("code alone", comparison.floor))
    ]
