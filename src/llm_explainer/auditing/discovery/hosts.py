"""Short texts with a slot, into which any word can be put. A call on one is cheap, and words compare exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from llm_explainer.auditing.corpus import Corpus, as_typed
from llm_explainer.auditing.lab import Lab
from llm_explainer.auditing.rules.conditions import Cue
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.toggling import gaps_in
from llm_explainer.core.classifier import Floats

HOSTS = 8
_WORDS, _FEWEST_WORDS = 24, 6
_EXCERPTS = 48


@dataclass(frozen=True)
class Slot:
    """For a cue that needs a place or a partner, what a word does in the `plain` slot, without them, is taken off."""

    text: Passage
    gap: int
    plain: "Slot | None" = None

    def filled(self, words: str) -> Passage:
        return self.text.inserted(self.gap, as_typed(words))

    def after(self, words: str) -> "Slot":
        """The same slot, in a text that has these words already, next to it."""
        filled = self.filled(words)
        return Slot(filled, len(filled.rstrip()) if self.gap == self.text.gaps()[-1] else self.gap, self.plain)


def choose_hosts(lab: Lab, corpus: Corpus) -> list[Passage]:
    """Excerpts from one end of the classifier's scale to the other, in that order."""
    random = corpus.random("hosts")
    texts = sorted(corpus.texts[: 4 * _EXCERPTS], key=lambda text: len(text.words) < _FEWEST_WORDS)
    excerpts = list(dict.fromkeys(_excerpt(text, random) for text in texts[:_EXCERPTS]))
    scores = lab.scores(excerpts)
    answered = np.flatnonzero(~np.isnan(scores).any(axis=1))
    if not len(answered):
        return []
    order = answered[np.argsort(scores[answered, scores[answered].std(axis=0).argmax()], kind="stable")]
    shares = np.array([0.06, 0.14, 0.25, 0.42, 0.58, 0.75, 0.86, 0.94])
    return [excerpts[n] for n in order[(shares * len(order)).astype(int)]]


def _excerpt(text: Passage, random: Random) -> Passage:
    if (spare := len(text.words) - _WORDS) <= _WORDS // 2:
        return text
    return text.resized(_WORDS, 0 if len(text.segments) > 1 else random.randrange(spare))


def slots_for(
    corpus: Corpus, hosts: Sequence[Passage], cue: Cue | None = None, partner: Cue | None = None
) -> list[Slot]:
    """Where `cue` would hold if one of its words were put in, in texts that have the `partner`."""
    slots = []
    for number, host in enumerate(hosts):
        random = corpus.random(f"slot {number}")
        text = _switched(corpus, _switched(corpus, host, partner, True), cue and cue.changed(where=None), False)
        gaps = gaps_in(text, place := cue.where if cue else None)
        gap, plain = gaps[len(gaps) // 2] if place else random.choice(gaps[1:] or gaps), None
        if partner:
            alone = _switched(corpus, text, partner, False)
            plain = Slot(alone, min(gaps_in(alone, place), key=lambda other: abs(other - gap)))
        elif place and (elsewhere := sorted(set(text.gaps()) - set(gaps))):
            plain = Slot(text, elsewhere[len(elsewhere) // 2])
        slots.append(Slot(text, gap, plain))
    return slots


def _switched(corpus: Corpus, text: Passage, cue: Cue | None, wanted: bool) -> Passage:
    switched = cue and corpus.toggler.switched(cue, text, wanted, corpus.random(text))
    return switched if switched and switched.is_readable else text


def fill(lab: Lab, slots: Sequence[Slot], words: Sequence[str]) -> Floats:
    """What each word adds in each slot, to each watched label. Where the classifier fails, that counts as nothing."""
    changes = lab.changes([(slot.filled(each), slot.text) for each in words for slot in slots])
    effects: Floats = np.nan_to_num(changes).reshape(len(words), len(slots), len(lab.labels))
    if placed := [number for number, slot in enumerate(slots) if slot.plain]:
        effects[:, placed] -= fill(lab, [slot.plain for slot in slots if slot.plain], words)
    return effects
