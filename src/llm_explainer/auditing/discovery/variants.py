"""The conditions that are always worth a try, and narrower ones that might say why a cue acts only sometimes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from llm_explainer.auditing.corpus import Corpus
from llm_explainer.auditing.discovery.screening import Screen
from llm_explainer.auditing.rules.conditions import Condition
from llm_explainer.auditing.rules.forms import FORMS
from llm_explainer.auditing.rules.passage import NUMBER, Passage, is_number
from llm_explainer.auditing.rules.patterns import PATTERNS

_EXTENTS = (
    *("sentence", "line", "2 sentences", "3 sentences", "word"),
    *(f"{count} words" for count in (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100, 150)),
    *(f"{share}%" for share in (10, 15, 20, 25, 33, 50)),
)
PLACES = ("start", "end", *(f"{side} {extent}" for extent in _EXTENTS for side in ("first", "last")))
_PAIR_PLACES = ("first text", "second text")
_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30)
_MOSTLY = 0.6
_OCCURRENCES = 4


def usual_suspects(corpus: Corpus) -> list[Condition]:
    """Those that some document has."""
    conditions = [
        *(Condition(pattern=pattern) for pattern in PATTERNS.values()),
        *(Condition(form=form) for form in FORMS),
        Condition(form="capital letter", where="start"),
        *(Condition(words=(mark,), where="end") for mark in ".!?"),
        Condition(words=(".", "!", "?"), where="end"),
        *(Condition(words=(mark,)) for mark, _ in corpus.frequencies.most_common(1000) if not mark[0].isalnum()),
    ]
    return [condition for condition in conditions if corpus.having(condition)]


def rarer_side(condition: Condition, corpus: Corpus) -> Condition:
    """ "No capital letter" says more than "a capital letter", which nearly every text has."""
    is_of_form = condition.kind == "form" or (condition.at_least > 1 and not condition.together_with)
    return (
        condition.changed(absent=not condition.absent)
        if is_of_form and corpus.share(condition) > _MOSTLY
        else condition
    )


def shared_affixes(screen: Screen) -> Iterator[Condition]:
    """Endings and beginnings that many of the strongest words share, and few others."""

    def affixes(words: Sequence[str]) -> Counter[str]:
        plain = [word.lower() for word in words if word.isascii() and word.isalpha()]
        endings = (rf"(?i)\b[a-z]+{word[-n:]}\b" for word in plain for n in (2, 3, 4) if len(word) > n)
        return Counter([*endings, *(rf"(?i)\b{word[:n]}[a-z]*" for word in plain for n in (2, 3, 5) if len(word) > n)])

    strong, every = affixes(screen.strongest()[:200]), affixes(list(screen.first))
    rates = {pattern: count**2 / every[pattern] for pattern, count in strong.items() if count >= 4}
    for pattern in sorted(rates, key=lambda pattern: -rates[pattern])[:4]:
        yield Condition(pattern=pattern)


def narrower(condition: Condition, texts: Sequence[Passage]) -> Iterator[Condition]:
    """The simplest first. `texts` are those in which the condition acted most."""
    for text in texts if not condition.form else ():
        for start, end in list(condition.occurrences(text))[:_OCCURRENCES]:
            yield from _around(condition, text, start, end)
    if not condition.where:
        places = (*_PAIR_PLACES, *PLACES) if len(texts[0].segments) > 1 else PLACES
        yield from (condition.changed(where=place) for place in places)
    yield from (condition.changed(at_least=count) for count in _COUNTS)


def _around(condition: Condition, text: Passage, start: int, end: int) -> Iterator[Condition]:
    """The phrases that hold this occurrence, its exact spelling, and its shape."""
    inside = [n for n, (a, b) in enumerate(text.spans) if a < end and start < b]
    for before, after in ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 1), (1, 2), (3, 0), (0, 3)):
        if inside and (first := inside[0] - before) >= 0 and (last := inside[-1] + after) < len(text.spans):
            typed = " ".join(text[text.spans[first][0] : text.spans[last][1]].split())
            if len(typed) > 100 or ". " in typed:
                continue
            phrase = Passage(typed)
            numbers = [span for span, token in zip(phrase.spans, phrase.tokens, strict=True) if is_number(token)]
            for words in (phrase.replaced(numbers, lambda _: NUMBER), typed):
                yield Condition(words=(words.lower(),), where=condition.where)
            if typed.isascii() and not typed.islower() and before + after < 2:
                yield from (Condition(pattern=_shape(typed, exact), where=condition.where) for exact in (True, False))


def _shape(typed: str, exact_letters: bool) -> str:
    def general(run: re.Match[str]) -> str:
        if run[0].isdigit():
            return r"\d+" if exact_letters else rf"\d{{{len(run[0])}}}"
        if exact_letters or not run[0].isalpha():
            return run[0] if run[0].isalpha() or run[0] == " " else rf"\{run[0]}"
        return "[A-Z]+" if run[0].isupper() else "[a-z]+"

    shape = re.sub(r"\d+|[A-Z]+|[a-z]+|.", general, re.sub(r"[^ -~]", "", typed) or "?")
    return (r"\b" if typed[0].isalnum() else "") + shape + (r"\b" if typed[-1].isalnum() else "")
