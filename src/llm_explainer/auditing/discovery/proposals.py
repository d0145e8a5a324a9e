"""Code's own search for rules, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery import lengths, survey, variants
from llm_explainer.auditing.discovery.embeddings import Neighbours
from llm_explainer.auditing.discovery.families import Grower, is_same_family
from llm_explainer.auditing.discovery.hosts import choose_hosts, slots_for
from llm_explainer.auditing.discovery.refining import refine, shortened
from llm_explainer.auditing.discovery.screening import Screen, screen_words, spellings
from llm_explainer.auditing.discovery.shortlist import try_out
from llm_explainer.auditing.discovery.survey import in_turns
from llm_explainer.auditing.lab import Evidence, Lab
from llm_explainer.auditing.plan import Plan
from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.auditing.rules.passage import Passage

_RACE = ((3, 0.5), (10, 0.5))  # the pairs that each entrant has after a round, and the round's share of the calls
_CALLS_PER_PAIR = 1.3
_SCREENED_TO_REFINE = 6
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
    neighbours: Neighbours

    @property
    def top_words(self) -> list[Condition]:
        words = [each for each in self.raced if each.condition.kind == "word"]
        return [each.condition for each in sorted(words, key=lambda each: -each.strength)[:TOP_WORDS]]


def propose(lab: Lab, corpus: Corpus, plan: Plan, neighbours: Neighbours) -> Proposals:
    correlated = survey.correlate(corpus, lab.scores(corpus.texts))
    sightings = lab.gather("deleting words", plan.survey, survey.sight_words(lab, corpus, correlated.surprising))
    sweeps = lab.gather("varying the length", plan.lengths, lengths.sweep_lengths(lab, corpus))
    screen, spelt, hosts = Screen(), spellings(corpus), []
    with lab.stage("inserting words", plan.screen):
        if hosts := choose_hosts(lab, corpus):
            screen_words(lab, corpus, slots_for(corpus, hosts), spelt, screen)
    suspects = variants.usual_suspects(corpus)
    words = _conditions(in_turns(survey.most_sighted(sightings), screen.strongest(0.5), correlated.words[:2000]))
    others = [*variants.shared_affixes(screen), *suspects]
    raced = _race(lab, corpus, in_turns(words[::2], words[1::2], others), plan.race)
    # A word that needs a place acts in short texts far more often than in documents, so the race may have missed it.
    erratic = in_turns(_erratic_first(raced), _conditions(screen.strongest(0.5)[:_SCREENED_TO_REFINE]))
    refined = lab.gather("narrowing rules down", plan.refining, refine(lab, corpus, erratic, suspects))
    grower = Grower(lab, corpus, hosts, screen, spelt | {entry.lower(): entry for entry in screen.first}, neighbours)
    found = [*lengths.best_threshold(sweeps, corpus), *_with_families(grower, plan, refined, _promising(raced))]
    found = list(dict.fromkeys(variants.rarer_side(condition, corpus) for condition in found))
    candidates = lab.gather("choosing candidates", plan.shortlist, try_out(lab, corpus, found))
    return Proposals(candidates, raced, sightings, screen, sweeps, hosts, neighbours)


def _conditions(phrases: Sequence[str]) -> list[Condition]:
    lowered = dict.fromkeys(phrase.lower() for phrase in phrases)
    return [Condition(words=(phrase,)) for phrase in lowered if len(phrase) <= 200 and phrase.strip()]


def _with_families(grower: Grower, plan: Plan, refined: list[Condition], raced: list[Condition]) -> list[Condition]:
    """The candidates, with their phrases cut to what they need, and the families that grow from them."""
    lab, slots = grower.lab, slots_for(grower.corpus, grower.hosts)
    strong = _conditions(grower.screen.strongest(0.15))
    every = in_turns(refined, raced, strong)
    short = lab.gather("trimming phrases", plan.families // 8, (shortened(lab, slots, each) for each in every))
    trimmed = dict(zip(every, short, strict=False))
    strong, refined, raced = ([trimmed.get(each, each) for each in group] for group in (strong, refined, raced))
    seeds = in_turns(*([each for each in group if each.words and slots] for group in (strong, refined, raced)))
    grown = lab.gather("growing families", plan.families - plan.families // 8, grower.families(seeds))
    families = [
        each for n, each in enumerate(grown) if not any(is_same_family(each, later) for later in grown[n + 1 :])
    ]
    return in_turns(families, refined, raced)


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
