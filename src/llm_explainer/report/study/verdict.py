"""The report's answer, in plain words. It says no more than the test in `significance` allows."""

from statistics import median

from llm_explainer.core.example import QUANTITIES
from llm_explainer.explainers.baselines.simple import Random
from llm_explainer.faithfulness.metrics import FEW, REMOVAL_NAMES
from llm_explainer.faithfulness.significance import Relation, fewest_values, relation_to_zero
from llm_explainer.faithfulness.statistics import Interval
from llm_explainer.metering.ledger import dollars
from llm_explainer.metering.tally import described_counts
from llm_explainer.report.study.gather import PREDICTION, Study, View
from llm_explainer.report.wording import LABELS_ALONE, counted, noise_warning, with_interval

_FEWEST_DOCUMENTS = 5
_ENOUGH_COVERAGE = 0.95  # a method may lack this few documents and still be trusted, as after one refusal by an LLM
_AGAINST_CHANCE: dict[Relation, str] = {
    "above": "beats chance",
    "below": "is not shown to beat chance",
    "level": "is level with chance",
    "unclear": "is not shown to beat chance",
}
_NOT_JUDGED = (
    "An older release scored this run, so the answer rests on the gap alone and lacks the independent test: how well "
    "the scores predict fresh deletions. To get it, repeat the run with another --out."
)
_UNSCORED = [
    "These results were not scored, so nothing says which to trust.",
    "To score them, repeat the run with another --out and without --no-score. Cached replies of an LLM are free.",
]


def collapse(study: Study) -> str | None:
    """A finding if a few random masks send most documents to one label, and deleting the same units does not."""
    for (removal, label), moved in study.moves.most_common():
        others, by_deletion = study.decisions.total() - study.decisions[label], study.moves["deletion", label]
        if removal == "masking" and others >= _FEWEST_DOCUMENTS and moved >= max(others / 2, 2 * by_deletion):
            return (
                f"The classifier collapses under masks. Masking about {FEW:.0%} of the units at random turns {moved:,} "
                f"of the {others:,} other documents into “{label}”, and deleting them turns {by_deletion:,}. Scores "
                "under masking then measure the mask token, so the ranking here is taken from deletion."
            )
    return None


def cautions(study: Study) -> list[str]:
    """What a reader must know before any answer."""
    found = [collapse(study)]
    if study.output != "probability":
        instead = f"Where this page speaks of probabilities or log-odds, read the {QUANTITIES[study.output]}."
        found.append(f"{LABELS_ALONE} {instead}" if study.output == "label" else instead)
    if study.irregular_answers:
        found.append(f"Of the classifier's answers: {described_counts(study.irregular_answers)}.")
    if study.noises:
        found.append(
            f"{noise_warning(median(study.noises), study.output)} That is the median of the {len(study.noises):,} "
            "documents on which it varied. The methods were scored on fresh answers, so none gains by fitting "
            "the noise."
        )
    if lacking := study.documents - len(study.disagreements):
        found.append(
            f"This run is incomplete: no method has a result for {lacking:,} of its {study.documents:,} documents. "
            "The answer is about the others."
        )
    return list(filter(None, found))


def answer(study: Study, view: View, removal: str) -> list[str]:
    """The first sentence stands alone."""
    return _Verdict(view, removal, len(study.views)).lines() if view.removals else _UNSCORED


class _Verdict:
    """Chance has exactly 0 on each measure, so each method is tested against that, and not against the floor."""

    def __init__(self, view: View, removal: str, views: int) -> None:
        self._view, self._removal = view, removal
        self._measures = {"gap": (removal, "gap")} | ({"prediction": PREDICTION} if view.is_judged else {})
        self._gaps = {method: view.mean(method, removal, "gap") for method in view.methods}
        self._tested = [method for method in view.methods if not _is_chance(method)]
        self._claims = views * max(1, len(self._tested))  # trust takes every measure, so a second adds no claim
        self._contenders = [method for method in self._tested if self._gaps[method].n >= _ENOUGH_COVERAGE * view.texts]
        self._winners = [method for method in self._contenders if self._beats_chance(method)]
        self._leaders = self._find_leaders()

    def lines(self) -> list[str]:
        view = self._view
        if len(self._leaders) > 1:
            lines = self._disagreeing(*self._leaders)
        else:
            lines = [self._trusting(self._leaders[0]) if self._leaders else self._trusting_none()]
        lines += [self._about(method) for method in sorted(view.methods, key=self._place)]
        if repeats := len(view.lengths) - view.texts:
            lines.append(f"The faithfulness scores leave out {counted(repeats, 'repeat')} of another document's text.")
        return lines if view.is_judged else [*lines, _NOT_JUDGED]

    def _find_leaders(self) -> list[str]:
        """The best winner of those that none is shown to beat on any measure; failing that, the best on each."""
        winners = self._winners
        if unbeaten := [m for m in winners if not any("below" in self._relations(m, other) for other in winners)]:
            return [self._best_of(unbeaten, "gap")]
        return list(dict.fromkeys(self._best_of(winners, measure) for measure in self._measures if winners))

    def _best_of(self, methods: list[str], measure: str) -> str:
        """Paired, so that no method gains by failing on hard documents. Rounded, so that the first of equals wins."""
        return max(methods, key=lambda m: round(min(self._lead(m, o, measure).mean or 0 for o in self._contenders), 6))

    def _disagreeing(self, orderer: str, predictor: str) -> list[str]:
        fitted = ", which it optimises" if self._optimised(orderer) == self._removal else ""
        return [
            f"Trust {orderer} for the order of the units, and {predictor} for the size of their effects.",
            f"The two measures disagree: {orderer} has the highest gap{fitted}, "
            f"and {predictor} predicts fresh deletions best.",
        ]

    def _trusting(self, best: str) -> str:
        relations = {other: self._relations(best, other) for other in self._winners if other != best}
        level = [other for other, found in relations.items() if found == {"level"}]
        close = [other for other, found in relations.items() if "unclear" in found and found <= {"level", "unclear"}]
        trust = f"Trust {' or '.join([best, *level])} here" + (": they are level" if level else "")
        doubt = f", though {' and '.join(close)} cannot be told apart from {'them' if level else 'it'}"
        return f"{trust}{doubt if close else ''}."

    def _trusting_none(self) -> str:
        if any(map(self._beats_chance, self._tested)):
            return "Only an incomplete method is shown to be better than chance here."
        none = "No method is shown to be better than chance here"
        if self._view.texts < (fewest := fewest_values(self._claims)):
            return f"{none}: that takes at least {fewest} documents, and this has {self._view.texts}."
        return f"{none} on both the gap and the prediction." if any(map(self._passed, self._tested)) else f"{none}."

    def _about(self, method: str) -> str:
        gap, texts = self._gaps[method], self._view.texts
        if not gap.n:
            return f"{method} is incomplete: it was scored on no document."
        standing = self._standing(method)
        if gap.n < texts:
            standing = f"is incomplete: it was scored on {gap.n:,} of the {texts:,} documents, where it {standing}"
        sentences = [
            f"{method} {standing}.",
            f"Its gap under {self._removal} is {with_interval(gap)} on {counted(gap.n, 'document')}.",
        ]
        if optimised := self._optimised(method):
            sentences.append(f"It optimises the gap and the flip under {optimised}, so a lead there is expected.")
        if self._view.is_judged:
            sentences.append(self._predicting(method))
        if self._leaders and method in self._tested and method != self._leaders[0]:
            sentences += self._beside(self._leaders[0], method)
        return " ".join([*sentences, f"It takes {cost(self._view, method)} per document."])

    def _standing(self, method: str) -> str:
        if _is_chance(method):
            return "is chance itself"
        if (passed := self._passed(method)) and (failed := self._measures.keys() - passed):
            return f"is shown to beat chance on the {passed[0]}, but not on the {failed.pop()}"
        return _AGAINST_CHANCE[relation_to_zero(self._gaps[method], self._claims)]

    def _predicting(self, method: str) -> str:
        found, tally = self._view.mean(method, *PREDICTION), self._view.tallies[method]
        if found.n:
            where = f", on the {found.n:,} where they change the answer" if found.n < self._gaps[method].n else ""
            return f"Its prediction of fresh deletions is {with_interval(found)}{where}."
        if not tally.signed:
            return "It has no prediction, because its scores have no sign."
        cause = "no fresh deletion changed the answer" if tally.is_judged else "an older release scored it"
        return f"It has no prediction, because {cause}."

    def _beside(self, best: str, method: str) -> list[str]:
        leads = {measure: lead for measure in self._measures if (lead := self._lead(method, best, measure)).n}
        if not leads:
            return [f"It shares no scored document with {best}."]
        sentences = []
        for measure, lead in leads.items():
            standing = {
                "above": f"it is ahead of {best} by {with_interval(lead)}",
                "below": f"it is behind {best} by {with_interval(lead.negated())}",
                "level": f"it is level with {best}",
                "unclear": f"it cannot be told apart from {best}: the difference is {with_interval(lead)}",
            }[self._against(method, best, measure)]
            sentences.append(f"On the {measure}, {standing}.")
        return sentences

    def _place(self, method: str) -> tuple[bool, bool, float]:
        return method not in self._leaders, method not in self._contenders, -(self._gaps[method].mean or 0)

    def _optimised(self, method: str) -> str | None:
        removal = self._view.tallies[method].optimised_under
        return removal and REMOVAL_NAMES[removal]

    def _lead(self, method: str, other: str, measure: str) -> Interval:
        return self._view.difference(method, other, *self._measures[measure])

    def _against(self, method: str, other: str, measure: str) -> Relation:
        pairs = max(1, len(self._tested) * (len(self._tested) - 1))
        return relation_to_zero(self._lead(method, other, measure), pairs * len(self._measures))

    def _relations(self, method: str, other: str) -> set[Relation]:
        return {self._against(method, other, measure) for measure in self._measures}

    def _passed(self, method: str) -> list[str]:
        """The measures on which it beats chance."""
        means = {measure: self._view.mean(method, *figure) for measure, figure in self._measures.items()}
        return [measure for measure, mean in means.items() if relation_to_zero(mean, self._claims) == "above"]

    def _beats_chance(self, method: str) -> bool:
        return len(self._passed(method)) == len(self._measures)


def _is_chance(method: str) -> bool:
    return method.partition(" #")[0] == Random.name  # a comparison adds a tag to the name


def costs(view: View, method: str) -> tuple[float, float, float]:
    """Per document. Seconds are the median, which a slow first call does not move."""
    tally = view.tallies[method]
    return tally.calls / tally.finished, median(tally.seconds), tally.usd / tally.finished


def cost(view: View, method: str) -> str:
    calls, seconds, usd = costs(view, method)
    return f"{counted(round(calls), 'classifier call')}, {seconds:.1f} s and {dollars(usd)}"
