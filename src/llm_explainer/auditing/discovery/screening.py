"""The corpus's words and common phrases, each put into short texts to see what it does by itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery.hosts import HOSTS, Slot, fill
from llm_explainer.auditing.discovery.survey import in_turns
from llm_explainer.auditing.lab import Lab, leading_label
from llm_explainer.auditing.rules.passage import Passage, is_number
from llm_explainer.core.classifier import Floats

_FIRST_LOOK = 0.75  # of the calls; the rest go to the words that stood out
_PHRASES = 0.12  # of the entries
_SPELLING_DOCUMENTS = 1000


@dataclass
class Screen:
    """`first` is each entry's effect in two hosts that lean opposite ways, and `profiles` that of some in all hosts."""

    frequencies: dict[str, int] = field(default_factory=dict)
    first: dict[str, Floats] = field(default_factory=dict)
    profiles: dict[str, Floats] = field(default_factory=dict)

    def strongest(self, frequency_power: float = 0) -> list[str]:
        return _ranked(self.profiles, self.frequencies, frequency_power)


def spellings(corpus: Corpus) -> dict[str, str]:
    """How each token is usually typed, since a classifier may tell "Turkey" from "turkey"."""
    counts: Counter[tuple[str, str]] = Counter()
    for text in corpus.texts[:_SPELLING_DOCUMENTS]:
        counts.update(zip(text.tokens, (text[start:end] for start, end in text.spans), strict=True))
    return {token: typed for (token, typed), _ in reversed(counts.most_common())}


def screen_words(lab: Lab, corpus: Corpus, slots: Sequence[Slot], spelt: dict[str, str], screen: Screen) -> None:
    """Fills `screen`, which keeps what was found if the calls run out."""
    calls = lab.calls_left - HOSTS
    entries = _entries(corpus, spelt, int(_FIRST_LOOK * calls / 2))
    screen.frequencies, turns = entries, 3
    for turn in range(turns):  # the hosts change, since one of them may have a rule switched on already
        if words := list(entries)[turn::turns]:
            effects = fill(lab, [slots[turn], slots[-1 - turn]], words)
            screen.first.update(zip(words, effects - np.median(effects, axis=0), strict=True))
    words = _ranked(screen.first, entries, 0.15)[: int(lab.calls_left / (HOSTS - 2)) - 2]
    screen.profiles.update(zip(words, fill(lab, slots, words), strict=True))


def _ranked(effects: dict[str, Floats], frequencies: dict[str, int], frequency_power: float) -> list[str]:
    """Entries with a large mean effect take turns with those that act in nearly every host.

    Real evidence does nothing in a host that has enough of it, and a shortcut can be weaker than it and still show.
    """
    means, steady = {}, {}
    for word, profile in effects.items():
        own = profile[:, leading_label(profile.mean(axis=0))]
        if mean := own.mean():
            weight = frequencies[word] ** frequency_power
            means[word], steady[word] = abs(mean) * weight, np.sort(own * np.sign(mean))[len(own) // 4] * weight
    return in_turns(sorted(means, key=lambda word: -means[word]), sorted(steady, key=lambda word: -steady[word]))


def _entries(corpus: Corpus, spelt: dict[str, str], most: int) -> dict[str, int]:
    """The commonest, with how many documents have each."""
    words = [(spelt.get(token, token), count) for token, count in corpus.frequencies.most_common()]
    words = [(word, count) for word, count in words if not is_number(word) or count > len(corpus.texts) / 50]
    pairs = Counter(phrase for text in corpus.texts[:_SPELLING_DOCUMENTS] for phrase in dict.fromkeys(_phrases(text)))
    # A name such as "New Zealand" is worth a look even if it is rare.
    worth = sorted(pairs, key=lambda phrase: -pairs[phrase] * (8 if phrase.istitle() else 1))
    phrases = [(phrase, pairs[phrase]) for phrase in worth if pairs[phrase] > 1][: int(_PHRASES * most)]
    return dict(words[: most - len(phrases)] + phrases)


def _phrases(text: Passage) -> Iterator[str]:
    for (start, first_end), (second_start, end) in pairwise(text.spans):
        if text[start].isalpha() and text[second_start].isalpha() and text[first_end:second_start] in ("", " "):
            yield phrase if (phrase := text[start:end]).istitle() else phrase.lower()
