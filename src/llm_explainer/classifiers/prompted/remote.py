"""A prompt's LLM at OpenAI or another server. Every request goes through the meter."""

from collections.abc import Sequence
from dataclasses import replace

from llm_explainer.classifiers.concurrency import side_by_side
from llm_explainer.classifiers.draws import made_up_log_probabilities
from llm_explainer.classifiers.prompted.file import Prompt, PromptFile
from llm_explainer.classifiers.prompted.labels import Labels, Verdict
from llm_explainer.classifiers.survey import Inputs
from llm_explainer.core.chat import Effort, GenerateConfig, Pieces, Request, Usage
from llm_explainer.core.errors import ClassifierError, InputError, LLMError, Rejected
from llm_explainer.core.example import CallPrice
from llm_explainer.core.records import digest
from llm_explainer.llm.connect import connect
from llm_explainer.llm.failures import FULL_CONTEXT
from llm_explainer.llm.options import LLMOptions
from llm_explainer.metering.meter import current_meter

_USUAL_ANSWER = 2  # tokens
_USUAL_THINKING = 0.1  # of the room for it
_FILTERED = ("content_filter", "content management policy", "invalid_prompt", "usage policy")


class _AnyAnswer:
    """A prompt's answer is held to no grammar."""

    def pieces(self) -> Pieces:
        yield ".*"

    def sample(self, effort: Effort) -> str:
        return ""


class RemoteJudge:
    def __init__(self, file: PromptFile, options: LLMOptions) -> None:
        self._llm, self._labels = connect(options), Labels(file.names)
        self._config = GenerateConfig(max_tokens=file.answer_tokens, sampling={"temperature": 0}, logprobs=True)
        assert self._llm.adapter
        self._profile = self._llm.adapter.model.profile
        self.identity = [options.endpoint, file.llm, options.repeat, self._profile.body]

    def price(self, prompt: Prompt, segments: Sequence[str]) -> CallPrice:
        request = self._request(prompt, segments)
        return CallPrice(expected=self._expected(request)[0], worst=self._llm.worst_usd(request))

    def verdicts(self, prompt: Prompt, inputs: Inputs, draw: int, _whole: Sequence[str] | None = None) -> list[Verdict]:
        distinct = list(dict.fromkeys(map(tuple, inputs)))
        answers = side_by_side(lambda segments: self._verdict(prompt, segments, draw), distinct)
        by_input = dict(zip(distinct, answers, strict=True))
        return [by_input[tuple(segments)] for segments in inputs]

    def _request(self, prompt: Prompt, segments: Sequence[str]) -> Request:
        return Request(messages=prompt.messages(segments), config=self._config)

    def _expected(self, request: Request) -> tuple[float, int]:
        """The cost, and the tokens that count against a limit per minute."""
        read = self._llm.provider.count(request)
        written = max(_USUAL_ANSWER, self._config.max_tokens // 8) + round(_USUAL_THINKING * self._profile.thinking)
        return self._llm.tariff.expected(Usage(input=read, output=written)), read + self._config.max_tokens

    def _verdict(self, prompt: Prompt, segments: Sequence[str], draw: int) -> Verdict:
        llm, request = replace(self._llm, draw=draw), self._request(prompt, segments)
        if (tokens := llm.provider.count(request) + self._config.max_tokens) > llm.provider.context:
            raise InputError(f"the prompt with this text has {tokens:,} tokens, and {llm.name} holds fewer")
        if (rehearsal := current_meter().rehearsal) and llm.cached_reply(request) is None:
            rehearsal.book(digest(prompt.system, prompt.prompt, segments, draw), *self._expected(request))
            logs = made_up_log_probabilities(" ".join(segments), len(self._labels.names), draw)
            return Verdict(logs, int(logs.argmax()), () if self._profile.top_logprobs else ("no_probabilities",))
        try:
            reply = llm.answer(request, _AnyAnswer())
        except LLMError as error:
            if error.fatal:
                raise
            if isinstance(error, Rejected) and any(sign in str(error) for sign in _FILTERED):
                return Verdict(None, None, ("refused",), str(error))
            is_the_texts_fault = isinstance(error, Rejected) and FULL_CONTEXT.search(str(error))
            raise (InputError if is_the_texts_fault else ClassifierError)(str(error)) from None
        if reply.finish_reason == "error" or reply.is_cut_off_thinking:
            how = "with an error" if reply.finish_reason == "error" else "while it was thinking; raise max_tokens"
            raise ClassifierError(f"the reply of {llm.name} ended {how}")
        return self._labels.read(reply)
