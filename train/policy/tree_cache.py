"""The attention cache of packs whose members write replies side by side.

A pack's members read one copy of their shared prefix, and a mask keeps their replies apart.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.cache_utils import Cache, DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward

_FOLDED = "twingym_folded"


class _Layer(DynamicLayer):
    def __init__(self, owner: "TreeCache") -> None:
        super().__init__()
        self.owner = owner
        self.buffers: list[Tensor] = []
        self.is_initialized = True

    def get_seq_length(self) -> int:
        return self.owner.end

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        owner, sides = self.owner, (key_states, value_states)
        end = owner.end + key_states.shape[2]
        if not self.buffers or end > self.buffers[0].shape[2]:
            self._grow(sides, max(end, owner.width) + owner.slack)
        for buffer, states in zip(self.buffers, sides, strict=True):
            buffer[owner.writing, :, owner.end : end] = states
        if not owner.end:
            return sides
        return self.buffers[0][:, :, :end], self.buffers[1][:, :, :end]

    def _grow(self, like: tuple[Tensor, Tensor], capacity: int) -> None:
        owner = self.owner
        # Zeros, because attention multiplies even masked values.
        grown = [
            each.new_zeros((owner.packs, each.shape[1], capacity, each.shape[3]), dtype=owner.dtype)
            for each in like
        ]
        for new, old in zip(grown, self.buffers, strict=False):
            new[:, :, : old.shape[2]] = old
        self.buffers = grown


class TreeCache:
    """The keys and values of several packs.

    A forward pass writes the packs in `writing`, from the position `end` on.
    """

    def __init__(self, layers: int, packs: int, width: int, slack: int, dtype: torch.dtype) -> None:
        self.packs, self.width, self.slack, self.dtype = packs, width, slack, dtype
        self.writing = slice(None)
        self.end = 0
        self._layers = [_Layer(self) for _ in range(layers)]
        self.cache = Cache(layers=list(self._layers))

    def keep(self, packs: Tensor) -> None:
        self.packs = len(packs)
        for layer in self._layers:
            layer.buffers = [buffer.index_select(0, packs) for buffer in layer.buffers]

    def release(self) -> None:
        """Now, and not when the garbage collector finds the cycle."""
        for layer in self._layers:
            layer.buffers = []


def _folded_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Heads that share keys go in as more queries. Given a mask, transformers would instead copy
    the whole cache for each of them, at every token."""
    packs, heads, queries, features = query.shape
    repeats = heads // key.shape[1]
    if repeats == 1 or attention_mask is None or options.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    output = torch.nn.functional.scaled_dot_product_attention(
        query.reshape(packs, -1, repeats * queries, features),
        key,
        value,
        attention_mask.repeat(1, 1, repeats, 1),
        scale=options.get("scaling"),
    )
    return output.reshape(packs, heads, queries, -1).transpose(1, 2).contiguous(), None


AttentionInterface.register(_FOLDED, _folded_attention)


@contextlib.contextmanager
def folded_attention(model: Any) -> Iterator[None]:
    config = model.config.get_text_config()
    before = config._attn_implementation
    if before == "sdpa" and model._supports_attention_backend:
        config._attn_implementation = _FOLDED
    try:
        yield
    finally:
        config._attn_implementation = before
