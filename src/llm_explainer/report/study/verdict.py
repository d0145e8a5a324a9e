"""The report's answer, in plain words."""

from statistics import median

from llm_explainer.faithfulness.metrics import FEW
from llm_explainer.metering.ledger import dollars
from llm_explainer.report.study.gather import FLOOR, Study, View
from llm_explainer.report.wording import with_interval

_FEWEST_DOCUMENTS = 5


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


def ranking(view: View, removal: str) -> list[str]:
    """By each method's worst paired gap against any other, so that none gains by failing on hard documents."""
    methods = [method for method in view.methods if view.mean(method, removal, "gap").n]

    def worst_lead(method: str) -> float:
        leads = (view.difference(method, other, removal, "gap").mean for other in (*methods, FLOOR) if other != method)
        return min(lead for lead in leads if lead is not None)

    return sorted(methods, key=worst_lead, reverse=True)


def answer(view: View, removal: str) -> list[str]:
    """The first sentence stands alone."""
    if not view.removals:
        return ["These results were not scored, so nothing says which to trust.", "Run again without --no-score."]
    best, *rest = ranking(view, removal)
    gap, lead = view.mean(best, removal, "gap"), view.difference(best, FLOOR, removal, "gap")
    measured = f"Its gap under {removal} is {with_interval(gap)} on {gap.n:,} documents"
    if not (lead.excludes_zero and lead.mean and lead.mean > 0) or best == "random":
        return ["No method is shown to be better than chance here.", f"The best is {best}. {measured}."]
    margins = {other: view.difference(best, other, removal, "gap") for other in rest}
    level = [other for other, margin in margins.items() if not margin.excludes_zero]
    lines = [
        f"Trust {best} here" + (f", though {' and '.join(level)} cannot be told apart from it." if level else "."),
        f"{measured}, where chance gives 0. It takes {cost(view, best)} per document.",
    ]
    for other, margin in margins.items():
        chance = view.difference(other, FLOOR, removal, "gap")
        poor = "" if chance.excludes_zero and chance.mean and chance.mean > 0 else ", and is not shown to beat chance"
        behind = f"is behind by {with_interval(margin)}" if margin.n else "shares no finished document with it"
        lines.append(f"{other} {behind}{poor}. It takes {cost(view, other)}.")
    return lines


def costs(view: View, method: str) -> tuple[float, float, float]:
    """Per document. Seconds are the median, which a slow first call does not move."""
    tally = view.tallies[method]
    return tally.calls / tally.finished, median(tally.seconds), tally.usd / tally.finished


def cost(view: View, method: str) -> str:
    calls, seconds, usd = costs(view, method)
    return f"{calls:,.0f} classifier calls, {seconds:.1f} s and {dollars(usd)}"
