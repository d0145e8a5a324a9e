"""The classifier server's routes. They keep no state, so a client can outlive a restart."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError

from llm_explainer.classifiers.http import protocol
from llm_explainer.classifiers.http.guard import Guard, refusal
from llm_explainer.classifiers.http.protocol import (
    ONLY_OF_FUNCTIONS,
    BlendQuestion,
    LogitsQuestion,
    Question,
    RelevanceQuestion,
)
from llm_explainer.classifiers.neural.huggingface import HuggingFaceClassifier
from llm_explainer.classifiers.own_units import encode_with_own_units
from llm_explainer.core.classifier import Masks, find_label, masks_from
from llm_explainer.core.errors import ExplainerError, InputError
from llm_explainer.core.example import Example
from llm_explainer.core.records import first_problem


def create_app(model: HuggingFaceClassifier, token: str | None = None) -> FastAPI:
    classifier, info = model.for_threads(), model.info
    identity = protocol.identity(info)
    # A client asks about one text many times.
    encode = lru_cache(maxsize=protocol.MAX_WAITING)(partial(encode_with_own_units, classifier))
    app = FastAPI(title="llm-explainer classifier server", version="1", redoc_url=None)
    app.add_middleware(Guard, token=token)
    app.add_exception_handler(RequestValidationError, _invalid)
    app.add_exception_handler(ExplainerError, _failed)

    def check_identity(question: protocol.Addressed) -> None:
        if question.identity not in (None, identity):
            raise HTTPException(409, f"it now serves {info.name} ({identity})")

    def example_for(question: Question, copies: int = 1) -> Example:
        check_identity(question)
        example = encode(question.source)
        if copies > 1 and copies * example.token_count > protocol.MAX_TOKENS:
            raise InputError(f"masks times tokens is above the limit of {protocol.MAX_TOKENS:,}; send fewer masks")
        return example

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/v1/model", response_model_exclude=ONLY_OF_FUNCTIONS)
    async def served_model(revision: protocol.Revision = 1) -> protocol.ServedModel:
        known = protocol.as_known_in(revision, info)
        return protocol.ServedModel(identity=identity, classifier=known, max_input_tokens=model.tokeniser.reading.limit)

    @app.post("/v1/encode", summary="The text's units and token ids", response_model_exclude=ONLY_OF_FUNCTIONS)
    def encode_text(question: Question, revision: protocol.Revision = 1) -> Example:
        example = example_for(question)
        return example.model_copy(update={"classifier": protocol.as_known_in(revision, example.classifier)})

    @app.post("/v1/logits", summary="Logits of masked copies of the text")
    def logits(question: LogitsQuestion) -> protocol.Logits:
        example = example_for(question, len(question.masks))
        if question.removal not in info.removals:
            raise InputError(f"for {info.name}, removal must be {' or '.join(info.removals)}")
        answer = classifier.logits(example, _masks(question.masks, example), question.removal)
        return protocol.Logits(logits=answer.tolist())

    @app.post("/v1/predict", summary="Logits of several texts, each whole")
    def predict(question: protocol.TextsQuestion) -> protocol.Logits:
        check_identity(question)
        if sum(len(text) for source in question.sources for text in source.segments) > protocol.MAX_TEXTS_CHARACTERS:
            raise InputError(f"the texts are above the limit of {protocol.MAX_TEXTS_CHARACTERS:,} characters in all")
        return protocol.Logits(logits=classifier.predict_many(question.sources).tolist())

    @app.post("/v1/blend", summary="Logits and gradients under soft masks")
    def blend(question: BlendQuestion) -> protocol.Blended:
        example = example_for(question, len(question.keep))
        if any(len(row) != len(example.units) for row in question.keep):
            raise InputError(f"each row of keep needs {len(example.units)} weights, one per unit")
        target = None if question.target is None else find_label(info, question.target)
        answer, gradients = classifier.blend(example, np.array(question.keep), question.baseline, target)
        return protocol.Blended(logits=answer.tolist(), gradients=gradients.tolist())

    @app.post("/v1/relevance", summary="Logits and each unit's relevance, in copies of the text with units deleted")
    def relevance(question: RelevanceQuestion) -> protocol.Relevances:
        example = example_for(question, len(question.masks))
        masks, target = _masks(question.masks, example), find_label(info, question.target)
        answer, relevances = classifier.relevance(example, masks, target)
        return protocol.Relevances(logits=answer.tolist(), relevances=relevances.tolist())

    @app.post("/v1/attention", summary="The last layer's attention to each unit")
    def attention(question: Question) -> protocol.Attention:
        return protocol.Attention(attention=classifier.attention(example_for(question)).tolist())

    return app


def _masks(index_lists: list[list[int]], example: Example) -> Masks:
    if any(max(indices, default=0) >= len(example.units) for indices in index_lists):
        raise InputError(f"a mask has an index above {len(example.units) - 1}, the last unit")
    return masks_from(index_lists, len(example.units))


async def _invalid(_request: Request, error: Any) -> Any:
    """FastAPI's own answer would repeat the whole input."""
    return refusal(422, first_problem(error))


async def _failed(_request: Request, error: Exception) -> Any:
    return refusal(422 if isinstance(error, InputError) else 500, str(error))
