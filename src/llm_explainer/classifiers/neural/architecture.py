"""What differs between transformers' architectures: their limits, and the habits that would change their answers."""

import re
from functools import partial
from typing import Any

import torch

NO_LIMIT = 1_000_000  # tokenizers write "unknown" as a huge number
_POSITION_TABLE = re.compile(r"\b(position_embeddings|positions_embed|embed_positions|wpe|pos_encoding)\b")


def vocabulary_size(model: Any) -> int:
    return len(model.get_input_embeddings().weight)


def token_limit(model: Any, tokenizer: Any) -> int:
    """The most tokens that the model is meant to read, special ones included."""
    return int(min(_positions(model), tokenizer.model_max_length))


def hard_limit(model: Any) -> int:
    """The most tokens that the model can read. With rotary or relative positions, it runs on any number."""
    names = [name for name, _ in (*model.named_parameters(), *model.named_buffers())]
    return _positions(model) if any(map(_POSITION_TABLE.search, names)) else NO_LIMIT


def _positions(model: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", None)
    if positions is None or positions < 1:
        return NO_LIMIT
    for name, table in model.named_modules():
        if name.endswith("embeddings.position_embeddings") and getattr(table, "padding_idx", None) is not None:
            return int(positions - table.padding_idx - 1)  # RoBERTa counts positions from after its padding index
    return int(positions)


def is_stock(model: Any) -> bool:
    """Whether all the code that it runs is transformers' or torch's."""
    return all(
        type(module).__module__.partition(".")[0] in ("torch", "transformers")
        and "forward" not in vars(module)
        and all(map(_is_library_hook, (*module._forward_hooks.values(), *module._forward_pre_hooks.values())))
        for module in model.modules()
    )


def has_plain_weights(model: Any) -> bool:
    """A model that is exported, compiled, quantised or spread over devices cannot be run in our way."""
    if not isinstance(model, torch.nn.Module):
        return False
    return not any(
        getattr(part, "is_quantized", False) or "forward" in vars(part) or "quantized" in type(part).__module__
        for part in model.modules()
    )


def _is_library_hook(hook: Any) -> bool:
    return getattr(getattr(hook, "func", hook), "__module__", "").partition(".")[0] in ("transformers", "llm_explainer")


def allow_unpadded_batches(model: Any) -> None:
    config = model.config.get_text_config()
    # A decoder pools its last token that is not padding, and refuses a batch unless some id means that.
    if hasattr(model, "score") and getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = -1
    model.config.use_cache = False


def keep_sparse_attention(model: Any) -> None:
    """One short input turns BigBird to full attention for good. After this, each input gets what it would get first."""
    for module in model.modules():
        if getattr(module, "attention_type", None) == "block_sparse" and hasattr(module, "set_attention_type"):
            model.register_forward_pre_hook(partial(_choose_attention, module), with_kwargs=True)
            return


def _choose_attention(stack: Any, _model: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
    length = (positional[0] if positional else named["input_ids"]).shape[1]
    sparse_above = (5 + 2 * stack.config.num_random_blocks) * stack.config.block_size
    # The switch replaces these modules, and with them the hooks by which transformers collects attention weights.
    hooks = {part: part.self._forward_hooks for part in stack.modules() if hasattr(part, "self")}
    with torch.device("meta"):  # it also draws random weights, which it then replaces with the trained ones
        stack.set_attention_type("block_sparse" if length > sparse_above else "original_full")
    for part, kept in hooks.items():
        part.self._forward_hooks = kept
