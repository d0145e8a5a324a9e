"""The report's answer, in plain words. It says no more than the test in `significance` allows."""

from statistics import median

from llm_explainer.explainers.baselines.simple import Random
from llm_explainer.faithfulness.metrics import FEW
from llm_explainer.faithfulness.significance import Relation, fewest_values, relation_to_zero
from llm_explainer.faithfulness.statistics import Interval
from llm_explainer.metering.ledger import dollars
from llm_explainer.report.study.gather import Study, View
from llm_explainer.report.wording import counted, noise_warning, with_interval

_FEWEST_DOCUMENTS = 5
_ENOUGH_COVERAGE = 0.95  # a method may lack this few documents and still be trusted, as after one refusal by an LLM
_AGAINST_CHANCE: dict[Relation, str] = {
    "above": "beats chance",
    "below": "is not shown to beat chance",
    "level": "is level with chance",
    "unclear": "is not shown to beat chance",
}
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
    if study.noises:
        found.append(
            f"{noise_warning(median(study.noises))} That is the median of the {len(study.noises):,} documents on "
            "which it varied. The methods were scored on fresh answers, so none gains by fitting the noise."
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
    """Chance has a gap of exactly 0, so each method is tested against that, and not against the floor's few draws."""

    def __init__(self, view: View, removal: str, views: int) -> None:
        self._view, self._removal = view, removal
        self._gaps = {method: view.mean(method, removal, "gap") for method in view.methods}
        self._tested = [method for method in view.methods if not _is_chance(method)]
        self._claims = views * max(1, len(self._tested))
        self._contenders = [method for method in self._tested if self._gaps[method].n >= _ENOUGH_COVERAGE * view.texts]
        self._winners = [method for method in self._contenders if self._against_chance(method) == "above"]
        self._best = max(self._winners, key=self._worst_lead, default=None)

    def lines(self) -> list[str]:
        view, best = self._view, self._best
        lines = [self._trusting(best) if best else self._trusting_none()]
        lines += [self._about(method) for method in sorted(view.methods, key=self._place)]
        if repeats := len(view.lengths) - view.texts:
            lines.append(f"The faithfulness scores leave out {counted(repeats, 'repeat')} of another document's text.")
        return lines

    def _trusting(self, best: str) -> str:
        relations = {other: self._against(best, other) for other in self._winners if other != best}
        level = [other for other, found in relations.items() if found == "level"]
        close = [other for other, found in relations.items() if found == "unclear"]
        trust = f"Trust {' or '.join([best, *level])} here" + (": they are level" if level else "")
        doubt = f", though {' and '.join(close)} cannot be told apart from {'them' if level else 'it'}"
        return f"{trust}{doubt if close else ''}."

    def _trusting_none(self) -> str:
        if any(self._against_chance(method) == "above" for method in self._tested):
            return "Only an incomplete method is shown to be better than chance here."
        none = "No method is shown to be better than chance here"
        if self._view.texts < (fewest := fewest_values(self._claims)):
            return f"{none}: that takes at least {fewest} documents, and this has {self._view.texts}."
        return f"{none}."

    def _about(self, method: str) -> str:
        gap, texts = self._gaps[method], self._view.texts
        if not gap.n:
            return f"{method} is incomplete: it was scored on no document."
        is_rival = method in self._tested and method != self._best
        standing = "is chance itself" if _is_chance(method) else _AGAINST_CHANCE[self._against_chance(method)]
        if gap.n < texts:
            standing = f"is incomplete: it was scored on {gap.n:,} of the {texts:,} documents, where it {standing}"
        sentences = [
            f"{method} {standing}.",
            f"Its gap under {self._removal} is {with_interval(gap)} on {counted(gap.n, 'document')}.",
            *([self._beside(self._best, method)] if self._best and is_rival else []),
            f"It takes {cost(self._view, method)} per document.",
        ]
        return " ".join(sentences)

    def _beside(self, best: str, method: str) -> str:
        if not (lead := self._lead(best, method)).n:
            return f"It shares no scored document with {best}."
        return {
            "above": f"It is behind {best} by {with_interval(lead)}.",
            "below": f"On the documents that they share, it is ahead of {best} by {with_interval(lead.negated())}.",
            "level": f"It is level with {best}.",
            "unclear": f"It cannot be told apart from {best}: the difference is {with_interval(lead.negated())}.",
        }[self._against(best, method)]

    def _place(self, method: str) -> tuple[bool, bool, float]:
        return method != self._best, method not in self._contenders, -(self._gaps[method].mean or 0)

    def _worst_lead(self, method: str) -> float:
        """Paired, so that no method gains by failing on hard documents. Rounded, so that the first of equals wins."""
        return round(min(self._lead(method, other).mean or 0 for other in self._contenders), 6)

    def _lead(self, method: str, other: str) -> Interval:
        return self._view.difference(method, other, self._removal, "gap")

    def _against(self, method: str, other: str) -> Relation:
        return relation_to_zero(self._lead(method, other), len(self._tested) * (len(self._tested) - 1))

    def _against_chance(self, method: str) -> Relation:
        return relation_to_zero(self._gaps[method], self._claims)


def _is_chance(method: str) -> bool:
    return method.partition(" #")[0] == Random.name  # a comparison adds a tag to the name


def costs(view: View, method: str) -> tuple[float, float, float]:
    """Per document. Seconds are the median, which a slow first call does not move."""
    tally = view.tallies[method]
    return tally.calls / tally.finished, median(tally.seconds), tally.usd / tally.finished


def cost(view: View, method: str) -> str:
    calls, seconds, usd = costs(view, method)
    return f"{counted(round(calls), 'classifier call')}, {seconds:.1f} s and {dollars(usd)}"
