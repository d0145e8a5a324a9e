"""The user's own units, and parts of a text that are held fixed. What is no unit is never removed."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import regex

from llm_explainer.classifiers.segmentation import SPACED_LETTER, Range, segment
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import InputError
from llm_explainer.core.example import NO_UNIT, SEGMENTS, Example, Span, TextInput, check_unit_count

SLOT = "{}"
_NOT_IN_A_WORD = rf"(?!(?<={SPACED_LETTER}){SPACED_LETTER})"
_CLASS_OR_ESCAPE = regex.compile(r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\\.", regex.DOTALL)
_WORD_CHARACTERS = r"\pL\pM\pN_"


def encode_with_own_units(classifier: Classifier, source: TextInput) -> Example:
    """The classifier cuts the text as finely as it can, and its pieces are then dealt out to the wanted units."""
    if not source.parts and not source.fixed:
        return classifier.encode(source)
    free = _free_ranges(source)  # first, so that a mistake costs no call
    example = classifier.encode(source.model_copy(update={"unit": "token", "parts": None, "fixed": ()}))
    if example.classifier.substitutes:
        raise InputError(f"{example.classifier.name} takes no text, so it has no parts")
    kind = example.source.unit if source.unit == "token" else source.unit
    if source.parts:
        wanted = free
    elif kind == "token":
        wanted = [[(u.start, u.end) for u in example.units if u.segment == n and _within(u, free[n])] for n in (0, 1)]
    else:
        texts = zip(source.segments, free, strict=False)
        wanted = [[(a + c, a + d) for a, b in ranges for c, d in segment(text[a:b], kind)] for text, ranges in texts]
    units = [
        Span(text=text[start:end], start=start, end=end, segment=number)
        for number, text, ranges in zip(SEGMENTS, source.segments, wanted, strict=False)
        for start, end in _read_parts(example, number, ranges)
    ]
    if not units:
        raise InputError("no unit is left to explain: all that the classifier reads is held fixed")
    check_unit_count(len(units), kind)
    return _regrouped(example, units).model_copy(update={"source": source.model_copy(update={"unit": kind})})


def _within(unit: Span, ranges: Sequence[Range]) -> bool:
    return any(start <= unit.start and unit.end <= end for start, end in ranges)


def _read_parts(example: Example, number: int, ranges: Sequence[Range]) -> Iterator[Range]:
    read = [unit for unit in example.units if unit.segment == number]
    for start, end in ranges if read else ():
        start, end = max(start, read[0].start), min(end, read[-1].end)
        if start < end:
            yield start, end


def _regrouped(example: Example, units: Sequence[Span]) -> Example:
    starts, owners = [(unit.segment, unit.start) for unit in units], {NO_UNIT: NO_UNIT}
    for number, piece in enumerate(example.units if example.windows else ()):
        last = bisect_right(starts, (piece.segment, piece.end - 1)) - 1
        touches = last >= 0 and units[last].segment == piece.segment and units[last].end > piece.start
        owners[number] = last if touches else NO_UNIT  # a token that straddles two units goes to the second
    windows = [
        window.model_copy(update={"owners": tuple(map(owners.get, window.owners))}) for window in example.windows
    ]
    changes = {"units": tuple(units), "spellings": tuple(unit.text for unit in units), "windows": tuple(windows)}
    # The empty text that the classifier was asked about lacked the fixed parts too.
    spent = bool(example.emptied_logits and example.setup_calls)
    return example.model_copy(update=changes | {"emptied_logits": (), "setup_calls": example.setup_calls + spent})


def _free_ranges(source: TextInput) -> list[list[Range]]:
    """For each of two texts, the user's units, or else the stretches between the fixed parts."""
    held: list[list[Range]] = [[] for _ in SEGMENTS]
    for fixed in source.fixed:
        found = [_occurrences(fixed, text) for text in source.segments]
        if not any(found):
            raise InputError(f"the text does not have the fixed part {fixed[:80]!r}")
        held = [before + more for before, more in zip(held, [*found, []], strict=False)]
    parts = _own_parts(source) if source.parts else [[(0, len(text))] for text in source.segments]
    free = [list(_without(text, *pair)) for text, *pair in zip(source.segments, parts, held, strict=False)]
    return [*free, []]


def _occurrences(fixed: str, text: str) -> list[Range]:
    """Of a phrase, everywhere. Of a template, its pieces in order, with the last as late as it can be."""
    if SLOT not in fixed:
        whole_words = f"{_NOT_IN_A_WORD}{regex.escape(fixed.strip())}{_NOT_IN_A_WORD}"
        return [match.span() for match in regex.finditer(whole_words, text) if match[0]]
    pieces, found, position = [piece.strip() for piece in fixed.split(SLOT)], [], 0
    for number, piece in enumerate(pieces, 1):
        if (start := (text.rfind if number == len(pieces) else text.find)(piece, position)) < 0:
            return []
        found.append((start, position := start + len(piece)))
    return found


def _own_parts(source: TextInput) -> list[list[Range]]:
    if isinstance(source.parts, str):
        import re2  # which takes linear time on any pattern

        options = re2.Options()
        options.log_errors = False
        try:
            pattern = re2.compile(_CLASS_OR_ESCAPE.sub(_in_any_script, source.parts), options)
        except re2.error as error:
            raise InputError(f"--parts is no valid regular expression: {error.args[0].decode()}") from None
        matches = [[match.span() for match in pattern.finditer(text)] for text in source.segments]
        if not any(start < end for ranges in matches for start, end in ranges):
            raise InputError(f"--parts {source.parts[:80]!r} matches nothing in the text")
        return matches
    ranges: list[list[Range]] = [[] for _ in source.segments]
    number = position = 0
    for part in source.parts or ():
        while (start := source.segments[number].find(part, position)) < 0:
            number, position = number + 1, 0
            if number == len(ranges):
                raise InputError(f"the part {part[:80]!r} is not in the text, after the parts before it")
        ranges[number].append((start, position := start + len(part)))
    return ranges


def _in_any_script(found: regex.Match[str]) -> str:
    """RE2's word characters are ASCII's alone, and would cut "café" short."""
    if found[0].startswith("["):
        return regex.sub(r"\\.", lambda escape: _WORD_CHARACTERS if escape[0] == r"\w" else escape[0], found[0])
    return {r"\w": f"[{_WORD_CHARACTERS}]", r"\W": f"[^{_WORD_CHARACTERS}]"}.get(found[0], found[0])


def _without(text: str, ranges: Sequence[Range], held: Sequence[Range]) -> Iterator[Range]:
    """What is left of the ranges, less the white space at the edges of each piece."""
    is_held = bytearray(len(text) + 1)
    for start, end in held:
        is_held[start:end] = b"\1" * (end - start)
    for start, end in ranges:
        while (start := is_held.find(0, start, end)) >= 0:
            stop = end if (next_held := is_held.find(1, start, end)) < 0 else next_held
            if (piece := text[start:stop]).strip():
                yield stop - len(piece.lstrip()), start + len(piece.rstrip())
            start = stop
