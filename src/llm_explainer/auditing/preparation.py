"""What an audit and a check both do first: open the meter, load the classifier, and see that it is the folder's."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from llm_explainer.auditing.answers import Answers
from llm_explainer.auditing.documents import in_random_order, joined
from llm_explainer.auditing.folder import AuditFolder
from llm_explainer.auditing.lab import Lab
from llm_explainer.auditing.options import CorpusOptions
from llm_explainer.classifiers.loading import Model, classifier_loader
from llm_explainer.classifiers.survey import MOST_SETUP_CALLS
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ExplainerError, InputError, reraise_if_fatal
from llm_explainer.core.example import QUANTITIES, Example, TextInput
from llm_explainer.core.options import Settings
from llm_explainer.core.probe import Probe
from llm_explainer.core.progress import ProgressOptions
from llm_explainer.core.target import TargetOptions, resolve_target
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.calls import CallLimit
from llm_explainer.metering.ledger import Ledger, Payer
from llm_explainer.metering.meter import Meter, MeterOptions
from llm_explainer.runs.batch.fingerprint import is_same_answer
from llm_explainer.runs.batch.probing import classifier_identity
from llm_explainer.runs.cluster import connect_cluster
from llm_explainer.runs.intake import Document, InputReport, Intake
from llm_explainer.runs.labels import LabelMap
from llm_explainer.runs.options import InputOptions

SETUP_CALLS = 4 * MOST_SETUP_CALLS  # with room for a few documents that cannot be read, or a few Dask workers
_DOCUMENTS_TO_TRY = 20
_ASKED_AGAIN = 256


@dataclass(frozen=True)
class Prepared:
    lab: Lab
    documents: Sequence[Document]  # in a random order
    input: InputReport
    folder: AuditFolder
    meter: Meter
    seed: int
    notes: Sequence[str]


@contextmanager
def open_meter(settings: Settings, out: Path | None) -> Iterator[tuple[AuditFolder, Meter]]:
    money = settings[MeterOptions]
    refusal = "so it needs --max-cost" if money.max_cost is None else None
    with (
        AuditFolder.writing(out) as folder,
        closing(Ledger(money.max_cost or 0, refusal=refusal, folder=out)) as ledger,
        closing(Cache(money.cache_folder)) as cache,
        Meter(
            ledger, cache, pace=money.new_pace(), payer=Payer("", "audit"), calls=CallLimit(money.call_limit)
        ).opened() as meter,
    ):
        yield folder, meter


@contextmanager
def prepare(
    intake: Intake,
    model: Model | None,
    settings: Settings,
    folder: AuditFolder,
    meter: Meter,
    *,
    reads_labels: bool = True,
) -> Iterator[Prepared]:
    options, load = settings[CorpusOptions], classifier_loader(model, settings, None)
    with ExitStack() as resources:
        classifier: Classifier
        if options.scheduler:
            classifier = resources.enter_context(connect_cluster(options.scheduler, model, load, meter.pace.stop))
        else:
            classifier = load()
        documents = in_random_order(intake, options.seed)[: options.sample]
        example = _first_readable(classifier, documents, options.windows)
        has_rivals = example.classifier.has_rivals  # else even two labels each have their own rules
        target = resolve_target(example.classifier, TargetOptions.among(settings.given), across_texts=has_rivals)
        if reads_labels and any(document.label for document in documents):
            intake.map_labels(LabelMap(example.classifier, target, settings[InputOptions].label_map or {}))
            documents = [each._replace(label=intake.report.labels.get(each.label or "")) for each in documents]
        like = example.source.model_copy(update={"pair": next((each.pair for each in documents if each.pair), None)})
        answers = Answers(classifier, len(example.classifier.labels), like, folder.database)
        _check_same_classifier(folder, answers, example, documents, meter.calls)
        probe = Probe.for_target(classifier, example, target or 0, options.threshold)
        lab = Lab(answers, probe, target, settings[ProgressOptions].progress)
        yield Prepared(
            lab, documents, intake.report, folder, meter, options.seed, list(_notes(classifier, example, documents))
        )


def _first_readable(classifier: Classifier, documents: Sequence[Document], windows: bool) -> Example:
    """A function's labels are known only once it has answered."""
    failures = []
    for document in documents[:_DOCUMENTS_TO_TRY]:
        try:
            return classifier.encode(TextInput.of_user(document.text, document.pair, "sentence", windows))
        except ExplainerError as error:
            reraise_if_fatal(error)
            failures.append(error)
    raise failures[0]


def _check_same_classifier(
    folder: AuditFolder, answers: Answers, example: Example, documents: Sequence[Document], calls: CallLimit
) -> None:
    # The answers are stored by a label's place, so its name may change.
    own = {"labels": len(example.classifier.labels), "windows": example.source.by_windows}
    identity = classifier_identity(example.classifier) | own
    is_same = folder.fact("classifier") in (None, identity)
    if is_same and folder.path and not example.classifier.fingerprint:
        # A function has no weights to hash, so it is asked again about texts whose answers the folder holds.
        texts = dict.fromkeys([*(folder.fact("texts") or ()), *map(joined, documents[:_ASKED_AGAIN])])
        stored = {text: then for text in texts if (then := answers.stored(text)) is not None}
        known, noise = list(stored)[: int(min(calls.left, _ASKED_AGAIN))], max(example.noise, folder.fact("noise") or 0)
        is_same = all(
            np.isnan(now).any() or is_same_answer(example.classifier, stored[text], now, noise)
            for batch, logits in answers.afresh(known)
            for text, now in zip(batch, logits, strict=True)
        )
        answers.failures.clear()
        if is_same:
            folder.store_facts({"texts": (known or list(texts))[:_DOCUMENTS_TO_TRY], "noise": noise})
    if not is_same:
        raise InputError(
            f"{folder.path} holds the answers of another classifier, or of this one before it changed; "
            "use another --out, or measure the folder's rules on this one with check"
        )
    folder.store_facts({"classifier": identity})


def _notes(classifier: Classifier, example: Example, documents: Sequence[Document]) -> Iterator[str]:
    if example.noise:
        quantity = "log-odds" if example.classifier.gives_probabilities else QUANTITIES[example.classifier.output]
        yield f"The classifier is noisy: its {quantity} for one text varies by about {example.noise:.2g}."
    if example.windows and not example.source.by_windows:
        longest = max(documents, key=lambda document: len(document.text))
        try:
            read = classifier.encode(TextInput.of_user(longest.text, longest.pair, "sentence", False))
        except InputError:
            return
        if read.unread:
            words = len(joined(longest).split()) - sum(len(span.text.split()) for span in read.unread)
            yield f"The classifier reads only about {words:,} words of a text, so the rest has no effect."
