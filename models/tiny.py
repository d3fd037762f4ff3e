"""Runs a fitted twin's tiny Llama in numpy. It needs no torch, and at this size is faster."""

import functools
import math
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError, ModelFailure
from ..core.files import MEGABYTE, parse_json, read_bytes, read_text
from ..core.hashing import digest
from .protocol import Reply, Request, encodable

TWIN_MARK = "twingym_twin"  # in config.json
END = "<|end|>"
BLOCK = 64  # tokens
_KEPT_BLOCKS, _KEPT_REPLIES = 1024, 16384

Array = NDArray[np.float32]
Ids = tuple[int, ...]


def is_tiny_twin(folder: Path) -> bool:
    """Return whether a folder's config.json marks it as a fitted tiny twin."""
    path = folder / "config.json"
    if not path.is_file():
        return False
    config = parse_json(read_text(path, "model configuration"), str(path))
    return isinstance(config, dict) and config.get(TWIN_MARK) is True


class TinyModel:
    """A fitted twin's model. It reads a prompt in fixed blocks, so caching changes no reply."""

    def __init__(self, name: str, folder: Path) -> None:
        import safetensors.numpy
        import threadpoolctl
        import tokenizers

        self.name = name
        stored = read_bytes(folder / "model.safetensors", "twin's weights", 1024 * MEGABYTE)
        words = read_text(folder / "tokenizer.json", "twin's tokenizer", 64 * MEGABYTE)
        config = parse_json(read_text(folder / "config.json", "model configuration"), str(folder))
        self.version = digest(stored.hex(), words)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(words)
            self._llama = Llama(config, safetensors.numpy.load(stored))
        except Exception as error:  # neither library's errors have a base of their own
            raise InputError(f"Cannot load the twin in {folder}: {error}. Fit it again.") from None
        self._end = self._tokenizer.token_to_id(END)
        self._lock = threading.Lock()  # threads would only fight over the interpreter
        # At this size BLAS's threads only spin, and beside a busy core they are many times slower.
        self._blas = threadpoolctl.ThreadpoolController().select(internal_api="openblas")
        self._block = functools.lru_cache(_KEPT_BLOCKS)(self._read_block)
        self._reply = functools.lru_cache(_KEPT_REPLIES)(self._write)

    def generate(self, request: Request) -> Reply:
        """Return the twin's reply, which is kept for a repeat of the request."""
        if request.extra or request.tools:
            raise InputError(f"{self.name} is a tiny twin, which takes no extra fields or tools.")
        turns = (
            f"<|{role}|>{text}{END if role == 'assistant' else ''}"
            for role, text in request.messages
        )
        prompt = encodable("".join(turns) + "<|assistant|>")
        with self._lock, self._blas.limit(limits=1):
            return self._reply(prompt, request.max_tokens, request.temperature, request.seed)

    def _write(self, text: str, limit: int, temperature: float, seed: int | None) -> Reply:
        prompt = tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)
        room = self._llama.window - len(prompt)
        if room < 1:
            detail = f"{len(prompt)} prompt tokens do not fit in {self._llama.window}"
            raise ModelFailure("context_overflow", detail)
        limit, at = min(limit, room), (len(prompt) - 1) // BLOCK * BLOCK
        cache, unread, written = self._cache(prompt[:at], len(prompt) + limit), prompt[at:], []
        rng = np.random.default_rng(seed) if temperature else None
        while len(written) < limit and written[-1:] != [self._end]:
            logits = self._llama.advance(unread, cache, at)[-1] @ self._llama.head
            if rng:
                logits = logits / temperature + rng.gumbel(size=len(logits))
            at, unread = at + len(unread), (int(logits.argmax()),)
            written += unread
        ended = written[-1] == self._end
        said = written[:-1] if ended else written
        answer = self._tokenizer.decode(said, skip_special_tokens=False)
        return Reply(answer, "", "stop" if ended else "length", len(prompt), len(written))

    def _cache(self, blocks: Ids, size: int) -> Array:
        cache = self._llama.empty_cache(size)
        for end in range(BLOCK, len(blocks) + 1, BLOCK):
            cache[..., end - BLOCK : end, :] = self._block(blocks[:end])
        return cache

    def _read_block(self, tokens: Ids) -> Array:
        """The keys and values of the last block of `tokens`."""
        cache = self._cache(tokens[:-BLOCK], len(tokens))
        self._llama.advance(tokens[-BLOCK:], cache, len(tokens) - BLOCK)
        return cache[..., -BLOCK:, :].copy()


class Llama:
    """A Llama with tied embeddings and no grouped heads. Norms' gains are folded into weights."""

    def __init__(self, config: dict[str, Any], stored: dict[str, Any]) -> None:
        weights = {name: each.astype(np.float32) for name, each in stored.items()}
        self.window: int = config["max_position_embeddings"]
        self._heads, self._size = config["num_attention_heads"], config["head_dim"]
        self._epsilon = np.float32(config["rms_norm_eps"])
        self._embedding = weights["model.embed_tokens.weight"]
        self.head = np.ascontiguousarray((self._embedding * weights["model.norm.weight"]).T)

        def matrix(layer: int, names: str, norm: str = "") -> Array:
            prefix = f"model.layers.{layer}"
            rows = np.concatenate([weights[f"{prefix}.{n}_proj.weight"] for n in names.split()])
            gain = weights[f"{prefix}.{norm}_layernorm.weight"] if norm else 1
            return np.ascontiguousarray((rows * gain).T)

        self._layers = [
            (
                matrix(layer, "self_attn.q self_attn.k self_attn.v", "input"),
                matrix(layer, "self_attn.o"),
                matrix(layer, "mlp.gate mlp.up", "post_attention"),
                matrix(layer, "mlp.down"),
            )
            for layer in range(config["num_hidden_layers"])
        ]
        half = self._size // 2
        rates = config["rope_parameters"]["rope_theta"] ** (-np.arange(half) / half)
        angles = np.arange(self.window)[:, None] * rates
        self._cos = np.tile(np.cos(angles), 2).astype(np.float32)
        self._sin = np.hstack([-np.sin(angles), np.sin(angles)]).astype(np.float32)
        self._swapped = np.roll(np.arange(self._size), half)
        self._future = np.triu(np.full((BLOCK, BLOCK), -np.inf, np.float32), 1)

    def empty_cache(self, tokens: int) -> Array:
        return np.empty((len(self._layers), 2, self._heads, tokens, self._size), np.float32)

    def advance(self, tokens: Ids, cache: Array, at: int) -> Array:
        """Up to a block of tokens from position `at`: fills `cache`, and gives their states."""
        count, end, state = len(tokens), at + len(tokens), self._embedding[list(tokens)]
        cos, sin, scale = self._cos[at:end], self._sin[at:end], 1 / math.sqrt(self._size)
        for (attend, merge, widen, narrow), kept in zip(self._layers, cache, strict=True):
            parts = (self._normed(state) @ attend).reshape(count, 3, self._heads, self._size)
            parts = parts.transpose(1, 2, 0, 3)
            queries, keys = parts[:2] * cos + parts[:2].take(self._swapped, -1) * sin
            kept[0, :, at:end], kept[1, :, at:end] = keys, parts[2]
            scores = (queries * scale) @ kept[0, :, :end].transpose(0, 2, 1)
            if count > 1:
                scores[..., at:] += self._future[:count, :count]
            scores = np.exp(scores - scores.max(-1, keepdims=True))
            mixed = scores @ kept[1, :, :end] / scores.sum(-1, keepdims=True)
            state = state + mixed.transpose(1, 0, 2).reshape(count, -1) @ merge
            wide = self._normed(state) @ widen
            half, values = wide[:, : len(narrow)] / 2, wide[:, len(narrow) :]
            state = state + (half * (1 + np.tanh(half)) * values) @ narrow  # SiLU, safely
        return self._normed(state)

    def _normed(self, state: Array) -> Array:
        mean_square = (state * state).sum(-1, keepdims=True) / len(state.T)
        return state / np.sqrt(mean_square + self._epsilon)
