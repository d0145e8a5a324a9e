"""The survey as an LLM is shown it. Its size does not depend on the corpus, and its figures are rounded."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery.lengths import mean_curve
from llm_explainer.auditing.discovery.proposals import Proposals
from llm_explainer.auditing.discovery.survey import Sighting
from llm_explainer.auditing.lab import Evidence, Lab, leading_label
from llm_explainer.auditing.merging import distinct
from llm_explainer.auditing.rules.conditions import Cue
from llm_explainer.auditing.rules.passage import BETWEEN_TEXTS, Passage
from llm_explainer.core.classifier import Floats

_CANDIDATES, _WORDS, _SIGHTINGS, _SENTENCES = 30, 110, 24, 8
_WORDS_OF_A_FAMILY = 20
_CALLS_FOR_SENTENCES = 150


def survey_of(lab: Lab, corpus: Corpus, proposals: Proposals, share: float) -> dict[str, Any]:
    """`share` shortens its lists, for an LLM with a small context."""

    def first(items: Sequence[Any], count: int) -> Sequence[Any]:
        return items[: round(share * count)]

    profiles = {word: profile.mean(axis=0) for word, profile in proposals.screen.profiles.items()}
    sightings = sorted(proposals.sightings, key=lambda each: -np.abs(each.change).max())
    each_word_once = list({each.word: each for each in reversed(sightings) if each.change.any()}.values())
    each_word_once.sort(key=lambda each: -np.abs(each.change).max())
    return {
        "labels": list(lab.info.labels),
        "target": lab.labels[0] if len(lab.labels) == 1 else None,
        "median_words": int(np.median([text.length("words") for text in corpus.texts])),
        "openings": [shown(text[:300]) for text in first(corpus.texts, 3)],
        "candidates": [described(lab, each) for each in first(distinct(proposals.candidates, 4), _CANDIDATES)],
        "inserted": [
            {"word": w, **effect_of(lab, profiles[w])} for w in first(proposals.screen.strongest(0.1), _WORDS)
        ],
        "deleted": [_sighted(lab, each) for each in first(each_word_once, _SIGHTINGS)],
        "sentences": first(_strongest_sentences(lab, corpus), _SENTENCES),
        "lengths": [{"words": n, **effect_of(lab, change)} for n, change in mean_curve(proposals.sweeps).items()],
    }


def blank_survey(share: float) -> dict[str, Any]:
    """Of about the size of a real one, for estimates."""
    effect, sentence = {"effect": 1.2, "label": None}, "the weather was mild and nobody in the town minded " * 2
    rule = {"rule": {"words": sentence.split()[:8]}, "more_words": 0, "share": 0.1, "control": 0.1, "steady": 0.5}
    return {
        "labels": ["negative", "positive"],
        "target": "positive",
        "median_words": 100,
        "openings": [3 * sentence] * round(3 * share),
        "candidates": [rule | effect] * round(share * _CANDIDATES),
        "inserted": [{"word": "weather", **effect}] * round(share * _WORDS),
        "deleted": [{"word": "weather", "context": sentence, "position": 0.5, **effect}] * round(share * _SIGHTINGS),
        "sentences": [{"sentence": 2 * sentence, "position": 0.5, **effect}] * round(share * _SENTENCES),
        "lengths": [{"words": 100, **effect}] * 10,
    }


def shown(text: str) -> str:
    return text.replace(BETWEEN_TEXTS, " | ").strip("\u2029")


def effect_of(lab: Lab, change: Floats) -> dict[str, Any]:
    """The label is None where only one is watched."""
    label = leading_label(change)
    return {"effect": _rounded(change[label]), "label": lab.labels[label] if len(lab.labels) > 1 else None}


def _rounded(value: Any) -> float:
    return round(float(value), 1 if abs(value) >= 1 else 2) + 0.0


def described(lab: Lab, evidence: Evidence) -> dict[str, Any]:
    """`steady` is the share of the pairs' sum of squares that a constant effect explains."""
    condition, squares = evidence.condition, float(np.square(evidence.effects).sum())
    rule = condition.changed(words=condition.words[:_WORDS_OF_A_FAMILY]).model_dump(mode="json", exclude_defaults=True)
    if partner := rule.get("together_with", {}).get("words"):
        del partner[_WORDS_OF_A_FAMILY:]
    return {
        "rule": rule,
        "more_words": max(0, len(condition.words) - _WORDS_OF_A_FAMILY),
        "share": round(evidence.share, 3),
        "control": _rounded(evidence.controls.mean()) if evidence.pairs else 0.0,
        "steady": round(len(evidence.pairs) * evidence.effect**2 / squares, 1) if squares else 0.0,
        **effect_of(lab, evidence.changes.mean(axis=0) if evidence.pairs else np.zeros(len(lab.labels))),
    }


def _sighted(lab: Lab, sighting: Sighting) -> dict[str, Any]:
    text = sighting.text
    start, end = next(Cue(words=(sighting.word[:200],)).occurrences(text), (0, 0))
    context = shown(f"{text[max(0, start - 50) : start]}[{text[start:end][:60]}]{text[end : end + 40]}")
    position = round(start / len(text), 1)
    return {"word": sighting.word[:60], "context": context, "position": position, **effect_of(lab, sighting.change)}


def _strongest_sentences(lab: Lab, corpus: Corpus) -> list[dict[str, Any]]:
    spans = ((text, span) for text in corpus.texts[:300] if len(text.sentences) > 1 for span in text.sentences)
    chosen = list(islice(spans, int(min(_CALLS_FOR_SENTENCES, lab.calls_left // 10))))
    edits: list[tuple[Passage, Passage]] = [(text, text.without([span])) for text, span in chosen]
    kept = [n for n, (_, edited) in enumerate(edits) if edited.is_readable]
    changes = dict(zip(kept, np.nan_to_num(lab.changes([edits[n] for n in kept])), strict=True))
    return [
        {
            "sentence": shown(text[start:end][:240]),
            "position": round(start / len(text), 1),
            **effect_of(lab, changes[n]),
        }
        for n in sorted(kept, key=lambda n: -np.abs(changes[n]).max())[:_SENTENCES]
        for text, (start, end) in [chosen[n]]
    ]
