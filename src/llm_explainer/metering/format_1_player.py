"""Replaying a cassette of format 1, which holds the classifier's answers but not what was made of them.

Today's code runs on those answers, and gives the recorded result for as long as it has not changed. A stage that has
changed asks for other answers, so it is rebuilt from those that there are.
"""

from contextlib import suppress
from pathlib import Path, PurePath

import numpy as np

from llm_explainer.core.chat import Request
from llm_explainer.core.errors import MissingAnswer
from llm_explainer.core.probe import Probe
from llm_explainer.core.versions import FORMAT_1_DEFAULTS, revised
from llm_explainer.metering.cassette import Cassette
from llm_explainer.metering.player import Player
from llm_explainer.metering.tape import Output, Stage
from llm_explainer.metering.taped_classifier import mask_of

_MOST_MASKS = 20_000  # of each removal, which bounds the memory that a rebuild takes


class Format1Player(Player):
    def __init__(self, path: Path, cassette: Cassette) -> None:
        super().__init__(path, cassette)
        self.defaults = FORMAT_1_DEFAULTS | {"max_calls": None}  # a number that is given now leaves the method less
        self._method_was_recorded = self._stage_was_recorded = self._has_rebuilt = False
        self._may_differ: set[str] = set()

    def begin(self, method: str) -> None:
        # A scheme's folder can have another path on another machine.
        recorded = [*self.cassette.methods, *self.cassette.methods.values()]
        self._method_was_recorded = PurePath(method).name in {PurePath(name).name for name in recorded}
        self._has_rebuilt = False

    def run(self, stage: Stage[Output], probe: Probe) -> Output:
        """Only what was recorded is rebuilt. If the user asks for something else, a missing answer is a mismatch."""
        options = self.cassette.options
        self._stage_was_recorded = (
            self._method_was_recorded
            and self.has_options(stage, options)
            and probe.threshold == options.get("threshold")
        )
        if not (stage.rebuild and self._stage_was_recorded):
            return stage.compute(probe)
        if not revised(stage.versions):
            with suppress(MissingAnswer):
                return stage.compute(probe)
        self._has_rebuilt = True
        return stage.rebuild(self._closed(probe))

    def shows_stage(self, content: str, template_is_shipped: bool) -> None:
        """The LLM saw what the old code found. That differs through no edit of the user's, so it is no mismatch."""
        if self._stage_was_recorded and (self._has_rebuilt or template_is_shipped):
            self._may_differ.add(content)

    def is_same_request(self, recorded: Request, request: Request) -> bool:
        return (recorded.config, len(recorded.messages)) == (request.config, len(request.messages)) and all(
            then == now or (then.role == now.role and now.content in self._may_differ)
            for then, now in zip(recorded.messages, request.messages, strict=True)
        )

    def _closed(self, probe: Probe) -> Probe:
        """A probe that has been asked all that the cassette holds, and may make no new call."""
        closed, generator = probe.fork(probe.progress), np.random.default_rng(0)
        closed.original()
        for removal in probe.example.classifier.removals:
            keys = [key for key in self.cassette.answers if key.startswith(f"{removal} ")]
            # The keys are sorted, and a fit that reads only some of them needs a fair sample.
            masks = [mask_of(keys[place], probe.size) for place in generator.permutation(len(keys))[:_MOST_MASKS]]
            closed.logits(np.array(masks, dtype=bool).reshape(-1, probe.size), removal)
        closed.closed = True
        return closed
