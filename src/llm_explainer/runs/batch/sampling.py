"""Zhou et al.'s sample: as many documents from each tenth of the target's probability, and from each group."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ExplainerError, InputError, reraise_if_fatal
from llm_explainer.core.progress import Progress
from llm_explainer.core.records import digest
from llm_explainer.runs.batch.probing import ProbeFactory
from llm_explainer.runs.cluster import perform
from llm_explainer.runs.intake import Document, Intake

BINS = 10
_AT_A_TIME = 32

Cell = tuple[str | None, int]


def draw(
    intake: Intake, probes: ProbeFactory, classifier: Classifier, size: int, seed: int, stored: Any, progress: Progress
) -> dict[str, Any]:
    """The sample's ids and notes. A resumed run reuses `stored`, and so does not classify the file again."""
    key, groups = digest(size, seed), set()
    for document in intake:
        key = digest(key, document.id, document.text, document.pair, document.group)
        groups.add(document.group)
    if stored and stored["key"] == key:
        return dict(stored)
    cells = sorted(((g, b) for g in groups for b in range(BINS)), key=lambda cell: digest(seed, cell))
    quota = Counter({cell: size // len(cells) + (n < size % len(cells)) for n, cell in enumerate(cells)})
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
        raise InputError(f"the sample is empty; ask for more. {' '.join(notes[1:])}")
    return {"key": key, "ids": ids, "notes": notes}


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
