"""A sample with as many documents from each group: at random, or as Zhou et al. drew theirs.

That is as many from each tenth of the target's probability.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ExplainerError, InputError, reraise_if_fatal
from llm_explainer.core.options import MethodOptions, Settings
from llm_explainer.core.progress import Progress, ProgressOptions
from llm_explainer.core.records import digest
from llm_explainer.runs.batch.probing import ProbeFactory
from llm_explainer.runs.cluster import perform
from llm_explainer.runs.intake import Document, Intake
from llm_explainer.runs.options import BatchOptions

BINS = 10
_AT_A_TIME = 32

Cell = tuple[str | None, int]


def draw(
    intake: Intake, probes: ProbeFactory, classifier: Classifier, settings: Settings, stored: Any, *, is_dry: bool
) -> dict[str, Any]:
    """The sample's ids and notes. A resumed run reuses `stored`, and so does not classify the file again.

    A dry run classifies nothing. `unclassified` says how many documents the run itself might have to.
    """
    batch, seed = settings[BatchOptions], settings[MethodOptions].seed
    size, is_even = batch.sample or 0, batch.sampling == "even" and probes.info.gives_probabilities
    key, groups = digest(size, seed) if is_even else digest(size, seed, "random"), set()
    for document in intake:
        key = digest(key, document.id, document.text, document.pair, document.group)
        groups.add(document.group)
    if stored and stored["key"] == key:
        return dict(stored)
    if is_even and not is_dry:
        progress = settings[ProgressOptions].progress
        return {"key": key, **_evenly(intake, probes, classifier, _quota(groups, BINS, size, seed), seed, progress)}
    ids = _at_random(intake, groups, size, seed)
    notes = [f"Sampled {len(ids):,} of the {size:,} asked for, at random."]
    if not is_even:
        return {"key": key, "ids": ids, "notes": notes}
    notes.append(
        f"The run itself draws evenly over the target's probability, and for that classifies up to "
        f"{intake.report.documents:,} documents; --sampling random spares those calls."
    )
    return {"key": key, "ids": ids, "notes": notes, "unclassified": intake.report.documents}


def _quota(groups: Collection[str | None], bins: int, size: int, seed: int) -> Counter[Cell]:
    cells = sorted(((g, b) for g in groups for b in range(bins)), key=lambda cell: digest(seed, cell))
    return Counter({cell: size // len(cells) + (n < size % len(cells)) for n, cell in enumerate(cells)})


def _at_random(intake: Intake, groups: Collection[str | None], size: int, seed: int) -> list[str]:
    wanted, ids = _quota(groups, 1, size, seed), []
    for document in chain.from_iterable(intake.shuffled(seed, _AT_A_TIME)):
        if wanted[document.group, 0]:
            wanted[document.group, 0] -= 1
            ids.append(document.id)
    return ids


def _evenly(
    intake: Intake, probes: ProbeFactory, classifier: Classifier, quota: Counter[Cell], seed: int, progress: Progress
) -> dict[str, Any]:
    size = quota.total()
    wanted, ids, seen, unreadable = quota.copy(), [], 0, 0
    # In a seeded order the first of each bin are a random sample of it, so we can stop when all are full.
    for documents in intake.shuffled(seed, _AT_A_TIME):
        bins = perform(classifier, partial(_bins, probes, documents))
        for document, number in zip(documents, bins, strict=True):
            unreadable += number is None
            if number is not None and wanted[document.group, number]:
                wanted[document.group, number] -= 1
                ids.append(document.id)
        seen += len(documents)
        progress(f"sampling: {len(ids):,} of {size:,} found in {seen:,} documents")
        if len(ids) == size:
            break
    notes = [f"Sampled {len(ids):,} of the {size:,} asked for, evenly over {BINS} bins of the target's probability."]
    if short := sorted(+wanted, key=lambda cell: (cell[0] or "", cell[1])):
        notes.append(f"Bins that ran short: {'; '.join(_shortage(cell, quota[cell], wanted[cell]) for cell in short)}.")
    if unreadable:
        notes.append(f"The classifier failed on {unreadable:,} documents, which could not be sampled.")
    if not ids:
        raise InputError(f"the sample is empty; ask for more, or give --sampling random. {' '.join(notes[1:])}")
    return {"ids": ids, "notes": notes}


def _bins(probes: ProbeFactory, documents: Sequence[Document], classifier: Classifier) -> Iterator[int | None]:
    for document in documents:
        try:
            probe = probes.probe(classifier, document)
            yield min(int(probe.probability(probe.original()) * BINS), BINS - 1)
        except ExplainerError as error:
            reraise_if_fatal(error)
            yield None


def _shortage(cell: Cell, quota: int, lacking: int) -> str:
    group, number = cell
    place = f"{number / BINS:.1f}-{(number + 1) / BINS:.1f}" + (f" in {group}" if group else "")
    return f"{place} has {quota - lacking} of {quota}"
