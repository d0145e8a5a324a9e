"""Where a call's answers come from. A Tape lets them happen, a Recorder also keeps them, and a Player repeats them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from llm_explainer.core.chat import ChatModel, Reply, Request
from llm_explainer.core.classifier import Classifier
from llm_explainer.core.options import Options
from llm_explainer.core.probe import Probe
from llm_explainer.core.records import Record, digest
from llm_explainer.core.versions import Versions

Output = TypeVar("Output", bound=Record)


@dataclass(frozen=True)
class Stage(Generic[Output]):
    """A deterministic piece of work. A cassette stores its output, so a replay does not depend on today's code.

    `compute` does the work on a probe. Its output follows from the probe, the `options` and the `inputs`, which are
    JSON values. `rebuild` stands in for it where a format 1 cassette, which stores no outputs, lacks an answer that
    today's code needs: it is given a closed probe. `fits` checks an output that was read from a cassette.
    """

    name: str
    versions: Versions
    output_type: type[Output]
    compute: Callable[[Probe], Output]
    rebuild: Callable[[Probe], Output] | None = None
    options: Sequence[Options] = ()
    inputs: Any = None
    fits: Callable[[Output], bool] = lambda _output: True

    def key(self, probe: Probe) -> str:
        return digest(probe.target, probe.threshold, self.inputs)[:16]

    def has_options(self, recorded: Mapping[str, Any]) -> bool:
        """One that was left to its default then matches the default now, even if that has changed."""
        return all(
            recorded.get(name, type(group).model_fields[name].default) == value
            for group in self.options
            for name, value in group.model_dump(mode="json").items()
        )


class Tape:
    # A cassette holds fresh answers of the classifier, so those are what a recorded LLM must be shown.
    may_show_cached_answers = True

    def __init__(self) -> None:
        self.llm: str | None = None
        self.transcript: list[tuple[Request, Reply]] = []  # which the chat model adds to
        self.defaults: Mapping[str, Any] = {}  # for the options that the user left out

    def classifier(self, name: str | None, load: Callable[[], Classifier]) -> Classifier:
        """`name` is None unless the user named the model."""
        return load()

    def chat_model(self, name: str | None, connect: Callable[[], ChatModel]) -> ChatModel:
        """`name` is None unless the user named the LLM."""
        model = connect()
        self.llm = model.name
        return model

    def run(self, stage: Stage[Output], probe: Probe) -> Output:
        return stage.compute(probe)

    def asking_again(self, probe: Probe) -> Probe:
        """For a stage that needs a noisy classifier's fresh answers."""
        return probe.asking_again()

    def begin(self, method: str) -> None:
        """The stages that follow are this method's."""

    def shows_stage(self, content: str, template_is_shipped: bool) -> None:
        """A message with this content tells the LLM of the last stage's output."""
