"""Whether a mean over documents is above, below or level with zero. Every verdict rests on this one test.

By chance alone, each document's value is as likely to have either sign: reversing a random order negates its gap, and
swapping two equal methods negates their difference. For any such values, however few and however distributed,

    P(sum(x) / sqrt(sum(x^2)) >= z) <= 3.18 P(N(0, 1) >= z)        (Bentkus and Dzindzalieta 2015)

A t-test has no such bound: two documents that happen to agree give it no variance, and so certainty.
"""

from math import ceil, sqrt
from statistics import NormalDist
from typing import Literal

from llm_explainer.faithfulness.statistics import Interval

FALSE_VERDICTS = 0.05  # the most that chance may yield, over all the claims of one kind that could be made
NEGLIGIBLE = 0.0005  # it is shown as 0.000
_BOUND = 3.18

Relation = Literal["above", "below", "level", "unclear"]


def relation_to_zero(value: Interval, claims: int) -> Relation:
    """`claims` counts all that were open to be made. A comparison that could go either way is two."""
    if value.mean is None:
        return "unclear"
    if all(abs(end) < NEGLIGIBLE for end in value[:3] if end is not None):
        return "level"
    total = abs(value.mean) * value.n
    if abs(value.mean) < NEGLIGIBLE or total < _critical(claims) * sqrt(value.squares + total**2 / value.n):
        return "unclear"
    return "above" if value.mean > 0 else "below"


def fewest_values(claims: int) -> int:
    """With fewer, not even perfect agreement passes the test."""
    return ceil(_critical(claims) ** 2)


def _critical(claims: int) -> float:
    return -NormalDist().inv_cdf(FALSE_VERDICTS / claims / _BOUND)
