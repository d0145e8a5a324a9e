"""A function has no weights to hash, so it is known by what it answered for the run's documents.

The results hold its answer to each whole text. The folder also keeps its answers to some shortened texts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from llm_explainer.core.classifier import Classifier, Floats, probability
from llm_explainer.core.errors import ClassifierError, ExplainerError, InputError, reraise_if_fatal
from llm_explainer.core.example import ClassifierInfo, TextInput
from llm_explainer.core.records import Record
from llm_explainer.metering.meter import current_meter
from llm_explainer.runs.batch.probing import ProbeFactory
from llm_explainer.runs.cluster import perform
from llm_explainer.runs.folder import RunFolder, spread
from llm_explainer.runs.intake import Document

FACT = "fingerprint_samples"
WHOLE_TEXTS, SHORTENED_TEXTS = 500, 100  # the most that are asked again when a run resumes
_NEW_DOCUMENTS = 20  # that each call of `run` shortens
_LIMIT_PER_DOCUMENT = 40  # a document's shortened texts take a tenth of that
_OPENING_WORDS = 6  # so short a text gets a moderate answer even from a model that is sure of every long one
_ATTEMPTS, _LAST_ATTEMPTS = 3, 100
_SAME_LOG_ODDS = 0.005  # allows for noise that is too small to be measured as such
_SAME_PROBABILITY = 1e-6  # allows for single precision near 0 and 1
_SAME_VALUE = 1e-4
_BATCH_NOISE = 0.02  # in half precision; a folder without samples did not ask about each whole text alone
_UNUSUAL, _IMPOSSIBLE = 3, 20  # distances, in standard deviations of the function's noise

Texts = tuple[str, str | None]


class Sample(Record):
    """What the function answered to exactly this text. `probabilities` are by the number of their label."""

    text: str
    pair: str | None
    probabilities: dict[int, float]
    noise: float


def add_samples(probes: ProbeFactory, classifier: Classifier, folder: RunFolder, waiting: int) -> None:
    """Before the queued documents are explained, so that no result is ever without samples from its time."""
    if probes.info.fingerprint or not waiting:
        return
    samples = _stored(folder) if folder.methods(absent_too=True) else []
    known = {(sample.text, sample.pair) for sample in samples}
    documents = [folder.queued(place)[1] for place in spread(range(waiting), _documents_to_shorten())]
    new = [texts for texts in dict.fromkeys(_shortened(documents)) if texts not in known]
    samples += perform(classifier, partial(_first_answers, probes, new))
    folder.store_facts({FACT: [sample.model_dump() for sample in spread(samples, SHORTENED_TEXTS)]})


def texts_to_sample(probes: ProbeFactory, waiting: int) -> int:
    """The most that `add_samples` asks about."""
    return 0 if probes.info.fingerprint else 2 * min(waiting, _documents_to_shorten())


def _documents_to_shorten() -> int:
    """Fewer under a low limit, which must leave room for the documents themselves."""
    return int(np.clip(current_meter().calls.limit / _LIMIT_PER_DOCUMENT, 1, _NEW_DOCUMENTS))


def check_same_answers(probes: ProbeFactory, classifier: Classifier, folder: RunFolder) -> None:
    if probes.info.fingerprint:
        return
    samples = _stored(folder)
    least_noise = 0.0 if samples else _BATCH_NOISE
    for result in folder.some_explanations(WHOLE_TEXTS):
        answer, noise = {result.target_index: result.probability}, max(result.noise, least_noise)
        samples.append(Sample(text=result.text, pair=result.pair, probabilities=answer, noise=noise))
    for sample in perform(classifier, partial(_proof_of_change, probes, samples)):
        raise InputError(
            f"{probes.info.name} no longer gives the answers that it gave for {folder.path}, as on "
            f"{sample.text[:60]!r}; restore it, or use another --out"
        )


def _stored(folder: RunFolder) -> list[Sample]:
    return [Sample.checked(each, f"{folder.path} is damaged") for each in folder.facts().get(FACT, ())]


def _shortened(documents: Sequence[Document]) -> Iterator[Texts]:
    for document in documents:
        for kept in (slice(None, None, 2), slice(_OPENING_WORDS)):
            yield " ".join(document.text.split()[kept]), document.pair and " ".join(document.pair.split()[kept])


def _first_answers(probes: ProbeFactory, new: Sequence[Texts], classifier: Classifier) -> Iterator[Sample]:
    # A shortened text lacks the user's own parts.
    whole = replace(probes, options=probes.options.model_copy(update={"parts": None, "fixed": None}))
    for text, pair in new:
        try:
            probe = whole.probe(classifier, Document("", text, pair, None, None, False))
        except ExplainerError as error:
            reraise_if_fatal(error)
        else:
            labels = range(len(probes.info.labels))
            answer = {label: float(probability(probes.info, probe.original(), label)) for label in labels}
            yield Sample(text=text, pair=pair, probabilities=answer, noise=probe.example.noise)


def _proof_of_change(probes: ProbeFactory, samples: Sequence[Sample], classifier: Classifier) -> list[Sample]:
    """One answer that the function's noise cannot explain, or the last of too many unusual ones; else none."""
    # Each text's noise was measured on a few answers only, so it counts as at least that of all texts together.
    usual_noise = float(np.sqrt(np.mean([sample.noise**2 for sample in samples])))
    unusual = unanswered = 0
    for sample in samples:
        noise = max(sample.noise, usual_noise)
        distance = _least_distance(probes, classifier, sample, _UNUSUAL * noise, _ATTEMPTS)
        if isinstance(distance, ExplainerError):
            if (unanswered := unanswered + 1) > len(samples) / 2:
                raise ClassifierError(f"cannot confirm that the classifier is unchanged: {distance}")
            continue
        unusual += distance > _UNUSUAL * noise
        if distance > _IMPOSSIBLE * noise:  # the stored answer may be a stray one that the function seldom gives
            distance = _least_distance(probes, classifier, sample, _IMPOSSIBLE * noise, _LAST_ATTEMPTS)
        if isinstance(distance, ExplainerError) or distance > _IMPOSSIBLE * noise or unusual > 2 + len(samples) / 10:
            return [sample]
    return []


def _least_distance(
    probes: ProbeFactory, classifier: Classifier, sample: Sample, near_enough: float, attempts: int
) -> float | ExplainerError:
    """A failure or a stray answer is no sign of change, so it asks again. Returns the error if none came."""
    source, distances = TextInput.of_user(sample.text, sample.pair, probes.unit, probes.options.windows), []
    for _ in range(attempts):
        try:
            logits = classifier.predict(source)
        except ExplainerError as error:
            reraise_if_fatal(error)
            failure = error
            continue
        answers = [(then, probability(probes.info, logits, label)) for label, then in sample.probabilities.items()]
        distances.append(max(_distance(probes.info, then, float(now)) for then, now in answers))
        if distances[-1] <= near_enough:
            break
    return min(distances) if distances else failure


def is_same_answer(info: ClassifierInfo, then: Floats, now: Floats, noise: float) -> bool:
    """For two rows of logits that were not asked for alone, and so may differ by their batch."""
    answers = ([float(probability(info, row, label)) for row in (then, now)] for label in range(len(info.labels)))
    return max(_distance(info, *both) for both in answers) <= max(_IMPOSSIBLE * noise, _UNUSUAL * _BATCH_NOISE)


def _distance(info: ClassifierInfo, then: float, now: float) -> float:
    """In log-odds, or the output's own units, beyond what rounding explains."""
    if not info.gives_probabilities:
        return 0.0 if math.isclose(then, now, rel_tol=_SAME_VALUE, abs_tol=_SAME_PROBABILITY) else abs(then - now)
    if abs(then - now) <= _SAME_PROBABILITY:
        return 0.0
    both = np.clip([then, now], _SAME_PROBABILITY / 10, 1 - _SAME_PROBABILITY / 10)
    return max(0.0, float(np.ptp(np.log(both / (1 - both)))) - _SAME_LOG_ODDS)
