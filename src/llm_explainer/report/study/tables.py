"""The report's tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from llm_explainer.core.explanation import CURVE_POINTS, Curves
from llm_explainer.faithfulness.discrimination import auroc
from llm_explainer.faithfulness.statistics import Agreement, Interval, agreement
from llm_explainer.report.study.gather import FLOOR, NORMALISED, PREDICTION, Study, View
from llm_explainer.report.study.verdict import costs

OCCURRENCES = (1, 10, 100)
_AOPCS = {"aopc": "AOPC, all", "aopc_positive": "AOPC, positive", "aopc_negative": "AOPC, negative"}
_DIRECTIONS = {True: [("negative", -1), ("positive", 1)], False: [("no sign", 1)]}  # by whether a method is signed


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    def flat(self) -> tuple[list[str], list[list[Any]]]:
        """For CSV, where an interval is four columns."""
        wide = [any(isinstance(row[n], Interval) for row in self.rows) for n in range(len(self.header))]
        ends = ("", " low", " high", " n")
        header = [name + end for name, many in zip(self.header, wide, strict=True) for end in ends[: 4 if many else 1]]
        rows = [
            [part for cell in row for part in (cell if isinstance(cell, Interval) else [cell])] for row in self.rows
        ]
        return header, rows


def sample(view: View, unit: str) -> Table:
    lengths = np.array(view.lengths)
    rows: list[tuple[str, Any]] = [("documents", len(lengths)), (f"{unit}s", int(lengths.sum()))]
    rows.append(
        (f"{unit}s per document: least, median, most", f"{min(lengths)}, {np.median(lengths):g}, {max(lengths)}")
    )
    for kind, lexicon in view.lexicons.items():
        counts = ", ".join(str(lexicon.count(least)) for least in OCCURRENCES)
        rows.append((f"distinct {kind}s that occur 1, 10 and 100 times or more", counts))
    rows.append(("documents longer than the classifier reads", view.counts["unread"]))
    rows.append(("documents with a title alone", view.counts["title_only"]))
    if view.labelled:
        truth, chance, right = np.array(view.labelled).T
        of_the_truth = np.where(truth, chance, 1 - chance).clip(1e-15)
        rows += [("labelled documents", len(truth)), (f"labelled {view.target}", int(truth.sum()))]
        rows.append(("cross-entropy", -np.log(of_the_truth).mean() if view.output == "probability" else None))
        rows.append(("AUROC", float(auroc(truth, chance)) if np.ptp(truth) else None))
        rows.append(("accuracy", right.mean()))
    note = (
        "Cross-entropy and AUROC are of the target against the rest." if view.labelled else "No document has a label."
    )
    return Table("sample", "The sample and the classifier", ["measure", "value"], rows, note)


def completeness(view: View) -> Table:
    rows = []
    for method, tally in view.tallies.items():
        row: list[Any] = [method, tally.finished, tally.failed, len(view.lengths) - tally.finished - tally.failed]
        row += [tally.missing, tally.positive / tally.units if tally.units and tally.signed else None]
        row += [tally.corrections / tally.requests if tally.requests else None]
        rows.append(row + list(costs(view, method) if tally.finished else [None] * 3))
    header = ["method", "finished", "failed", "not run", "missing scores", "share positive", "corrections per request"]
    note = "Costs are per document: mean calls and dollars (cached replies at their first price), and median seconds."
    return Table("methods", "What each method finished, and its cost", [*header, "calls", "seconds", "USD"], rows, note)


def faithfulness(view: View, removal: str) -> Table:
    rows, measures = [], ["gap", "prediction"] if view.is_judged and removal == "deletion" else ["gap"]
    for method in view.rows:
        documents, flip = view.mean(method, removal, "gap").n, view.mean(method, removal, "flip")
        means = [view.mean(method, removal, metric) for metric in (*_AOPCS, *measures)]
        rows.append([method, documents, *means, flip.mean, documents - flip.n])
    note = "Means with 95% intervals. “Flip” is the mean number of units removed before a decision changes."
    if grid := view.counts["grid"]:
        note += f" The curves of {grid:,} documents were measured at some steps, and estimated between them."
    if not all(tally.signed for tally in view.tallies.values()):
        note += " Scores with no sign have no AOPC."
    if view.counts["shared_floor"]:
        note += (
            " An older release gave every document the same random draws, so the floor here can be far from chance"
            " and its intervals are too narrow. The answer does not use it."
        )
    header = ["method", "documents", *_AOPCS.values(), *measures, "flip", "never flips"]
    return Table(f"faithfulness-{removal}", f"Faithfulness under {removal}", header, rows, note)


def inversion(view: View) -> Table:
    removal, rows = view.removals[0], []
    for method in [*(method for method, tally in view.tallies.items() if tally.signed), FLOOR]:
        own = {metric: view.mean(method, removal, metric) for metric in _AOPCS}
        swapped = (own[metric].negated() for metric in ("aopc", "aopc_negative", "aopc_positive"))
        rows.append([method, own["aopc"], *swapped])
    header = ["method", "AOPC as given", *(f"inverted {name}" for name in _AOPCS.values())]
    note = (
        "Inverting every sign removes the same units in the same order, so each AOPC becomes minus its opposite. "
        "A method that only had its signs backwards would score well here."
    )
    return Table("sign-inversion", f"Sign inversion, under {removal}", header, rows, note)


def paired(view: View) -> Table:
    figures = [(removal, metric) for removal in view.removals for metric in ("aopc", "gap")]
    figures += [PREDICTION] if view.is_judged else []
    rows = [
        [a, b, view.difference(a, b, view.removals[0], "gap").n, *(view.difference(a, b, *f) for f in figures)]
        for a, b in combinations(view.methods if view.counts["shared_floor"] else view.rows, 2)
    ]
    header = ["A", "B", "documents", *(f"{metric.replace('aopc', 'AOPC')}, {removal}" for removal, metric in figures)]
    note = "A minus B on the documents that both finished. The intervals are not adjusted for the number of pairs."
    return Table("paired-differences", "Paired differences", header, rows, note)


def normalised(view: View) -> Table:
    found = view.mean(FLOOR, "normalised", "gap").n
    rows = [
        [m, view.mean(m, "normalised", "gap").n, *(view.mean(m, "normalised", n) for n in NORMALISED)]
        for m in view.rows
    ]
    note = (
        f"0 is the lowest and 1 the highest mean fall that any order gives a text, under {view.removals[0]}. "
        f"{found:,} documents have limits, {view.counts['beam']:,} of them from a beam search; "
        "texts above 10 units get them from a run with --beam and another --out."
    )
    return Table(
        "normalised-aopc", "Normalised AOPC", ["method", "documents", *NORMALISED], rows if found else [], note
    )


def correlations(view: View) -> Table:
    rows, stride = [[a, b, *agreement(first, second)] for a, b, first, second in view.pairs()], view.stride
    header = ["A", "B", *(name.replace("_", " ").capitalize().replace("Units", "units") for name in Agreement._fields)]
    note = (
        f"Over the units that both scored{f', in one of every {stride} documents' if stride > 1 else ''}. "
        "The p-values take units as independent, which within a text they are not. "
        "The distance depends on each method's scale."
    )
    return Table("correlations", "Agreement between methods", header, rows, note)


def definitions(view: View) -> Table:
    found = view.definitions
    order = sorted(found.counts, key=lambda key: (key[0], not key[1].startswith("first"), key[1], -found.counts[key]))
    rows = [[*key, found.counts[key], found.examples[key]] for key in order]
    header = ["method", "asked for", "importance is", "documents", "an example"]
    return Table("definitions", "The LLM's definitions of importance", header, rows, "Grouped by keywords.")


def phrases(view: View) -> Table:
    found = [pair for sign in (1, -1) for pair in view.phrases.strongest(0, 1, sign, by_total=True)]
    rows = [[phrase, "supports" if (effect.mean or 0) > 0 else "opposes", effect.n, effect] for phrase, effect in found]
    note = (
        f"The effect is the measured fall in the log-odds of “{view.target}” when the phrase is removed, in the "
        "documents where it was among the strongest and passed its test. Phrases are ranked by their total effect. "
        "One that has nothing to do with the task may be a shortcut."
    )
    return Table(
        "phrases",
        "The phrases that the classifier relies on",
        ["phrase", "direction", "documents", "effect"],
        rows,
        note,
    )


def failures(study: Study) -> Table:
    rows = [[method, count, error] for (method, error), count in study.errors.most_common(20)]
    note = f"{study.errors.total():,} results failed. These are the commonest causes; export lists them all."
    return Table("failures", "Failures", ["method", "documents", "error"], rows, note)


def curve_points(view: View) -> Table:
    rows = [
        [method, side, (point + 1) / CURVE_POINTS, value]
        for method in view.rows
        for side in Curves.model_fields
        for point, value in enumerate(view.curve(method, side))
    ]
    return Table("curves", "", ["method", "units", "share removed", "change in probability"], rows)


def strongest_terms(view: View) -> Iterator[tuple[str, int, Table]]:
    for kind, lexicon in view.lexicons.items():
        for least in OCCURRENCES:
            rows = [
                [method, direction, term, value]
                for number, method in enumerate(view.methods)
                for direction, sign in _DIRECTIONS[view.tallies[method].signed]
                for term, value in lexicon.strongest(number, least, sign)
            ]
            title = f"The strongest {kind}s that occur {'once' if least == 1 else f'{least} times'} or more"
            yield kind, least, Table(f"{kind}s-{least}", title, ["method", "direction", kind, "score"], rows)
