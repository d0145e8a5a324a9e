"""How good the edits and predictions on one text were. These are the figures that a prompt can change."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from llm_explainer.core.explanation import Explanation, Unit
from llm_explainer.core.findings import Change, Outcome, TriedEdit
from llm_explainer.explainers.edits.changes import is_rewording

LARGE_EDIT = 5  # words; what a larger edit does is no test of understanding
_FEWEST_PREDICTIONS = 6  # that a share is taken of, or two easy ones would earn the most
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
    known: dict[Outcome, set[Unit]] = {"same": set()}  # the strong units that edits with each outcome have reworded
    counted = []
    for edit in tried:
        changes = [change for change in edit.changes if is_rewording(change)]
        touched = {unit for unit in strong if any(_touch(change, unit) for change in changes)}
        is_obvious = edit.words > LARGE_EDIT or (edit.outcome in known and touched <= known[edit.outcome])
        known.setdefault(edit.outcome, set()).update(touched)
        if edit.expected != edit.outcome or not is_obvious:
            counted.append(edit)
    likeliest = max(Counter(edit.outcome for edit in counted).values(), default=0)
    return (sum(edit.expected == edit.outcome for edit in counted) - likeliest) / max(len(counted), _FEWEST_PREDICTIONS)


def _touch(first: Change, second: Unit) -> bool:
    """An insertion touches the words on both sides of it."""
    gap = max(first.start, second.start) - min(first.end, second.end)
    return first.segment == second.segment and (gap < 0 if first.text else gap <= 1)
