"""What is kept of a conversation beside its result."""

from llm_explainer.conversation.loop import Conversation
from llm_explainer.core.explanation import ConversationSummary


def summarise(
    conversation: Conversation, scheme: str, digest: str, probes: int, answers: dict[str, str]
) -> ConversationSummary:
    replies = conversation.replies
    usages = [reply.usage for reply in replies if reply.usage]
    return ConversationSummary(
        llm=conversation.model.name,
        answered_by=tuple(dict.fromkeys(reply.model for reply in replies)),
        scheme=scheme,
        scheme_digest=digest,
        requests=len(replies),
        cached_requests=sum(reply.cached for reply in replies),
        input_tokens=sum(usage.input for usage in usages),
        output_tokens=sum(usage.output for usage in usages),
        uncached_usd=sum(reply.price for reply in replies),
        probes=probes,
        corrections=conversation.corrections,
        faults=dict(conversation.faults),
        answers=answers,
        adaptations=tuple(dict.fromkeys(note for reply in replies for note in reply.adaptations)),
    )
