"""A prompt with its text as an open model's token ids, and which of them come from the text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import TemplateError

from llm_explainer.classifiers.prompted.file import Prompt
from llm_explainer.classifiers.prompted.packing import Ids
from llm_explainer.core.errors import ClassifierError, InputError, first_line
from llm_explainer.core.example import NO_UNIT, Example

_MARKS = ("\ue000", "\ue001")  # stand for the two texts; they are for private use, so no template has them
_MARK = re.compile(f"([{''.join(_MARKS)}])")


class ChatTokeniser:
    def __init__(self, name: str, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise ClassifierError(f"{name} has no chat template; give an instruction-tuned model")
        self._name, self._tokenizer = name, tokenizer
        specials = sorted((t.content for t in tokenizer.added_tokens_decoder.values() if t.special), key=len)
        self._special = re.compile(f"({'|'.join(map(re.escape, reversed(specials))) or '(?!)'})")

    def ids(self, prompt: Prompt, segments: Sequence[str]) -> Ids:
        return tuple(token for part, is_text in self._parts(prompt, segments) for token in self._encode(part, is_text))

    def shared_start(self, prompt: Prompt, segments: int) -> Ids:
        """What comes before the text. Its last token is left out, since that can merge with the text's first."""
        return tuple(self._encode(_MARK.split(self._rendered(prompt, _MARKS[:segments]))[0], False)[:-1])

    def owners(self, prompt: Prompt, example: Example, mask: Any, edited: Sequence[str]) -> list[int]:
        """The unit of each token. White space apart, the edited text is the characters of the original that stay."""
        by_segment = [np.full(len(text), NO_UNIT) for text in example.source.segments]
        for number, unit in enumerate(example.units):
            by_segment[unit.segment][unit.start : unit.end] = number
        kept = {
            mark: [
                n for n, sign in zip(units.tolist(), text, strict=True) if not sign.isspace() and (n < 0 or not mask[n])
            ]
            for mark, units, text in zip(_MARKS, by_segment, example.source.segments, strict=False)
        }
        frame = _MARK.split(self._rendered(prompt, _MARKS[: len(edited)]))
        of_signs = iter([n for part in frame for n in kept.get(part, [NO_UNIT] * len("".join(part.split())))])
        owners = []
        for part, is_text in self._parts(prompt, edited):
            units = [NO_UNIT if sign.isspace() else next(of_signs, NO_UNIT) for sign in part]
            offsets = self._encode(part, is_text, "offset_mapping")
            owners += [max(units[start:end], default=NO_UNIT) for start, end in offsets]
        return owners

    def _parts(self, prompt: Prompt, segments: Sequence[str]) -> list[tuple[str, bool]]:
        """The whole, as a server would tokenise it. But a text must not close its own turn with a special token."""
        if not any(map(self._special.search, segments)):
            return [(self._rendered(prompt, segments), False)]
        texts = dict(zip(_MARKS, segments, strict=False))
        frame = _MARK.split(self._rendered(prompt, _MARKS[: len(segments)]))
        return [(texts.get(part, part), part in texts) for part in frame if part]

    def _rendered(self, prompt: Prompt, segments: Sequence[str]) -> str:
        turns = [
            {"role": "system" if message.role == "developer" else message.role, "content": message.content}
            for message in prompt.messages(segments)
        ]
        try:
            options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
            return str(self._tokenizer.apply_chat_template(turns, **options))
        except TemplateError as error:
            raise InputError(f"the chat template of {self._name} refuses the prompt: {first_line(error)}") from None

    def _encode(self, part: str, is_text: bool, wanted: str = "input_ids") -> Any:
        options = {"add_special_tokens": False, "verbose": False, "return_offsets_mapping": wanted != "input_ids"}
        return self._tokenizer(part, split_special_tokens=is_text, **options)[wanted]
