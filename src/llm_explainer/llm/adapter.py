"""Finding out, from a server's refusals and replies, how it must be asked. Each remedy is tried once a request."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from llm_explainer.core.chat import Reply, ReplyGrammar, Request
from llm_explainer.core.errors import Rejected
from llm_explainer.llm import remedies
from llm_explainer.llm.failures import Unsupported
from llm_explainer.llm.provider import Provider, fitted
from llm_explainer.llm.remedies import Remedy
from llm_explainer.llm.remote import RemoteModel
from llm_explainer.llm.reply_text import json_in
from llm_explainer.llm.reshaping import Reshaped

Buy = Callable[[Provider, Request, ReplyGrammar], Reply]


@dataclass
class Adapter:
    """Keeps the model as it was last adapted, so that later requests, also of other threads, are right at once."""

    model: RemoteModel
    keeps_promises: bool  # whether a missing call or schema is the model's slip, and no sign of a lack

    def complete(self, buy: Buy, request: Request, grammar: ReplyGrammar) -> Reply:
        attempts = _Attempts(buy, request, grammar)
        answer = attempts.accepted if self.keeps_promises else attempts.usable
        model, reply = answer(before := self.model)
        if model is not before:
            self.model = model
        return reply.model_copy(
            update={
                "usd": sum(each.usd for each in attempts.paid),
                "price": sum(each.price for each in attempts.paid),
                "adaptations": tuple({remedy.topic: remedy.note for remedy in model.remedies}.values()),
            }
        )


@dataclass
class _Attempts:
    buy: Buy
    request: Request
    grammar: ReplyGrammar
    paid: list[Reply] = field(default_factory=list)

    def usable(self, model: RemoteModel) -> tuple[RemoteModel, Reply]:
        """Some servers accept tools or a schema, and ignore them. Another way of asking is kept only if it works."""
        model, reply = self.accepted(model)
        if remedy := _first_new(model, self._for_ignored(model, reply)):
            try:
                other, second = self.usable(model.with_remedy(remedy))
            except Rejected:
                return model, reply
            if self._is_as_asked(second):
                return other, second
        return model, reply

    def accepted(self, model: RemoteModel) -> tuple[RemoteModel, Reply]:
        """Asks until the server takes the request, and the model gets to the end of its thinking."""
        while True:
            sent = self._sent(model)
            try:
                self.paid.append(given := self.buy(model, sent, self.grammar))
            except Unsupported as refusal:
                fitting = remedies.for_refusal(refusal.said, model.sent_body(sent), model.profile, model.remedies)
                if (remedy := _first_new(model, fitting)) is None:
                    raise
            else:
                reply = Reshaped(self.request, model.profile).reply(given)
                fitting = remedies.for_cut_off_thinking(model.profile)
                helpful = (each for each in fitting if self._changes_request(model, each))
                if not reply.is_cut_off_thinking or (remedy := _first_new(model, helpful)) is None:
                    return model, reply
            model = model.with_remedy(remedy)

    def _sent(self, model: RemoteModel) -> Request:
        return fitted(Reshaped(self.request, model.profile).request(self.grammar), model)

    def _changes_request(self, model: RemoteModel, remedy: Remedy) -> bool:
        """More room is none where the context is full."""
        other = model.with_remedy(remedy)
        return other.sent_body(self._sent(other)) != model.sent_body(self._sent(model))

    def _for_ignored(self, model: RemoteModel, reply: Reply) -> Iterable[Remedy]:
        has_failed = reply.refusal or reply.finish_reason in ("error", "content_filter") or reply.is_cut_off_thinking
        was_on_its_way = reply.finish_reason == "length" and reply.message.content.lstrip().startswith("{")
        if has_failed or self._is_as_asked(reply):
            return []
        if Reshaped(self.request, model.profile).schema is None:
            return [remedies.BY_SCHEMA]
        return [] if was_on_its_way else [remedies.IN_PROMPT]

    def _is_as_asked(self, reply: Reply) -> bool:
        config = self.request.config
        if config.call_tool:
            return bool(reply.message.tool_calls)
        return not config.output_schema or json_in(reply.message.content, config.output_schema) is not None


def _first_new(model: RemoteModel, candidates: Iterable[Remedy]) -> Remedy | None:
    """One that has not been tried, and that the profile does not hold already."""
    tried, profile = {remedy.note for remedy in model.remedies}, model.profile
    new = (each for each in candidates if each.note not in tried and profile.model_copy(update=each.changes) != profile)
    return next(new, None)
