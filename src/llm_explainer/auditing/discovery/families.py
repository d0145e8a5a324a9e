"""From one word that matters to the family of words that do the same. Each member is confirmed by insertion."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery.embeddings import Neighbours
from llm_explainer.auditing.discovery.hosts import Slot, fill, slots_for
from llm_explainer.auditing.discovery.screening import Screen
from llm_explainer.auditing.lab import Lab, leading_label
from llm_explainer.auditing.rules.conditions import Condition, Cue
from llm_explainer.auditing.rules.passage import NUMBER, Passage, tokens_of
from llm_explainer.core.classifier import Floats

_BEST_SLOTS = 4
_FIRST_ROUND, _LARGEST_ROUND = 16, 96
_MOST_MEMBERS = 200
_LEADERS = 7  # the members that set a family's level, which would otherwise sink as it grows
_SINKS_TO = 0.85  # of the seed's effect; else a strong word with no equals, such as "not", gathers many weak ones
_SCREENED = 160  # how many of the screen's entries are tried on a switch, whatever they mean
_ALIKE, _AS_STRONG, _NEARLY_EQUAL = 0.45, 0.65, 0.75  # a word's effect, as a share of the family's


@dataclass(frozen=True)
class Gauge:
    """Measures words against a seed, in the slots where the seed does most."""

    lab: Lab
    slots: Sequence[Slot]
    seed: str
    label: int
    sign: float
    is_switch: bool  # whether the seed adds the same to any text, and only once

    @classmethod
    def for_seed(cls, lab: Lab, slots: Sequence[Slot], seed: str) -> "Gauge | None":
        profile = fill(lab, slots, [seed])[0]
        label = leading_label(profile.mean(axis=0))
        sign = float(np.sign(profile[:, label].mean()))
        effects = sign * profile[:, label]
        best = np.argsort(-effects, kind="stable")[:_BEST_SLOTS].tolist()
        if (level := np.median(effects[best])) <= 0:
            return None
        again = sign * fill(lab, [slots[n].after(seed) for n in best], [seed])[0, :, label]
        # A model that merely saturates also ignores a second word, but it takes every text to the same score.
        acting = np.flatnonzero(effects > 0.1 * level).tolist()
        before = np.nan_to_num(lab.scores([slots[n].text for n in acting])[:, label])
        keeps_spread = (before + profile[acting, label]).std() >= 0.7 * before.std()
        is_switch = keeps_spread and np.median(effects) > 0.6 * level and abs(np.median(again)) < 0.3 * level
        return cls(lab, [slots[n] for n in best], seed, label, sign, bool(is_switch))

    def effects(self, words: Sequence[str], slots: int, *, overlap: bool) -> Floats:
        """The `overlap` is the part of a word's effect that is gone where the seed is present already."""
        effects = self.sign * fill(self.lab, self.slots[:slots], words)[:, :, self.label]
        if overlap and not self.slots[0].plain:  # else what a word does anyway has been taken off already
            beside_seed = fill(self.lab, [slot.after(self.seed) for slot in self.slots[:slots]], words)
            effects -= self.sign * beside_seed[:, :, self.label]
        return np.asarray(np.median(effects, axis=1))

    def ordinary(self, words: Sequence[str]) -> float:
        """The effect that few of these ordinary words reach."""
        effects = self.effects(words, 3, overlap=False)
        return float(np.median(effects) + 2.5 * np.median(np.abs(effects - np.median(effects)))) if words else 0.0

    def reaching(self, words: Sequence[str], level: float, *, overlap: bool) -> dict[str, float]:
        """Those with at least that effect. Most fall short in the first slot, and cost no more."""
        first = self.effects(words, 1, overlap=overlap)
        words = [word for word, effect in zip(words, first, strict=True) if effect >= 0.6 * level]
        effects = self.effects(words, 3, overlap=overlap)
        return {word: float(effect) for word, effect in zip(words, effects, strict=True) if effect >= level}


@dataclass(frozen=True)
class Grower:
    lab: Lab
    corpus: Corpus
    hosts: Sequence[Passage]
    screen: Screen
    spelt: dict[str, str]
    neighbours: Neighbours
    _effects: dict[str, float] = field(default_factory=dict)  # of every member so far

    def families(self, seeds: Sequence[Condition]) -> Iterator[Condition]:
        """A seed that is in an earlier family starts none of its own. A family comes again if it has grown."""
        found: list[Condition] = []
        phrases = [seed.words[0] for seed in seeds if seed.kind in ("phrase", "pattern") and seed.words]
        for seed in seeds:
            if not any(_covers(family, seed) for family in found):
                first, *second = seed.cues
                first = self._grown(first, next(iter(second), None), phrases)
                family = Condition.of_cues(first, *(self._grown(cue, first, phrases) for cue in second))
                same = [each for each in found if is_same_family(each, family)]
                if any(self._level(seed) < _AS_STRONG * self._level(earlier) for earlier in same):
                    continue  # a weak seed finds the strong words again, and would water their family down
                for earlier in same:
                    family = earlier.changed(words=tidied([*earlier.words, *family.words], self.corpus))
                    found.remove(earlier)
                found.append(family)
                if family != seed:
                    yield family

    def _level(self, family: Condition) -> float:
        return _level_of(self._effects.get(word.lower(), 0) for word in family.words)

    def _grown(self, cue: Cue, partner: Cue | None, phrases: Sequence[str]) -> Cue:
        if len(cue.words) != 1 or cue.absent or cue.at_least > 1:
            return cue
        seed = self._typed(cue.words[0])
        if not (gauge := Gauge.for_seed(self.lab, slots_for(self.corpus, self.hosts, cue, partner), seed)):
            return cue
        members = [seed]
        if gauge.is_switch:  # then its family is whatever it makes redundant
            in_context = cue.where or partner
            others = self._commonest() if in_context else [*phrases, *self._screened_like(gauge)]
            members = self._members(gauge, _ALIKE, others, overlap=True)
        if len(members) == 1:
            members = self._members(gauge, _NEARLY_EQUAL if gauge.is_switch else _ALIKE, [], overlap=False)
        return cue.changed(words=tidied(members, self.corpus)) if len(members) > 1 else cue

    def _members(self, gauge: Gauge, share: float, others: Sequence[str], *, overlap: bool) -> list[str]:
        """Tries the words nearest to the family's centre, for as long as some of them join it."""
        prefix, _, head = gauge.seed.rpartition(" ") if NUMBER in gauge.seed else ("", "", gauge.seed)
        members = {gauge.seed: float(gauge.effects([gauge.seed], 3, overlap=overlap)[0])}
        ordinary = list(self.screen.frequencies)[20:500:20]
        tried, size, joined = {head.lower()}, _FIRST_ROUND, True
        while joined and members[gauge.seed] > 0 and len(members) < _MOST_MEMBERS:
            heads = [member.removeprefix(prefix).strip() for member in members]
            near = self.neighbours.nearest(heads, tried, size, size if len(members) > 3 else size // 2)
            tried.update(word.lower() for word in near)
            words = [f"{prefix} {self._typed(word, like=head)}".strip() for word in near]
            words = [word for word in dict.fromkeys([*words, *others]) if word not in members]
            level = share * max(_level_of(members.values()), _SINKS_TO * members[gauge.seed])
            level = level if overlap else max(level, gauge.ordinary(ordinary))
            new, others = gauge.reaching(words, level, overlap=overlap), []
            new = {word: effect for word, effect in new.items() if overlap or effect < 4 * level}
            members |= new
            joined, size = len(new) > size // 24, min(_LARGEST_ROUND, 2 * size)
        self._effects.update((word.lower(), effect) for word, effect in members.items())
        return list(members)

    def _screened_like(self, gauge: Gauge) -> list[str]:
        level = gauge.effects([gauge.seed], _BEST_SLOTS, overlap=False)[0]
        effects = {word: (gauge.sign * first[:, gauge.label]).max() for word, first in self.screen.first.items()}
        alike = [word for word, effect in effects.items() if effect > _ALIKE * level]
        return sorted(alike, key=lambda word: abs(effects[word] - level))[:_SCREENED]

    def _commonest(self) -> list[str]:
        return list(self.screen.frequencies)[: _SCREENED // 2]

    def _typed(self, phrase: str, like: str = "") -> str:
        """As the corpus spells it, or else in the manner of another word."""
        return self.spelt.get(phrase, phrase.title() if like.istitle() else phrase)


def _level_of(effects: Iterable[float]) -> float:
    return float(np.median(sorted(effects)[-_LEADERS:]))


def is_same_family(first: Condition, second: Condition) -> bool:
    """Whether they differ only in their lists, and the shorter one shares much with the other."""
    ones, others = ({word.lower() for word in each.words} for each in (first, second))
    shared = len(ones & others)
    return shared > 0.25 * min(len(ones), len(others)) and first.changed(words=()) == second.changed(words=())


def _covers(family: Condition, seed: Condition) -> bool:
    def has(cue: Cue, other: Cue) -> bool:
        return any(cue.changed(where=None).holds(Passage(word.replace(NUMBER, "1"))) for word in other.words)

    if len(family.cues) != len(seed.cues) or family.where != seed.where:
        return False
    return all(any(has(cue, other) for cue in family.cues) or not other.words for other in seed.cues)


def tidied(phrases: Sequence[str], corpus: Corpus) -> tuple[str, ...]:
    """The commonest first, each once, and none that holds another, as "in Japan" holds "Japan"."""
    by_tokens = {tokens_of(phrase): phrase for phrase in reversed(phrases)}

    def holds_another(tokens: tuple[str, ...]) -> bool:
        parts = (tokens[a:b] for a in range(len(tokens)) for b in range(a + 1, len(tokens) + 1))
        return any(part in by_tokens and part != tokens for part in parts)

    def frequency(tokens: tuple[str, ...]) -> int:
        return min((corpus.frequencies[token] for token in tokens if token != NUMBER), default=0)

    kept = [tokens for tokens in reversed(by_tokens) if not holds_another(tokens)]
    return tuple(by_tokens[tokens] for tokens in sorted(kept, key=lambda tokens: -frequency(tokens)))
