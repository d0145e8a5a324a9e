"""Screening edits with a small language model, which the author of an edit does not control.

An edit is junk if `excess + 2 * break > 15 + 2 * words changed`, in nats. The excess is the edited text's surprisal
beyond that of as many average tokens of the original. The break is the largest rise in the surprisal of a token that
follows a change, which shows when the sentence no longer goes on as it did.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from threading import Lock
from typing import TYPE_CHECKING

from llm_explainer.core.errors import InputError
from llm_explainer.core.example import TextInput
from llm_explainer.core.findings import Change
from llm_explainer.core.options import DeviceOptions, option
from llm_explainer.explainers.edits.changes import excerpts, size_of
from llm_explainer.inference.pretrained import folder_state

if TYPE_CHECKING:
    from llm_explainer.inference.surprisal import SurprisalModel

DEFAULT_MODEL = "distilbert/distilgpt2"
_ALLOWANCE, _PER_WORD, _PER_BREAK = 15.0, 2.0, 2.0  # set to let through about 96% of the edits that people wrote
_CONTEXT = 120  # characters on each side of a change
_loading = Lock()


class JunkOptions(DeviceOptions):
    heading = "methods"
    junk_filter: str | None = option(
        None,
        f'a small language model that refuses edits which read as junk, or "none" (default: {DEFAULT_MODEL})',
        "M",
        min_length=1,
    )


class JunkFilter:
    """A model that the user named must load. Offline, edits go on without the usual one, and the result says so."""

    def __init__(self, options: JunkOptions) -> None:
        self._options = options

    @property
    def name(self) -> str | None:
        """None if edits are not screened."""
        return self._model.name if self._model else None

    def is_junk(self, source: TextInput, changes: Sequence[Change]) -> bool:
        if (model := self._model) is None:
            return False
        excess, breaks = 0.0, [0.0]
        for excerpt in excerpts(source, changes, _CONTEXT):
            (old, before), (new, after) = model.surprisals(excerpt.before), model.surprisals(excerpt.after)
            excess += sum(after) - len(after) * sum(before) / max(1, len(before))
            kept = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
            breaks += [after[run.b] - before[run.a] for run in kept if run.size]
        return excess + _PER_BREAK * max(breaks) > _ALLOWANCE + _PER_WORD * size_of(changes)

    @cached_property
    def _model(self) -> "SurprisalModel | None":
        named, device = self._options.junk_filter, self._options.device
        with _loading:
            if named is None:
                return _usual(DEFAULT_MODEL, device)
            return None if named.lower() == "none" else _loaded(named, device, folder_state(named))


@lru_cache(maxsize=1)
def _usual(name: str, device: str | None) -> "SurprisalModel | None":
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "config.json")  # which is quick, and spares an offline user the import of torch
        return _loaded(name, device, None)
    except (OSError, InputError):
        return None


@lru_cache(maxsize=1)
def _loaded(name: str, device: str | None, _state: str | None) -> "SurprisalModel":
    from llm_explainer.inference.surprisal import SurprisalModel

    return SurprisalModel(name, device)
