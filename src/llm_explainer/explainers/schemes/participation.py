"""A conversation in which the LLM did nothing is an error, since its result would pass for the LLM's work."""

from typing import NoReturn

from llm_explainer.core.errors import LLMError
from llm_explainer.core.explanation import Attribution
from llm_explainer.explainers.schemes import mask_tool
from llm_explainer.explainers.schemes.context import StepContext


def check_took_part(context: StepContext, attribution: Attribution | None = None) -> None:
    """Called as the conversation goes on, so that it ends before more is paid, and last with its scores."""
    conversation = context.conversation
    if context.environment.is_rehearsal or not conversation.replies:
        return
    if conversation.calls_required and not (context.tried or context.replacements):
        did_nothing(context, f"made no valid call to {mask_tool.NAME}")
    if attribution and all(score is None for score in attribution.scores):
        did_nothing(context, "gave no valid score")
    if attribution and not any(reply.message.shown.strip() for reply in conversation.replies):
        did_nothing(context, "gave only empty replies")


def did_nothing(context: StepContext, what: str) -> NoReturn:
    conversation = context.conversation
    faults = ", ".join(f"{count} {fault.replace('_', ' ')}" for fault, count in conversation.faults.most_common(3))
    raise LLMError(
        f"{conversation.replies[-1].model} {what} in {len(conversation.replies)} replies{faults and f' ({faults})'}; "
        "use a stronger --llm, ask again with another --repeat, or use --method rank-search, which needs no LLM"
    )
