"""The options of `audit`, `check` and `prompt`, beyond those that they share with `run`."""

from typing import Literal

from pydantic import StrictInt

from llm_explainer.core.options import Options, option

DEFAULT_SCHEME = "audit"
DEFAULT_EMBEDDINGS = "sentence-transformers/all-MiniLM-L6-v2"


class CorpusOptions(Options):
    heading = "what is audited"
    target: str | StrictInt | None = option(
        None, "the label that effects are on (default: label 1 of two; of more, each rule's own)", "T"
    )
    threshold: float | None = option(None, "the target's probability, or value, from which it is predicted", "P")
    windows: bool = option(False, "have all of a text read that is longer than the classifier's window")
    sample: int | None = option(None, "use only N documents, drawn at random", "N", ge=1)
    seed: int = option(0, "decides every random choice", "N", ge=0, lt=2**32)
    scheduler: str | None = option(None, "a Dask scheduler whose workers run the classifier", "ADDRESS")


class EmbeddingOptions(Options):
    heading = "what is audited"
    embeddings: str | None = option(
        None, f'a model whose word embeddings suggest families, or "none" (default: {DEFAULT_EMBEDDINGS})', "M"
    )


class AuditOptions(EmbeddingOptions):
    scheme: str | None = option(
        None, f"how the LLM is asked: NAME@VERSION, or a scheme's folder (default: {DEFAULT_SCHEME})", "S", min_length=1
    )


class PromptOptions(Options):
    heading = "what is explained"
    text: str | None = option(None, "one text, in the place of a file", "TEXT")
    pair: str | None = option(None, "its second text, for a prompt with {{ pair }}", "TEXT")
    by: Literal["line", "sentence"] | None = option(None, "default: line, or sentence in a prompt of few lines")
    sample: int = option(200, "the most texts to try, drawn at random", "N", ge=1)
    seed: int = option(0, "decides every random choice", "N", ge=0, lt=2**32)
