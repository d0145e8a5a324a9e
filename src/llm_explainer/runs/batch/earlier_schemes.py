"""A shipped scheme's name stands for its newest version, but a folder goes on with the one that it began with."""

from pathlib import Path

from llm_explainer.core.options import Settings
from llm_explainer.explainers.explainer import Explainer
from llm_explainer.explainers.registry import find_explainer
from llm_explainer.explainers.schemes.scheme import shipped
from llm_explainer.runs.batch.facts import Facts, binding_facts
from llm_explainer.runs.folder import RUN_FILE, RunFolder


def stored_facts(out: Path | None) -> Facts:
    if out is None or not (out / RUN_FILE).exists():
        return {}
    with RunFolder.reading(out) as folder:
        return binding_facts(folder)


def as_begun(method: Explainer, stored: Facts, settings: Settings) -> Explainer:
    for version in reversed(shipped().get(method.name, {})) if stored else ():
        earlier = find_explainer(f"{method.name}@{version}", settings)
        for name, fact in stored.items():
            is_its_fact = name == f"method {method.name}" or name.startswith(f"method {earlier.identity} ")
            if is_its_fact and fact.get("scheme") == earlier.signature()["scheme"]:
                earlier.name = method.name
                return earlier
    return method
