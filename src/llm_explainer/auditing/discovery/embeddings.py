"""Words that are near in meaning, by a small model's table of token embeddings. The model itself is never run."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from llm_explainer.core.classifier import Floats
from llm_explainer.core.errors import InputError, first_line

_TABLES = ("word_embeddings.weight", "tok_embeddings.weight", "embed_tokens.weight", "embeddings")
# The least mean cosine with one word, and with the members of a large family. Unrelated words have about 0.
_NEAR_ONE, _NEAR_MANY = 0.3, 0.16
_STEM = 5


class Neighbours:
    """Without a model, only words with the same beginning are near."""

    def __init__(self, corpus_words: Sequence[str], model: str | None) -> None:
        self._own = [word for word in corpus_words if word[0].isalpha()]
        self._table: Any = None
        if model:
            self._tokenizer, self._table = _load(model)
            known = set(self._own)
            tokens = sorted(self._tokenizer.get_vocab().items(), key=lambda item: item[1])
            whole = ((token.removeprefix("▁").removeprefix("Ġ"), number) for token, number in tokens)
            others = {word: n for word, n in whole if len(word) > 2 and word.isalpha() and word.lower() not in known}
            self._others = list(others)
            self._own_vectors, self._other_vectors = self._vectors(self._own), _unit(self._table[list(others.values())])

    def nearest(self, members: Sequence[str], tried: Collection[str], own: int, others: int) -> list[str]:
        """So many untried words of the corpus, and so many of the model's own vocabulary."""
        stems = {member.lower()[:_STEM] for member in members if len(member) >= _STEM - 1}
        kin = [w for w in self._own if w not in tried and (w[:_STEM] in stems or w[: _STEM - 1] in stems)][: own // 2]
        if self._table is None:
            return kin
        centre = self._vectors(members).mean(axis=0)
        least = max(_NEAR_MANY, _NEAR_ONE / len(members) ** 0.25)
        near = _best(self._own, self._own_vectors @ centre - least, tried, own)
        beyond = _best(self._others, self._other_vectors @ centre - least, tried, others)
        return list(dict.fromkeys(near + kin + beyond))

    def typical(self, members: Sequence[str]) -> set[str]:
        """A family's members, in lower case, less the third of them that are furthest from it in meaning."""
        if self._table is None:
            return set()
        vectors = self._vectors(members)
        nearest = np.argsort(-(vectors @ vectors.mean(axis=0)).round(4), kind="stable")
        return {members[n].lower() for n in nearest[: 2 * len(members) // 3]}

    def _vectors(self, words: Sequence[str]) -> Any:
        encodings = self._tokenizer.encode_batch(list(words), add_special_tokens=False)
        rows = [self._table[encoding.ids or [0]].mean(axis=0) for encoding in encodings]
        return _unit(np.array(rows, dtype=np.float32).reshape(len(words), self._table.shape[1]))


def _best(words: Sequence[str], margins: Floats, tried: Collection[str], count: int) -> list[str]:
    near = np.flatnonzero(margins > 0)
    ranked = (words[n] for n in near[np.argsort(-margins[near].round(4), kind="stable")])
    return [word for word in ranked if word.lower() not in tried][:count]


def _unit(vectors: Any) -> Any:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


@lru_cache(maxsize=1)
def _load(model: str) -> tuple[Any, Any]:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open
    from tokenizers import Tokenizer

    def file(name: str) -> str:
        return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)

    try:
        tokenizer = Tokenizer.from_file(file("tokenizer.json"))
        with safe_open(file("model.safetensors"), "np") as weights:
            if not (names := [name for name in weights.keys() if name.endswith(_TABLES)]):  # noqa: SIM118
                raise ValueError("it has no table of token embeddings")
            table = weights.get_tensor(names[0]).astype(np.float32)
    except Exception as error:  # the hub and each file's reader raise their own kinds
        raise InputError(f"cannot load the embeddings {model}: {first_line(error)}") from error
    tokenizer.no_padding()
    return tokenizer, table - table.mean(axis=0)
