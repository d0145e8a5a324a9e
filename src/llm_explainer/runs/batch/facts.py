"""What a run's results rest on. The folder stores these facts, and results that rest on others are never added."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from llm_explainer.core.classifier import Classifier
from llm_explainer.core.errors import ExplainerError, InputError, reraise_if_fatal
from llm_explainer.core.options import Settings
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.faithfulness import scorer
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.runs.batch.probing import ProbeFactory, classifier_identity
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.intake import Document

Facts = dict[str, Any]
FINGERPRINT_SAMPLES = "witnesses"  # the name under which a folder stores them
_SAMPLES = 20  # documents whose answers stand for a function's weights
_SAME_ANSWER = 1e-3


def facts_of(probes: ProbeFactory, explainers: Sequence[Explainer], settings: Settings) -> Facts:
    scoring, target = settings[ScoringOptions], None if probes.target is None else probes.info.labels[probes.target]
    shared = probes.options.model_dump() | {"unit": probes.unit, "target": target} | scoring.model_dump()
    return {
        "classifier": classifier_identity(probes.info),
        "settings": shared | {"versions": {"scorer": scorer.VERSION} if scoring.score else {}},
        **{f"method {each.name}": each.signature() | {"versions": each.versions()} for each in explainers},
    }


def binding_facts(folder: RunFolder | None) -> Facts:
    """Only those that some result rests on, so that a mistyped option can be mended in the same folder."""
    methods = folder.methods() if folder else []
    facts = folder.facts() if folder and methods else {}
    return {name: fact for name, fact in facts.items() if not name.startswith("method ") or name[7:] in methods}


def check_same_options(stored: Facts, wanted: Facts, defaults: Mapping[str, Any], folder: RunFolder) -> None:
    """An option that did not exist when the folder was made counts as having had its default."""
    for name in filter(stored.__contains__, wanted):
        for key, now in wanted[name].items():
            if key != "versions" and (then := stored[name].get(key, defaults.get(key))) != now:
                advice = "give the edited scheme another name" if key == "scheme" else "repeat that"
                raise InputError(
                    f"{name}: {key} was {then!r} for the results in {folder.path}, and is now {now!r}; "
                    f"{advice}, or use another --out"
                )


def check_same_versions(
    stored: Facts, wanted: Facts, explainers: Sequence[Explainer], documents: Iterable[Document], folder: RunFolder
) -> None:
    """Changed code is refused only if it would add a result, so the command of a finished run still works."""
    of_scorer = _version_change(stored, wanted, "settings")
    changes = {each.name: of_scorer or _version_change(stored, wanted, f"method {each.name}") for each in explainers}
    if not (outdated := [name for name, change in changes.items() if change]):
        return
    for document in documents:
        finished = folder.finished_methods(folder.check_text(document))
        if name := next((name for name in outdated if name not in finished), None):
            or_leave_out = "" if of_scorer else f", or leave {name} out of --method"
            raise InputError(
                f"cannot add results of {name} to {folder.path}: {changes[name]}, and the two are never mixed. "
                "What is stored can still be reported and exported. To go on, repeat the command with another --out, "
                f"where cached replies are free{or_leave_out}"
            )


def _version_change(stored: Facts, wanted: Facts, name: str) -> str | None:
    """A folder of format 1 has no versions: version 1 of everything made it."""
    for algorithm, now in wanted[name]["versions"].items() if name in stored else ():
        if (then := stored[name].get("versions", {}).get(algorithm, 1)) != now:
            return f"those in it were made with {algorithm} version {then}, this release has version {now}"
    return None


def fingerprint_samples(probes: ProbeFactory, classifier: Classifier, documents: Iterable[Document]) -> list[Any]:
    """A function has no weights to hash, so it is known by its answers on some documents and their halves."""
    return [] if probes.info.fingerprint else list(islice(_answers(probes, classifier, documents), _SAMPLES))


def check_same_answers(probes: ProbeFactory, classifier: Classifier, samples: Sequence[Any], folder: RunFolder) -> None:
    for text, pair, then in samples:
        now = [answer for *_, answer in _answers(probes, classifier, [Document("", text, pair, None, None, False)])]
        if not now or not np.allclose(now[0], then, rtol=0, atol=_SAME_ANSWER):
            raise InputError(
                f"{probes.info.name} no longer gives the answers that it gave for {folder.path}; use another --out"
            )


def _answers(probes: ProbeFactory, classifier: Classifier, documents: Iterable[Document]) -> Iterator[list[Any]]:
    for document in islice(documents, 5 * _SAMPLES):
        try:
            probe = probes.probe(classifier, document)
            logits = probe.logits(probe.masks([(), range(0, probe.size, 2)]))
        except ExplainerError as error:
            reraise_if_fatal(error)
        else:
            yield [document.text, document.pair, logits.tolist()]
