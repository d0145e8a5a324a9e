"""How good the edits and predictions on one text were. These are the figures that a prompt can change."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from llm_explainer.core.explanation import Explanation, Unit
from llm_explainer.core.findings import Change, TriedEdit

LARGE_EDIT = 5  # words; what a larger edit does is no test of understanding
_STRONG = 0.25  # of the largest score, from which a unit counts as one that the search found


class EditMeasures(NamedTuple):
    """`edits` is one over the words of the smallest natural flip that was foreseen, plus the `foresight`."""

    edits: float
    flipped: float
    size: float | None
    foresight: float


def measure_edits(result: Explanation) -> EditMeasures | None:
    if not (edits := result.findings and result.findings.edits):
        return None
    foreseen = [e.words for e in edits.tried if e.expected == e.outcome == "flips" and edits.flip and not e.withdrawn]
    skill = foresight(edits.tried, result.units)
    credit = 1 / min(foreseen) if foreseen else 0
    return EditMeasures(credit + skill, float(bool(edits.flip)), edits.flip.words if edits.flip else None, skill)


def foresight(tried: Sequence[TriedEdit], units: Sequence[Unit]) -> float:
    """The share of right predictions, less that of always guessing the outcome that came most often.

    Right predictions that were obvious are left out. Wrong ones always count, also if the edit was withdrawn.
    """
    largest = max((abs(unit.score or 0) for unit in units), default=0)
    strong = [unit for unit in units if unit.score and abs(unit.score) >= _STRONG * largest]
    counted = [
        edit
        for number, edit in enumerate(tried)
        if edit.expected != edit.outcome or not _is_obvious(edit, tried[:number], strong)
    ]
    if not counted:
        return 0.0
    right, likeliest = sum(e.expected == e.outcome for e in counted), max(Counter(e.outcome for e in counted).values())
    return (right - likeliest) / len(counted)


def _is_obvious(edit: TriedEdit, earlier: Sequence[TriedEdit], strong: Sequence[Unit]) -> bool:
    def touches(place: Change | Unit) -> bool:
        return any(_touch(change, place) for change in edit.changes)

    is_repeat = any(other.outcome == edit.outcome and all(map(touches, other.changes)) for other in earlier)
    return edit.words > LARGE_EDIT or is_repeat or (edit.outcome == "same" and not any(map(touches, strong)))


def _touch(first: Change, second: Change | Unit) -> bool:
    """An insertion touches the words on both sides of it."""
    gap = max(first.start, second.start) - min(first.end, second.end)
    return first.segment == second.segment and (gap < 0 if first.text and second.text else gap <= 1)
