"""One pass over a run's results, in memory that does not grow with its texts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby, product

import numpy as np
from pydantic import AliasPath, ConfigDict, Field

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import InputError, StorageError
from llm_explainer.core.example import Output, Removal, UnitKind
from llm_explainer.core.explanation import CURVE_POINTS, ByRemoval, Curves, Explanation, Metrics
from llm_explainer.core.records import Record, digest
from llm_explainer.faithfulness.metrics import figures_of
from llm_explainer.faithfulness.statistics import Interval, Moments, disagreement
from llm_explainer.report.study.definitions import Definitions
from llm_explainer.report.study.lexicon import Lexicon, phrase_effects, terms_of
from llm_explainer.runs.folder import MethodOutcome, RunFolder
from llm_explainer.runs.intake import Document

FLOOR = "random floor"
MAX_SCATTER_UNITS = 400_000
REMOVALS = ("masking", "deletion")
NORMALISED = ("comprehensiveness", "sufficiency", "gap")
PREDICTION = ("deletion", "prediction")
_FIGURES = [PREDICTION, *product(REMOVALS, Metrics.model_fields), *product(["normalised"], NORMALISED)]
_PLACES = {figure: place for place, figure in enumerate(_FIGURES)}
_NO_RANGE = 1e-6  # limits this close say only that the classifier ignores the text


@dataclass
class Tally:
    """What one method finished, lacks and cost."""

    signed: bool = True
    optimised_under: Removal | None = None
    is_judged: bool = False  # whether its scorer measured predictions, which version 1 did not
    failed: int = 0
    units: int = 0
    missing: int = 0
    positive: int = 0
    requests: int = 0
    corrections: int = 0
    calls: int = 0
    usd: float = 0.0
    seconds: list[float] = field(default_factory=list)

    @property
    def finished(self) -> int:
        return len(self.seconds)


@dataclass(frozen=True)
class Explained:
    """One document: an outcome or None for each method, and a row of scores in which NaN is none."""

    document: Document
    outcomes: Sequence[MethodOutcome | None]
    first: Explanation
    scores: Floats

    @property
    def results(self) -> list[Explanation | None]:
        return [outcome.explanation if outcome else None for outcome in self.outcomes]

    @property
    def signed(self) -> list[bool]:
        return [result is None or result.signed for result in self.results]


class View:
    """The documents of one target: all of them, or those that were classified correctly."""

    def __init__(self, target: str, correct_only: bool, methods: Sequence[str], output: Output) -> None:
        self.target, self.correct_only, self.methods, self.output = target, correct_only, methods, output
        self.rows = [*methods, FLOOR]
        count = len(self.rows)
        self._means, self._differences = Moments(count, len(_FIGURES)), Moments(count, count, len(_FIGURES))
        self._curves = Moments(count, len(Curves.model_fields), CURVE_POINTS)
        self.tallies = {method: Tally() for method in methods}
        self.lexicons: dict[str, Lexicon] = {}
        self.definitions = Definitions()
        self.phrases = Lexicon(1)
        self.lengths: list[int] = []
        self.labelled: list[tuple[bool, float, bool]] = []  # is the target, its probability, was right
        self.counts: Counter[str] = Counter()
        self._texts: set[str] = set()
        self._kept: list[Floats] = []
        self._kept_units, self.stride = 0, 1

    def mean(self, method: str, kind: str, metric: str) -> Interval:
        return self._means[self.rows.index(method), _PLACES[kind, metric]]

    def difference(self, first: str, second: str, kind: str, metric: str) -> Interval:
        """Paired, over the documents for which both have the metric."""
        return self._differences[self.rows.index(first), self.rows.index(second), _PLACES[kind, metric]]

    def curve(self, method: str, side: str) -> list[Interval]:
        place = self.rows.index(method), list(Curves.model_fields).index(side)
        return [self._curves[*place, point] for point in range(CURVE_POINTS)]

    @property
    def removals(self) -> list[str]:
        return [removal for removal in REMOVALS if self.mean(FLOOR, removal, "gap").n]

    @property
    def is_judged(self) -> bool:
        return any(tally.is_judged for tally in self.tallies.values())

    @property
    def texts(self) -> int:
        """The number of different ones."""
        return len(self._texts)

    def pairs(self) -> Iterator[tuple[str, str, Floats, Floats]]:
        """Each two methods' unit scores, from one in `stride` documents. Beside no sign, only a size can be set."""
        for (a, first), (b, second) in combinations(zip(self.methods, np.hstack(self._kept), strict=True), 2):
            if self.tallies[a].signed == self.tallies[b].signed:
                yield a, b, first, second
            elif self.tallies[a].signed:
                yield f"size of {a}", b, np.abs(first), second
            else:
                yield a, f"size of {b}", first, np.abs(second)

    def add(self, item: Explained, figures: Floats, curves: Floats, terms: dict[str, tuple[list[str], Floats]]) -> None:
        # The same text under another id gets the same figures, and is no further evidence.
        if (text := digest(item.first.text, item.first.pair)[:16]) not in self._texts:
            self._texts.add(text)
            self._means.add(figures)
            self._differences.add(figures[:, None] - figures[None])
            self._curves.add(curves)
        for kind, (names, values) in terms.items():
            self.lexicons.setdefault(kind, Lexicon(len(self.methods))).add(names, values)
        if effects := phrase_effects(item.results):
            self.phrases.add(list(effects), np.array([list(effects.values())]))
        self._keep(item.scores)
        document, first = item.document, item.first
        self.lengths.append(len(first.units))
        self.counts.update({"unread": bool(first.unread), "title_only": bool(document.title_only)})
        if scored := next((result.faithfulness for result in item.results if result and result.faithfulness), None):
            self.counts.update({"grid": scored.steps == "grid", "beam": bool(scored.limits and scored.limits.beam)})
            self.counts["shared_floor"] += scored.version == 1
        if document.label is not None:
            self.labelled.append((document.label == first.target, first.probability, is_correct(document, first)))
        for outcome in filter(None, item.outcomes):
            self._tally(outcome)

    def _keep(self, scores: Floats) -> None:
        if len(self.lengths) % self.stride == 0:
            self._kept.append(scores)
            self._kept_units += scores.shape[1]
        if self._kept_units > MAX_SCATTER_UNITS:
            self._kept, self.stride = self._kept[::2], 2 * self.stride
            self._kept_units = sum(kept.shape[1] for kept in self._kept)

    def _tally(self, outcome: MethodOutcome) -> None:
        tally, result = self.tallies[outcome.method], outcome.explanation
        if result is None:
            tally.failed += 1
            return
        tally.signed, tally.optimised_under = result.signed, result.optimised_under
        tally.is_judged |= bool(result.faithfulness and result.faithfulness.version > 1)
        tally.units += len(result.units)
        tally.missing += result.signs.missing
        tally.positive += result.signs.positive
        tally.calls += result.classifier_calls
        tally.seconds.append(outcome.seconds)
        if talk := result.conversation:
            tally.requests += talk.requests
            tally.corrections += talk.corrections
            tally.usd += talk.uncached_usd
            self.definitions.add(outcome.method, talk.answers)


def is_correct(document: Document, result: Explanation) -> bool:
    if result.classifier.activation == "sigmoid":
        return (document.label == result.target) == (result.predicted == result.target)
    return document.label == result.predicted


class _Facts(Record):
    """What the report shows of a run's facts."""

    model_config = ConfigDict(extra="ignore")
    classifier: str = Field(validation_alias=AliasPath("about", "classifier"))
    unit: UnitKind = Field(validation_alias=AliasPath("settings", "unit"))
    target: str | None = Field(validation_alias=AliasPath("settings", "target"))
    threshold: float | None = Field(None, validation_alias=AliasPath("settings", "threshold"))
    notes: tuple[str, ...] = Field((), validation_alias=AliasPath("sample", "notes"))


class Study:
    def __init__(self, folder: RunFolder) -> None:
        self.facts = _Facts.checked(folder.facts(), f"{folder.path} is damaged")
        self.methods = folder.methods(failed_too=True)
        self.documents = folder.count_documents()
        self.views: dict[tuple[str, bool], View] = {}
        self.labels: Sequence[str] = ()
        self.output: Output = "probability"
        self.irregular_answers: Counter[str] = Counter()
        self.noises: list[float] = []  # of the documents on which the classifier's answers varied
        self.errors: Counter[tuple[str, str]] = Counter()
        self.decisions: Counter[str] = Counter()
        self.moves: Counter[tuple[str, str]] = Counter()  # to a label after a few random removals, by removal
        self.disagreements: list[tuple[float | None, str]] = []
        for document, group in groupby(folder.outcomes(), key=lambda pair: pair[0]):
            outcomes = {outcome.method: outcome for _, outcome in group}
            self.errors.update((o.method, o.error[:200]) for o in outcomes.values() if o.error)
            if item := explained(document, [outcomes.get(method) for method in self.methods]):
                self._add(item)
        if not self.views:
            raise InputError(f"{folder.path} has no finished result yet")

    def _add(self, item: Explained) -> None:
        first, scored = item.first, [figures_of(result) if result else None for result in item.results]
        self.labels, self.output = first.classifier.labels, first.classifier.output
        self.irregular_answers.update(sum((Counter(r.irregular_answers) for r in item.results if r), Counter()))
        self.noises += [first.noise] if first.noise else []
        shared = next(filter(None, scored), None)
        rows: list[ByRemoval | None] = [*scored, shared.random_floor if shared else None]
        figures = np.array([_figures(row) for row in rows], dtype=float)
        if shared and shared.limits:
            _normalise(figures, "masking" if shared.masking else "deletion", shared.limits.lower, shared.limits.upper)
        curves = np.array([[_line(row, side) for side in Curves.model_fields] for row in rows], dtype=float)
        terms = terms_of(first, item.scores)
        correct = item.document.label is not None and is_correct(item.document, first)
        for key in [(first.target, False), *([(first.target, True)] if correct else [])]:
            if key not in self.views:
                self.views[key] = View(*key, self.methods, self.output)
            self.views[key].add(item, figures, curves, terms)
        self.disagreements.append((disagreement(item.scores, item.signed), item.document.id))
        if shared:
            self.decisions[first.predicted] += 1
            for removal, labels in shared.after_few.items():
                winner = max(labels, key=lambda label: (labels[label], label == first.predicted))
                self.moves[removal, winner] += winner != first.predicted


def explained(document: Document, outcomes: Sequence[MethodOutcome | None]) -> Explained | None:
    results = [outcome.explanation if outcome else None for outcome in outcomes]
    if (first := next(filter(None, results), None)) is None:
        return None
    if any(result and len(result.units) != len(first.units) for result in results):
        raise StorageError(f"the stored results of document {document.id!r} are damaged: their units differ")
    scores = np.array([result.scores if result else [None] * len(first.units) for result in results], dtype=float)
    return Explained(document, outcomes, first, scores)


def _figures(row: ByRemoval | None) -> list[float | None]:
    return [getattr(row if (k, name) == PREDICTION else getattr(row, k, None), name, None) for k, name in _FIGURES]


def _line(row: ByRemoval | None, side: str) -> Sequence[float | None]:
    return (getattr(row.curves, side) if row else None) or [None] * CURVE_POINTS


def _normalise(figures: Floats, removal: str, lower: float, upper: float) -> None:
    """A beam search can miss the best order, so the limits widen to any order that a method found."""
    raw = figures[:, [_PLACES[removal, name] for name in NORMALISED[:2]]]
    lower, upper = min(lower, np.nanmin(raw)), max(upper, np.nanmax(raw))
    if upper - lower > _NO_RANGE:
        scaled = (raw - lower) / (upper - lower)
        figures[:, -len(NORMALISED) :] = np.column_stack([scaled, scaled[:, 0] - scaled[:, 1]])
