"""The difference between two texts, as stretches to show with a little context."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

_PIECE = re.compile(r"\w+|\s+|.")
_CONTEXT = 24  # pieces on each side of a change, of which every other one is a space
_MOST_CHANGES = 5
_LONGEST_CHANGE = 300


class Stretch(NamedTuple):
    kind: Literal["same", "removed", "added", "skipped"]
    text: str


def changes(before: str, after: str) -> Iterator[Stretch]:
    """What is far from a change is skipped, and so is all after the first few changes."""
    old, new = _PIECE.findall(before), _PIECE.findall(after)
    steps, shown = SequenceMatcher(None, old, new, autojunk=len(old) > 3000).get_opcodes(), 0
    for number, (kind, start, end, new_start, new_end) in enumerate(steps):
        if kind == "equal":
            is_last = number == len(steps) - 1 or shown == _MOST_CHANGES
            head, tail = _CONTEXT * (number > 0), _CONTEXT * (not is_last)
            if end - start <= head + tail + _CONTEXT:
                yield Stretch("same", "".join(old[start:end]))
            else:
                yield Stretch("same", "".join(old[start : start + head]))
                yield Stretch("skipped", " … ")
                yield Stretch("same", "".join(old[end - tail : end]))
        elif (shown := shown + 1) > _MOST_CHANGES:
            yield Stretch("skipped", " … and further changes")
            return
        else:
            yield from _changed("removed", "".join(old[start:end]))
            yield from _changed("added", "".join(new[new_start:new_end]))


def _changed(kind: Literal["removed", "added"], text: str) -> Iterator[Stretch]:
    if text:
        visible = text if text.strip() else text.replace("\n", "↵\n")
        yield Stretch(kind, visible if len(visible) <= _LONGEST_CHANGE else f"{visible[:_LONGEST_CHANGE]} …")
