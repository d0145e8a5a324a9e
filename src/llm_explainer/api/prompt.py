"""Explaining a prompt itself. The options are the flags of `llm-explainer prompt --help`, with `_` for `-`."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from llm_explainer.api.options import PROMPT_OPTIONS
from llm_explainer.auditing.documents import in_random_order
from llm_explainer.auditing.options import PromptOptions
from llm_explainer.auditing.prompt.result import PromptExplanation, PromptForecast
from llm_explainer.auditing.prompt.runner import Examination, Plan, plan
from llm_explainer.classifiers.files import is_classifier_file, with_connection
from llm_explainer.classifiers.loading import Model, load_classifier
from llm_explainer.classifiers.options import ClassifierOptions
from llm_explainer.classifiers.prompted.classifier import PromptClassifier
from llm_explainer.core.errors import InputError
from llm_explainer.core.options import Settings
from llm_explainer.core.progress import ProgressOptions
from llm_explainer.metering.cache import Cache
from llm_explainer.metering.calls import CallLimit
from llm_explainer.metering.ledger import Ledger
from llm_explainer.metering.meter import CAP_FOR_ONE_TEXT, Meter, MeterOptions
from llm_explainer.runs.batch.runner import read_input
from llm_explainer.runs.intake import Document, Intake
from llm_explainer.runs.readers.sources import Source


def explain_prompt(model: Model, texts: Source | None = None, **options: Any) -> PromptExplanation:
    """Find which lines of a prompt file the decisions turn on, and which do nothing.

    `texts` is a file, folder, list or DataFrame. For one text, give `text=` instead.
    """
    with _planned(model, texts, options) as (classifier, planned, settings, intake):
        money, cap = settings[MeterOptions], _cap(settings)
        refusal = "so a file of texts needs --max-cost; --dry-run estimates the cost" if cap is None else None
        with (
            closing(Ledger(cap or 0, refusal=refusal)) as ledger,
            closing(Cache(money.cache_folder)) as cache,
            Meter(ledger, cache, pace=money.new_pace(), calls=CallLimit(money.call_limit)).opened(),
        ):
            return Examination(classifier, planned, settings, intake).explanation()


def dry_run_prompt(model: Model, texts: Source | None = None, **options: Any) -> PromptForecast:
    """The calls and the cost of `explain_prompt` with the same arguments. Nothing is sent."""
    with _planned(model, texts, options) as (_, planned, _, _):
        return planned.forecast


@contextmanager
def _planned(
    model: Model, texts: Source | None, options: Mapping[str, Any]
) -> Iterator[tuple[PromptClassifier, Plan, Settings, Intake | None]]:
    settings = Settings(PROMPT_OPTIONS, with_connection(model, options))
    own = settings[PromptOptions]
    if (texts is None) == (own.text is None):
        raise InputError("give either a file of texts, or one text with --text")
    with ExitStack() as resources:
        intake = None if texts is None else resources.enter_context(read_input(texts, settings))
        documents = [Document("text", own.text or "", own.pair, None, None, False)] if intake is None else intake
        distinct = {(each.text, each.pair): each for each in in_random_order(documents, own.seed)}
        settings[ProgressOptions].progress("loading the prompt")
        loaded = load_classifier(model, **dict(settings[ClassifierOptions])) if is_classifier_file(model) else model
        if not isinstance(loaded, PromptClassifier):
            raise InputError("only a prompt can be explained line by line; give its .toml file, without --labels")
        yield loaded, plan(loaded, list(distinct.values()), settings, _cap(settings)), settings, intake


def _cap(settings: Settings) -> float | None:
    given = settings[MeterOptions].max_cost
    return CAP_FOR_ONE_TEXT if given is None and settings[PromptOptions].text is not None else given
