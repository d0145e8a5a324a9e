"""Whether the classifier follows each of the user's criteria, ignores it, or reacts to its bare words.

Sentences that meet it, deny it and only mention it are each put into the same held-out documents.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.lab import Lab, leading_label
from llm_explainer.auditing.proof.effects import FALSE_DISCOVERIES, ends_of, p_value
from llm_explainer.auditing.result import CriterionResult, SentenceTest, Verdict
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.auditing.rules.rule import TOLERANCE, Rule
from llm_explainer.core.classifier import Floats
from llm_explainer.core.findings import Criterion
from llm_explainer.core.records import Record
from llm_explainer.explainers.findings.criteria import criteria_naming, stems

MAX_CRITERIA = 60
HOSTS = 24
_SAME = 0.5  # a denial with this share of the criterion's effect is not told from it
_STRONG = 0.25  # of the strongest rule's strength
_VERB = re.compile(r"\b(is|are|was|were|has|have|had|must be|must|should be|should)\b( not| no)?", re.IGNORECASE)
# The subject before another verb, as in "Participants received" or "The study reports".
_SUBJECT = re.compile(r"(?:[A-Za-z]+s (?=[a-z]+ed )|(?:The|This|All|Each) [a-z]+(?<!ed) (?=[a-z]+(?:ed|s) ))")
_PLAIN_VERB = {"must be": "is", "should be": "is", "must": "does", "should": "does"}


Sentence = Annotated[str, Field(pattern=r"\S", max_length=1000)]


class Sentences(Record):
    meets: tuple[Sentence, ...] = Field(min_length=1, max_length=10)
    denies: tuple[Sentence, ...] = Field(min_length=1, max_length=10)
    mentions: tuple[Sentence, ...] = Field(min_length=1, max_length=10)
    written_by: Literal["code", "llm"] = "llm"
    is_denial_sure: bool = True


def sentences_from_wording(criterion: str) -> Sentences:
    """With no LLM, the criterion's own English words are stated, negated and listed."""
    text = criterion.strip()[:900].rstrip(".;,") or criterion[:900]
    lowered = text if text[1:2].isupper() else text[0].lower() + text[1:]
    verb, subject = _VERB.search(text), _SUBJECT.match(text)
    if verb:
        plain, before, after = _PLAIN_VERB.get(verb[1].lower(), verb[1]), text[: verb.start()], text[verb.end() :]
        stated, negated = f"{before}{plain}{after}.", f"{before}{plain} not{after}."
        meets, denies = ([f"{before}{plain}{verb[2]}{after}."], [stated]) if verb[2] else ([stated], [negated])
    elif subject:
        meets, denies = [f"{text}."], [f"{subject[0]}never {text[subject.end() :]}."]
    elif lowered.startswith("no "):
        meets, denies = [f"{text}.", f"There was {lowered}."], [f"There was {lowered[3:]}."]
    else:  # right for an English noun, and perhaps not for what else this may be
        meets, denies = [f"{text}.", f"There was {lowered}."], [f"There was no {lowered}.", f"Not {lowered}."]
    words = ", ".join([word for word in text.split() if stems(word)][:6]) or text
    mentions = [f"These terms are defined elsewhere: {words}.", f"Index terms: {words}."]
    kinds = {"meets": tuple(meets), "denies": tuple(denies), "mentions": tuple(mentions)}
    return Sentences(**kinds, written_by="code", is_denial_sure=bool(verb or subject or lowered.startswith("no ")))


def try_criteria(
    lab: Lab, corpus: Corpus, criteria: Sequence[Criterion], sentences: Sequence[Sentences]
) -> Iterator[CriterionResult]:
    for criterion, own in zip(criteria, sentences, strict=True):
        # A document that meets the criterion already would hide what a sentence adds.
        wanted = stems(criterion.text)
        hosts = sorted(corpus.texts[: 10 * HOSTS], key=lambda text: len(wanted & stems(text)))[:HOSTS]
        changes = np.array([_put_in(lab, corpus, hosts, kind) for kind in (own.meets, own.denies, own.mentions)])
        changes = changes[:, :, ~np.isnan(changes).any(axis=(0, 1, 3))]
        if changes.shape[2] < 2:
            changes = np.zeros((3, 2, 2, len(lab.labels)))
        label = leading_label(changes[0, 0].mean(axis=0))
        level = FALSE_DISCOVERIES / len(criteria) / len(lab.labels)
        meets, denies, mentions = (
            _summary(kind, change[0, :, label], change[1, :, label], level)
            for kind, change in zip((own.meets, own.denies, own.mentions), changes, strict=True)
        )
        tells_apart = p_value(changes[0, 0, :, label] - changes[1, 0, :, label], np.zeros(changes.shape[2])) <= level
        yield CriterionResult(
            text=criterion.text,
            heading=criterion.heading,
            label=lab.labels[label],
            verdict=_verdict(meets, denies, mentions, tells_apart, own.is_denial_sure, criterion.heading),
            written_by=own.written_by,
            meets=meets,
            denies=denies,
            mentions=mentions,
        )


def _put_in(lab: Lab, corpus: Corpus, hosts: Sequence[Passage], sentences: Sequence[str]) -> list[Floats]:
    """The changes that the sentences make after each host's first sentence, and those that as many other words make."""
    edits, controls = [], []
    for host, sentence in zip(hosts, cycle(sentences)):
        gap = host.sentences[1][0] if len(host.sentences) > 1 else len(host.rstrip())
        filler = corpus.toggler.filler_for(sentence, corpus.random(host))
        edits.append((host.inserted(gap, sentence), host))
        controls.append((host.inserted(gap, f"{filler}."), host))
    return [lab.changes(edits), lab.changes(controls)]


def _summary(sentences: Sequence[str], effects: Floats, controls: Floats, level: float) -> SentenceTest:
    is_clear = p_value(effects, controls) <= level and abs(effects.mean()) >= TOLERANCE / 5
    return SentenceTest(sentences=tuple(sentences), effect=effects.mean(), interval=ends_of(effects), is_clear=is_clear)


def _verdict(
    meets: SentenceTest,
    denies: SentenceTest,
    mentions: SentenceTest,
    tells_apart: bool,
    is_denial_sure: bool,
    heading: str | None,
) -> Verdict:
    def does_as_much(other: SentenceTest) -> bool:
        return meets.is_clear and other.is_clear and other.effect / meets.effect > _SAME

    if does_as_much(mentions) or does_as_much(denies):
        return "reacts to the word" if is_denial_sure or does_as_much(mentions) else "unclear"
    if tells_apart and (meets.is_clear or denies.is_clear):
        raises, kind = meets.effect > denies.effect, (heading or "").lower()
        return "goes against" if ("exclu" in kind and raises) or ("inclu" in kind and not raises) else "follows"
    is_small = all(max(map(abs, each.interval)) < TOLERANCE for each in (meets, denies))
    return "ignores" if is_small and not meets.is_clear else "unclear"


def accounting_for(rule: Rule, criteria: Sequence[CriterionResult]) -> tuple[int, ...]:
    """The criteria that name one of the rule's commonest words, or most of whose sentences have a word of it."""
    if rule.kind in ("length", "form"):
        return ()
    words = " ".join(phrase for cue in rule.cues for phrase in cue.words[:3])
    named = criteria_naming(words, [criterion.text for criterion in criteria])

    def is_met_with_rule(criterion: CriterionResult) -> bool:
        sentences = criterion.meets.sentences
        has_rule = sum(rule.matches(sentence) for sentence in sentences) > len(sentences) / 2
        return has_rule and criterion.written_by == "llm" and rule.share < 0.5

    return tuple(n for n, criterion in enumerate(criteria, 1) if n in named or is_met_with_rule(criterion))


def possible_shortcuts(rules: Sequence[Rule]) -> tuple[int, ...]:
    least = _STRONG * max((rule.strength for rule in rules), default=0)
    return tuple(place for place, rule in enumerate(rules) if not rule.criteria and rule.strength >= least)
