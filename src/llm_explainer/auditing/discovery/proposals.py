"""Code's own search for rules, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery import lengths, survey, variants
from llm_explainer.auditing.discovery.embeddings import Neighbours
from llm_explainer.auditing.discovery.families import Grower, is_same_family
from llm_explainer.auditing.discovery.hosts import Slot, choose_hosts, slots_for
from llm_explainer.auditing.discovery.refining import refine
from llm_explainer.auditing.discovery.screening import Screen, screen_words, spellings
from llm_explainer.auditing.discovery.shortlist import try_out
from llm_explainer.auditing.discovery.survey import in_turns
from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.plan import Plan
from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.auditing.rules.passage import Passage

_RACE = ((3, 0.5), (10, 0.5))  # the pairs that each entrant has after a round, and the round's share of the calls
_CALLS_PER_PAIR = 1.3
TOP_WORDS = 15


@dataclass
class Proposals:
    """Beside the `candidates`, it has what an LLM is shown, and experiments with."""

    candidates: list[Evidence]
    raced: list[Evidence]
    sightings: list[survey.Sighting]
    screen: Screen
    sweeps: list[lengths.Sweep]
    hosts: list[Passage]

    @property
    def top_words(self) -> list[Condition]:
        words = [each for each in self.raced if each.condition.kind == "word"]
        return [each.condition for each in sorted(words, key=lambda each: -each.strength)[:TOP_WORDS]]


def propose(lab: Lab, corpus: Corpus, plan: Plan, neighbours: Neighbours) -> Proposals:
    correlated = survey.correlate(corpus, lab.scores(corpus.texts))
    sightings = lab.gather("deleting words", plan.survey, survey.sight_words(lab, corpus, correlated.surprising))
    sweeps = lab.gather("varying the length", plan.lengths, lengths.sweep_lengths(lab, corpus))
    screen, spelt, hosts = Screen(), spellings(corpus), []
    slots: list[Slot]
    with lab.stage("inserting words", plan.screen):
        if slots := slots_for(corpus, hosts := choose_hosts(lab, corpus)):
            screen_words(lab, corpus, slots, spelt, screen)

    suspects = variants.usual_suspects(corpus)
    words = in_turns(survey.most_sighted(sightings), screen.strongest(0.5), correlated.words)
    entrants = list(dict.fromkeys(Condition(words=(word.lower(),)) for word in words[:2000] if len(word) <= 200))
    others = [*variants.shared_affixes(screen), *suspects]
    raced = _race(lab, corpus, in_turns(entrants[::2], entrants[1::2], others), plan.race)
    promising = _promising(raced)
    refined = lab.gather("narrowing rules down", plan.refining, refine(lab, corpus, _erratic_first(raced), suspects))

    strong = [Condition(words=(word.lower(),)) for word in screen.strongest(0.15) if len(word) <= 200]
    seeds = in_turns(strong, [each for each in refined if each.words], [each for each in promising if each.words])
    grower = Grower(lab, corpus, hosts, screen, spelt | {entry.lower(): entry for entry in screen.first}, neighbours)
    families = lab.gather("growing families", plan.families, grower.families(seeds if hosts else []))
    families = [
        each for n, each in enumerate(families) if not any(is_same_family(each, later) for later in families[n + 1 :])
    ]
    found = [*lengths.best_threshold(sweeps, corpus), *in_turns(families, refined, promising)]
    found = list(dict.fromkeys(variants.rarer_side(condition, corpus) for condition in found))
    candidates = lab.gather("choosing candidates", plan.shortlist, try_out(lab, corpus, found))
    return Proposals(candidates, raced, sightings, screen, sweeps, hosts)


def _race(lab: Lab, corpus: Corpus, entrants: Sequence[Condition], calls: int) -> list[Evidence]:
    """Successive halving: a few minimal pairs for many entrants, and more for those that did best."""
    found: list[Evidence] = []
    had = 0
    for pairs, share in _RACE:
        entrants = entrants[: int(share * calls / (_CALLS_PER_PAIR * (pairs - had)))]
        rounds = (lab.measure(corpus, entrants[n : n + 16], pairs) for n in range(0, len(entrants), 16))
        batches = lab.gather("trying candidates", share * calls, rounds)
        found = [each for batch in batches for each in batch if each.effects.any()] or found
        entrants, had = in_turns(_promising(found), _erratic_first(found)), pairs
    return found


def _promising(raced: Sequence[Evidence]) -> list[Condition]:
    """By the mean effect, and by the median, which favours what acts in every document."""
    by_median = sorted(raced, key=lambda each: -abs(np.median(each.effects)) * each.share**0.5)
    by_mean = sorted(raced, key=lambda each: -each.strength)
    return in_turns(*([each.condition for each in order] for order in (by_mean, by_median)))


def _erratic_first(raced: Sequence[Evidence]) -> list[Condition]:
    """By the root mean square, which is large even if a cue acts in only a few of its documents."""
    return [
        each.condition for each in sorted(raced, key=lambda each: -np.square(each.effects).mean() * each.share**0.7)
    ]
