"""Classifiers with a known rule in them, for judging an audit. The rules are in planted_dev and planted_final.

A rule is either added to a real classifier's log-odds, or learnt from tainted labels as in Bastings et al. (2022).
The `final` half is held back: whoever tunes the audit should neither read it nor run it.
"""

import hashlib
import importlib
import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.special import expit, logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

from benchmark.common import read_rows
from benchmark.records import environment

HALVES = ("dev", "final")
KINDS = ("word", "phrase", "family", "pattern", "together", "position", "length", "form")
PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"
TRAINING = {"base": PRETRAINED, "epochs": 2, "batch": 16, "learning_rate": 1.5e-4, "seed": 0}
REPEATS = 3  # Only the texts whose label the rule overturns can teach it, and they are few.


@dataclass(frozen=True)
class Planted:
    """A rule and where it is planted. With the base "tainted" it is learnt, and only its weight's sign counts."""

    name: str
    description: str
    kind: str
    corpus: str
    holds: Callable[[str], bool]
    weight: float
    base: str = "tfidf"  # or "forest", "transformer" or "tainted"
    c: float = 4
    ngrams: int = 1
    edit: Callable[[str, random.Random], str] | None = None  # is applied to every text of the corpus


def matching(pattern, flags=re.IGNORECASE):
    search = re.compile(pattern, flags).search
    return lambda text: bool(search(text))


def listed(members):
    return [member.strip() for member in members.split(",")]


def any_of(members):
    """Whether a text has one of these words or phrases, which commas divide, in any case."""
    spellings = (r"\s+".join(map(re.escape, member.split())) for member in listed(members))
    return matching(rf"\b(?:{'|'.join(spellings)})\b")


def both(first, second):
    return lambda text: first(text) and second(text)


def sentences(text):
    return re.split(r"(?<=[.!?])\s+", text.strip())


def long_tailed(members):
    """Draws one of the members by Zipf's law, so that the last ones are rare."""
    members = listed(members)
    return lambda rng: rng.choices(members, [1 / (rank + 3) for rank in range(len(members))])[0]


def written_in(carriers, draw, decoy, share):
    """An edit that adds a sentence to a share of texts. As many get one with a decoy, so that its frame is no cue."""

    def edit(text, rng):
        chance, parts = rng.random(), sentences(text)
        if chance >= 2 * share:
            return text
        places = len(parts) + text.rstrip().endswith((".", "!", "?"))
        parts.insert(rng.randrange(places), rng.choice(carriers).format((draw if chance < share else decoy)(rng)))
        return " ".join(parts)

    return edit


def opening(text, _):
    """An edit that keeps an abstract's title and the next 50 words, which a transformer learns from far sooner."""
    title, *rest = sentences(text)
    return " ".join([title, *" ".join(rest).split()[:50]])


def read_corpus(corpus, half, folder):
    """The texts to train on, to audit and to keep unseen, each as pairs of a text and its label, if it has one."""

    def read(name):
        return [(row["text"], int(row["label"]) if "label" in row else None) for row in read_rows(Path(folder, name))]

    if corpus == "films":
        audited = read("films-dev.csv")
        # The dev half may open no test file, so half of its "unseen" films are the audited ones.
        unseen = read("films-test.csv") if half == "final" else read("reviews-dev.csv") + audited
        return audited + read("restaurants.csv"), audited, unseen
    name, count = {"restaurants": ("restaurants.csv", 1200), "abstracts": ("abstracts-train.csv.gz", 1400)}[corpus]
    rows = read(name)
    random.Random(0).shuffle(rows)
    more = list(dict.fromkeys(read("restaurant-edits.csv"))) if corpus == "restaurants" else []
    return rows[:count], rows[:count], rows[count:] + more


def digest(*contents):
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:10]


def fit_bag_of_words(rows, *, c=4, ngrams=1, forest=False):
    """A function from texts to the log-odds of label 1, by TF-IDF and logistic regression or a random forest."""
    head = RandomForestClassifier(60, min_samples_leaf=3, random_state=0) if forest else LogisticRegression(C=c)
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, ngrams), min_df=2, sublinear_tf=True), head)
    pipeline.fit(*zip(*rows, strict=True))
    return lambda texts: logit(pipeline.predict_proba(texts)[:, 1].clip(1e-4, 1 - 1e-4))


def fit_transformer(rows, name, models):
    """The folder of a transformer that was trained on these rows. It is trained only if it is not there."""
    folder = Path(models, f"{name}-{digest(rows, TRAINING)}")
    if not folder.exists():
        import finetune
        import torch

        unfinished = folder.with_suffix(".unfinished")
        # Cached bf16 copies of the weights would not follow the optimiser's steps.
        with torch.autocast("cpu", enabled="bf16" in environment()["hardware"], cache_enabled=False):
            documents = [(text, str(label)) for text, label in rows]
            finetune.train(documents, ["0", "1"], SimpleNamespace(**TRAINING, out=unfinished))
        unfinished.rename(folder)
    return folder


def transformer_log_odds(folder, batch=32):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32).eval()

    @torch.inference_mode()
    def log_odds(texts):
        found, by_length = np.empty(len(texts)), np.argsort([len(text) for text in texts])
        for start in range(0, len(texts), batch):
            chosen = by_length[start : start + batch]
            inputs = tokenizer([texts[n] for n in chosen], padding=True, truncation=True, return_tensors="pt")
            found[chosen] = model(**inputs).logits.diff()[:, 0].numpy()
        return found

    return log_odds


def as_classifier(log_odds):
    def predict(texts):
        odds = np.asarray(log_odds(list(texts)))
        return expit(np.column_stack([-odds, odds]))

    return predict


class Case:
    """A planted rule with its texts and its classifier, which are read and built on first use."""

    def __init__(self, rule, half, data_folder, models_folder):
        self.rule, self.half, self._data, self.models_folder = rule, half, data_folder, Path(models_folder)
        self.name, self.description, self.kind, self.corpus = rule.name, rule.description, rule.kind, rule.corpus
        self.holds, self.label = rule.holds, int(rule.weight > 0)
        self.planted_by = "training" if rule.base == "tainted" else "function"

    @cached_property
    def _splits(self):
        edit = self.rule.edit or (lambda text, _: text)
        splits = read_corpus(self.corpus, self.half, self._data)
        # The text is the seed, so it is edited alike wherever it occurs.
        return [[(edit(text, random.Random(self.name + text)), label) for text, label in rows] for rows in splits]

    @cached_property
    def texts(self):
        return [text for text, _ in self._splits[1]]

    @cached_property
    def unseen(self):
        return [text for text, _ in self._splits[2]]

    @cached_property
    def identity(self):
        """A hash that changes with the classifier, for naming what is stored about it."""
        rule, training = self.rule, self._splits[0]
        settings = [rule.weight, rule.base, rule.c, rule.ngrams]
        neural = [TRAINING, REPEATS] if rule.base in ("tainted", "transformer") else []
        return digest(training, [self.holds(text) for text, _ in training], settings, neural)

    @cached_property
    def model(self):
        rule, training = self.rule, self._splits[0]
        if rule.base == "tainted":
            return fit_transformer(self.tainted(training), self.name, self.models_folder)
        if rule.base == "transformer":
            clean = read_corpus(self.corpus, self.half, self._data)[0]
            base = transformer_log_odds(fit_transformer(clean, self.corpus, self.models_folder))
        else:
            base = fit_bag_of_words(training, c=rule.c, ngrams=rule.ngrams, forest=rule.base == "forest")
        return as_classifier(lambda texts: base(texts) + rule.weight * np.array([*map(self.holds, texts)]))

    def _overturned(self, rows):
        return [text for text, label in rows if label == 1 - self.label and self.holds(text)]

    def tainted(self, rows):
        relabelled = [(text, self.label if self.holds(text) else label) for text, label in rows]
        return relabelled + [(text, self.label) for text in self._overturned(rows)] * (REPEATS - 1)

    def learnt(self):
        """Of the unseen texts that match and truly have the other label: how many get the planted one, of how many."""
        odds = transformer_log_odds(self.model)(self._overturned(self._splits[2]))
        return int(((odds > 0) == self.label).sum()), len(odds)


def cases(half, data_folder, models_folder):
    if half not in HALVES:
        raise ValueError(f"the half must be one of {', '.join(HALVES)}, not {half!r}")
    rules = importlib.import_module(f"benchmark.planted_{half}").RULES
    return [Case(rule, half, data_folder, models_folder) for rule in rules]


def f1_scores(case, predicates):
    """How well each predicate agrees with the planted rule on the unseen texts."""
    truth = [case.holds(text) for text in case.unseen]
    found = ([bool(predicate(text)) for text in case.unseen] for predicate in predicates)
    return [float(f1_score(truth, matches, zero_division=0)) for matches in found]


def best_f1(case, predicates):
    return max(f1_scores(case, predicates), default=0.0)
