"""What a run's results rest on. The folder stores these facts, and results that rest on others are never added."""

from collections.abc import Mapping, Sequence
from typing import Any

from llm_explainer.classifiers import segmentation
from llm_explainer.core.errors import InputError
from llm_explainer.core.options import Settings
from llm_explainer.core.versions import Versions
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.faithfulness import scorer
from llm_explainer.faithfulness.scorer import ScoringOptions
from llm_explainer.runs.batch.probing import ProbeFactory, classifier_identity
from llm_explainer.runs.folder import RunFolder
from llm_explainer.runs.intake import Intake
from llm_explainer.runs.options import InputOptions

Facts = dict[str, Any]


def facts_of(probes: ProbeFactory, explainers: Sequence[Explainer], settings: Settings) -> Facts:
    scoring, target = settings[ScoringOptions], None if probes.target is None else probes.info.labels[probes.target]
    shared = probes.options.model_dump(mode="json") | {"unit": probes.unit, "target": target} | scoring.model_dump()
    return {
        "classifier": classifier_identity(probes.info),
        "settings": shared | {"versions": _shared_versions(scored=scoring.score)},
        **{f"method {each.name}": each.signature() | {"versions": each.versions()} for each in explainers},
    }


def _shared_versions(*, scored: bool) -> Versions:
    return {"units": segmentation.UNITS_VERSION} | ({"scorer": scorer.VERSION} if scored else {})


def takes_scored_results(stored: Facts) -> bool:
    return not _version_change(stored, {"settings": {"versions": _shared_versions(scored=True)}}, "settings")


def binding_facts(folder: RunFolder | None) -> Facts:
    """Only those that some result rests on, so that a mistyped option can be mended in the same folder."""
    methods = folder.methods(absent_too=True) if folder else []
    facts = folder.facts() if folder and methods else {}
    return {name: fact for name, fact in facts.items() if not name.startswith("method ") or name[7:] in methods}


def check_same_options(stored: Facts, wanted: Facts, defaults: Mapping[str, Any], folder: RunFolder) -> None:
    """An option that did not exist when the folder was made had its default. Anything else that it lacks is unknown."""
    for name in filter(stored.__contains__, wanted):
        for key, now in wanted[name].items():
            if key != "versions" and (then := stored[name].get(key, defaults.get(key, now))) != now:
                raise _differs(name, key, then, now, folder)


def checked_reading(stored: Facts, intake: Intake, options: InputOptions, folder: RunFolder | None) -> Facts:
    """How records become texts. Without an id column, only this tells a text that is read another way from a new one.

    It may differ for as long as it gives the same texts, as when the file is saved in another format.
    """
    columns = {f"{role}_column": intake.report.columns.get(role) for role in ("text", "title", "pair")}
    now = columns | {"join": intake.report.join, "encoding": options.encoding, "sheet": options.sheet}
    then = stored.get("reading", now)
    if folder is None or then == now:
        return now
    overlap = folder.match(intake)
    for key in now if overlap.new and overlap.gone else ():
        is_renamed = key in columns and getattr(options, key) is None and overlap.known > overlap.gone
        if then[key] != now[key] and not is_renamed:
            raise _differs("input", key, then[key], now[key], folder)
    return now if overlap.new else dict(then)


def _differs(name: str, key: str, then: Any, now: Any, folder: RunFolder) -> InputError:
    advice = {"scheme": "give the edited scheme another name", "endpoint": "repeat that --base-url"}
    advice["fingerprint"] = "the model or its prompt has changed, so restore it"
    return InputError(
        f"{name}: {key} was {then!r} for the results in {folder.path}, and is now {now!r}; "
        f"{advice.get(key, 'repeat that')}, or use another --out"
    )


def check_same_versions(stored: Facts, wanted: Facts, explainers: Sequence[Explainer], folder: RunFolder) -> None:
    """Changed code is refused only if it would add a result, so the command of a finished run still works."""
    of_all = _version_change(stored, wanted, "settings")
    for name in (explainer.name for explainer in explainers):
        if (change := of_all or _version_change(stored, wanted, f"method {name}")) and folder.count_waiting([name]):
            or_leave_out = "" if of_all else f", or leave {name} out of --method"
            raise InputError(
                f"cannot add results of {name} to {folder.path}: {change}, and the two are never mixed. "
                "What is stored can still be reported and exported. To go on, repeat the command with another --out, "
                f"where cached replies are free{or_leave_out}"
            )


def _version_change(stored: Facts, wanted: Facts, name: str) -> str | None:
    """A folder of format 1 has no versions: version 1 of everything made it."""
    for algorithm, now in wanted[name]["versions"].items() if name in stored else ():
        if (then := stored[name].get("versions", {}).get(algorithm, 1)) != now:
            return f"those in it were made with {algorithm} version {then}, this release has version {now}"
    return None
