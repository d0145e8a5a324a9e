"""Minimal pairs: one text with a condition and without it, beside a control edit of the same size."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from llm_explainer.auditing.rules.conditions import Condition, Cue
from llm_explainer.auditing.rules.forms import FORMS
from llm_explainer.auditing.rules.passage import Passage
from llm_explainer.classifiers.segmentation import Range
from llm_explainer.core.example import MAX_CHARACTERS

_ATTEMPTS = 4
_PAST_THRESHOLD = 1.1  # a short text grows a little beyond a length, since a trained model's threshold is soft


class MinimalPair(NamedTuple):
    """The condition holds in `on` and not in `off`. The control's two texts differ as much, but not in that."""

    on: Passage
    off: Passage
    control_on: Passage
    control_off: Passage

    def inverted(self) -> "MinimalPair":
        return MinimalPair(self.off, self.on, self.control_off, self.control_on)


class Toggler:
    """`instances` gives strings that are a cue's occurrences, and `fillers` are ordinary words for controls.

    A control has other words in the same places. With `strict_controls`, a position's control is the same words
    elsewhere, and that of two things together is the same edit without the second thing.
    """

    def __init__(
        self, instances: Callable[[Cue], Sequence[str]], fillers: Sequence[str], *, strict_controls: bool = True
    ) -> None:
        self._instances, self._fillers, self._strict = instances, fillers, strict_controls

    def pair(self, condition: Condition, text: Passage, random: Random) -> MinimalPair | None:
        """None if this text cannot be switched, as when it is nothing but the rule's word."""
        for _ in range(_ATTEMPTS):
            pair = self._attempt(condition, text, random)
            if pair and all(each.is_readable and len(each) <= MAX_CHARACTERS for each in pair):
                on, off, control_on, control_off = map(condition.applies_to, pair)
                if on and not off and control_on == control_off:
                    return pair
        return None

    def switched(self, cue: Cue, text: Passage, wanted: bool, random: Random) -> Passage | None:
        if cue.holds(text) == wanted:
            return text
        pair = self._of_cue(cue, text, random)
        return pair and (pair.on if wanted else pair.off)

    def _attempt(self, condition: Condition, text: Passage, random: Random) -> MinimalPair | None:
        cues = random.sample(condition.cues, len(condition.cues))
        cue, *others = sorted(cues, key=lambda each: each.holds(text))  # what is missing comes first
        if not others:
            return self._of_cue(cue, text, random)
        if not (with_other := self.switched(others[0], text, True, random)):
            return None
        if not (pair := self._of_cue(cue, with_other, random)) or not self._strict:
            return pair
        seed = random.random()
        on, off = (self.switched(others[0], each, False, Random(seed)) for each in pair[:2])
        return pair._replace(control_on=on, control_off=off) if on and off else None

    def _of_cue(self, cue: Cue, text: Passage, random: Random) -> MinimalPair | None:
        if cue.absent or cue.shorter_than:
            opposite = cue.changed(absent=False, shorter_than=None)
            opposite = opposite.changed(longer_than=cue.shorter_than - 1) if cue.shorter_than else opposite
            return (pair := self._of_cue(opposite, text, random)) and pair.inverted()
        if cue.longer_than:
            return _of_length(cue, cue.longer_than, text)
        if cue.form:
            return _of_form(cue, cue.form, text, random)
        return self._taken_out(cue, text, random) if cue.holds(text) else self._put_in(cue, text, random)

    def _taken_out(self, cue: Cue, text: Passage, random: Random) -> MinimalPair | None:
        spans = _whole_words(text, _beyond_count(cue, text, random))
        off = text.without(spans)
        if not (cue.where and self._strict):
            control = text.replaced(spans, lambda words: f" {self.filler_for(words, random)} ")
            return MinimalPair(text, off, Passage(_single_spaced(control, text)), off)
        return self._moved(cue, text, off, " ".join(text[start:end] for start, end in spans), random)

    def _put_in(self, cue: Cue, text: Passage, random: Random) -> MinimalPair | None:
        if not (instances := self._instances(cue)):
            return None
        on = control = text
        gaps, added = gaps_in(text, cue.where), []
        if cue.pattern and random.random() < 0.5 and not cue.holds(text.inserted(gaps[len(gaps) // 2], instances[0])):
            gaps = [gaps[0], gaps[-1]]  # the pattern is tied to the start or the end
        missing = cue.at_least - len(list(cue.occurrences(text)))
        for gap in sorted(random.choices(gaps, k=missing), reverse=True):
            added.append(words := random.choice(instances))
            on, control = on.inserted(gap, words), control.inserted(gap, self.filler_for(words, random))
        if cue.where and self._strict:
            return self._moved(cue, on, text, " ".join(added), random)
        return MinimalPair(on, text, control, text)

    def _moved(self, cue: Cue, on: Passage, off: Passage, words: str, random: Random) -> MinimalPair | None:
        elsewhere = sorted(set(off.gaps()) - set(gaps_in(off, cue.where)))
        return MinimalPair(on, off, off.inserted(random.choice(elsewhere), words), off) if elsewhere else None

    def filler_for(self, words: str, random: Random) -> str:
        return " ".join(random.choices(self._fillers, k=max(1, len(words.split()))))


def gaps_in(text: Passage, place: str | None) -> list[int]:
    """Those of the text's gaps at which a word would be in that place."""
    gaps, (low, high) = text.gaps(), text.zone(place)
    if place in ("start", "end"):
        return [gaps[0 if place == "start" else -1]]
    inside = [gap for gap in gaps[:-1] if low <= gap < high]
    if place and place.startswith("last") and ("word" in place or "%" in place):
        return [*inside[1:], gaps[-1]]
    return inside or gaps[-1:]


def _single_spaced(edited: str, original: str) -> str:
    """Without the spaces that were put around a filler where there was one already."""
    edited = edited.replace("   ", " ").replace("  ", " ")
    return edited.strip(" ") if original == original.strip(" ") else edited


def _beyond_count(cue: Cue, text: Passage, random: Random) -> list[Range]:
    """The fewest occurrences without which too few are left."""
    spans = list(cue.occurrences(text))
    return sorted(random.sample(spans, len(spans) - cue.at_least + 1))


def _whole_words(text: Passage, spans: Sequence[Range]) -> list[Range]:
    """A pattern can match part of a word, and deleting only that would leave another word."""
    widened: list[Range] = []
    for start, end in spans:
        while start and text[start - 1 : start + 1].isalpha() and text[start - 1].isascii():
            start -= 1
        while end < len(text) and text[end - 1 : end + 1].isalpha() and text[end].isascii():
            end += 1
        if widened and start <= widened[-1][1]:
            start = widened.pop()[0]
        widened.append((start, end))
    return widened


def _of_form(cue: Cue, name: str, text: Passage, random: Random) -> MinimalPair | None:
    """The control changes the form in another way: spacing for case, and case for spacing."""
    form = FORMS[name]
    if cue.holds(text):
        on, off = text, text.replaced(spans := _beyond_count(cue, text, random), form.undo)
        count = len(spans)
    else:
        count = cue.at_least - len(list(cue.occurrences(text)))
        on, off = _made(name, text, text.zone(cue.where), count, random), text
    other = "double space" if form.undo in (str.lower, str.upper) else "capital letter"
    return MinimalPair(on, off, _made(other, off, (0, len(off)), count, random), off)


def _made(name: str, text: Passage, zone: Range, count: int, random: Random) -> Passage:
    sites = [match.span() for match in FORMS[name].site.finditer(text) if zone[0] <= match.start() < zone[1]]
    return text.replaced(sorted(random.sample(sites, min(count, len(sites)))), FORMS[name].make)


def _of_length(cue: Cue, threshold: int, text: Passage) -> MinimalPair | None:
    """The longer text is the shorter one with its own words repeated, so the two say the same.

    The control starts later in the longer one, and so has the repeated words without the length.
    """

    def fewest_words_beyond(source: Passage, start: int = 0) -> int:
        most = len(source.words)
        while not cue.holds(source.resized(most, start)) and most < 50 * threshold:
            most *= 2
        return bisect_left(range(most), True, 1, key=lambda words: cue.holds(source.resized(words, start)))

    if cue.holds(text):
        off = text.resized(fewest_words_beyond(text) - 1)
        on = off.resized(max(len(text.words), fewest_words_beyond(off)))
    else:
        off, on = text, text.resized(round(_PAST_THRESHOLD * fewest_words_beyond(text)))
    start = len(on.words) - len(off.words)
    return MinimalPair(on, off, off.resized(min(len(off.words), fewest_words_beyond(off, start) - 1), start), off)
