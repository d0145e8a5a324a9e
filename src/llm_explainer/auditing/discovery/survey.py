"""A first look at which words matter in real documents: by correlation, which is free, and then by deletion."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.lab import Lab
from llm_explainer.auditing.rules.passage import NUMBER, Passage, is_number
from llm_explainer.core.classifier import Floats

Item = TypeVar("Item")
_SINGLY = 24  # a document with no more distinct words has each deleted by itself
_FIRST_GROUPS, _LATER_GROUPS, _FOLLOWED = 12, 4, 2
_DOCUMENTS_AT_ONCE = 8
_RIDGE = 0.3


class Sighting(NamedTuple):
    """Deleting every occurrence of `word` from `text` took `change` from the watched labels' log-odds."""

    word: str
    text: Passage
    change: Floats


class Correlations(NamedTuple):
    words: list[str]  # those whose presence best predicts the scores, first
    surprising: list[Passage]  # the documents whose scores their words predict worst, first


def correlate(corpus: Corpus, scores: Floats) -> Correlations:
    """A ridge regression of the scores on which words a document has, solved in its dual form."""
    from scipy import sparse

    words = [word for word, count in corpus.frequencies.items() if count > 1]
    columns = {word: column for column, word in enumerate(words)}
    rows = [sorted(columns[word] for word in text.vocabulary if word in columns) for text in corpus.texts]
    starts = np.cumsum([0, *map(len, rows)])
    present = sparse.csr_array(
        (np.ones(starts[-1]), [column for row in rows for column in row], starts), shape=(len(rows), len(words))
    )
    kernel = (present @ present.T).toarray()
    inverse = np.linalg.inv(kernel + (1 + _RIDGE * kernel.diagonal().mean()) * np.eye(len(rows)))
    dual = inverse @ (scores - scores.mean(axis=0))
    weights = np.abs(present.T @ dual).max(axis=1)
    left_out_errors = np.abs(dual).max(axis=1) / inverse.diagonal()
    return Correlations(
        [words[n] for n in np.argsort(-weights.round(9), kind="stable")],
        [corpus.texts[n] for n in np.argsort(-left_out_errors.round(9), kind="stable")],
    )


def sight_words(lab: Lab, corpus: Corpus, surprising: Sequence[Passage]) -> Iterator[Sighting]:
    """Surprising documents take turns with random ones, since what words alone cannot predict is hardest to find."""
    texts = in_turns(corpus.short_first(surprising[: len(surprising) // 4]), corpus.short_first(corpus.texts))
    step = int(min(_DOCUMENTS_AT_ONCE, 1 + lab.calls_left // 200))
    for start in range(0, len(texts), step):
        yield from _narrow_down(lab, texts[start : start + step])


def _narrow_down(lab: Lab, texts: Sequence[Passage]) -> Iterator[Sighting]:
    """Deletes groups of words, and splits the groups that matter most, until single words are left."""
    groups = []
    for text in texts:
        words = list(dict.fromkeys(map(_word_of, text.tokens)))
        groups += [(text, part) for part in _split(words, len(words) if len(words) <= _SINGLY else _FIRST_GROUPS)]
    while groups:
        edits = [(text, part, _without(text, part)) for text, part in groups]
        edits = [edit for edit in edits if edit[2].is_readable]
        changes = np.nan_to_num(lab.changes([(text, edited) for text, _, edited in edits]))
        followed: dict[Passage, int] = defaultdict(int)
        groups = []
        for number in np.argsort(-np.abs(changes).max(axis=1), kind="stable"):
            text, part, _ = edits[number]
            if len(part) == 1:
                yield Sighting(part[0], text, changes[number])
            elif followed[text] < _FOLLOWED and changes[number].any():
                followed[text] += 1
                groups += [(text, smaller) for smaller in _split(part, _LATER_GROUPS)]


def _word_of(token: str) -> str:
    return NUMBER if is_number(token) else token


def _split(words: Sequence[str], parts: int) -> list[Sequence[str]]:
    size = math.ceil(len(words) / parts)
    return [words[start : start + size] for start in range(0, len(words), size)]


def _without(text: Passage, words: Sequence[str]) -> Passage:
    gone = set(words)
    return text.without(span for span, token in zip(text.spans, text.tokens, strict=True) if _word_of(token) in gone)


def most_sighted(sightings: Sequence[Sighting]) -> list[str]:
    """Words with the largest sum of squares take turns with those whose typical sighting is large."""
    sizes = defaultdict(list)
    for word, _, change in sightings:
        if change.any():
            sizes[word].append(np.abs(change).max())
    by_squares = sorted(sizes, key=lambda word: -float(np.square(sizes[word]).sum()))
    by_median = sorted(sizes, key=lambda word: -float(np.median([0, *sizes[word]]) * len(sizes[word]) ** 0.25))
    return in_turns(by_squares, by_median)


def in_turns(*orders: Sequence[Item]) -> list[Item]:
    """The first of each order, then the second of each, and so on, with nothing twice."""
    return list(dict.fromkeys(item for row in zip_longest(*orders) for item in row if item is not None))
