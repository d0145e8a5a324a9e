"""One side's figures in a comparison, case by case, and how they stand against the reference's."""

import difflib
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from llm_explainer.core.explanation import ConversationSummary
from llm_explainer.faithfulness.statistics import interval_of
from llm_explainer.runs.comparison import Figure, Move, Standing
from llm_explainer.runs.options import Metric

_MOVES = 5


class Scored(NamedTuple):
    """One result. A measure that it lacks is None, or absent."""

    values: Mapping[Metric, float | None]
    conversation: ConversationSummary | None
    missing_scores: int = 0


class Tally:
    """`files` are those of the scheme `identity`, and `measures` are tallied beside the `metric`."""

    def __init__(
        self, name: str, metric: Metric, measures: Sequence[Metric], identity: str = "", files: Mapping[str, str] = {}
    ) -> None:
        self.name, self._metric, self._identity, self._files = name, metric, identity, files
        self._values: dict[Metric, dict[str, float]] = {measure: {} for measure in measures}  # the mean over repeats
        self._spreads: list[float] = []
        self._costs: list[float] = []
        self._failed = self._missing = self._requests = self._corrections = 0

    def add(self, case: str, repeats: Sequence[Scored | None]) -> None:
        results = [result for result in repeats if result]
        for result in results:
            self._missing += result.missing_scores
            self._costs.append(result.conversation.uncached_usd if result.conversation else 0)
            if talk := result.conversation:
                self._requests += talk.requests
                self._corrections += talk.corrections
        for measure, by_case in self._values.items():
            if values := [value for result in results if (value := result.values.get(measure)) is not None]:
                by_case[case] = fmean(values)
            if measure == self._metric:
                self._failed += len(repeats) - len(values)
                self._spreads += [stdev(values)] if len(values) > 1 else []

    def against(self, reference: "Tally") -> Standing:
        measures = {
            measure: Figure(
                value=interval_of(values.values()),
                difference=interval_of(move.change for move in self._moves(reference, measure)),
            )
            for measure, values in self._values.items()
        }
        return Standing(
            name=self.name,
            **dict(measures[self._metric]),
            measures=measures,
            unscored=self._failed,
            lost=len(reference._values[self._metric].keys() - self._values[self._metric].keys()),
            missing_scores=self._missing,
            usd_per_document=fmean(self._costs) if self._costs else None,
            correction_rate=self._corrections / self._requests if self._requests else None,
            repeat_spread=fmean(self._spreads) if self._spreads else None,
            prompt_diff=self._diff(reference),
            moved_most=tuple(move for move in self._moves(reference, self._metric)[:_MOVES] if move.change),
        )

    def _moves(self, reference: "Tally", measure: Metric) -> list[Move]:
        """The largest first."""
        own, others = self._values[measure], {} if reference is self else reference._values[measure]
        moves = [Move(id=case, reference=others[case], value=value) for case, value in own.items() if case in others]
        return sorted(moves, key=lambda move: -abs(move.change))

    def _diff(self, old: "Tally") -> str:
        lines: list[str] = []
        for file in sorted(old._files.keys() | self._files.keys()) if old._files and self._files else ():
            before, after = (side._files.get(file, "").splitlines() for side in (old, self))
            names = f"{old._identity}/{file}", f"{self._identity}/{file}"
            lines += difflib.unified_diff(before, after, *names, n=1, lineterm="")
        return "\n".join(lines)
