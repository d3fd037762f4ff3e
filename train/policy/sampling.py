"""Samples replies from the weights being trained, in this process."""

import random
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from ...models.chat import cache_argument
from ...models.protocol import Sample, TokenRequest
from .packing import Layout, Pack, additive, batched, pack
from .scoring import Scorer
from .tree_cache import TreeCache, folded_attention
from .weights import Weights

_PLAIN_BATCH = 16
_GROWTH = 32  # tokens for each reply by which a cache grows


class _Draft:
    """One reply. It has its own random stream, so its neighbours do not affect its sample."""

    def __init__(self, request: TokenRequest, ends: frozenset[int]) -> None:
        self.request = request
        self.random = random.Random(request.seed)
        self.tokens: list[int] = []
        self.log_probs: list[float] = []
        self.ended = self.is_done = False
        self._ends = ends

    def add(self, token: int, log_prob: float) -> None:
        if not self.is_done:
            self.tokens.append(token)
            self.log_probs.append(log_prob)
            self.ended = token in self._ends
            self.is_done = self.ended or len(self.tokens) >= self.request.max_tokens


def _pick(drafts: Sequence[_Draft], logits: Tensor) -> Tensor:
    """Each draft's next token, by inverting the distribution at a uniform draw."""
    given = [(each.request.temperature, each.random.random()) for each in drafts]
    columns = torch.tensor(given, dtype=torch.float64, device=logits.device).T[..., None]
    temperatures, draws = columns
    scaled = logits.float() / temperatures.where(temperatures > 0, 1).float()
    log_probs = torch.log_softmax(scaled, -1)
    totals = log_probs.exp().cumsum(-1, dtype=torch.float64)
    drawn = torch.searchsorted(totals, draws * totals[:, -1:], right=True)
    tokens = drawn.clamp(max=logits.shape[1] - 1).where(temperatures > 0, logits.argmax(-1, True))
    chosen = log_probs.gather(1, tokens)[:, 0].tolist()
    for draft, token, log_prob in zip(drafts, tokens[:, 0].tolist(), chosen, strict=True):
        draft.add(token, log_prob)
    return tokens[:, 0]


class LocalSampler:
    """Samples replies from the model in this process.

    Prompts are packed as trees where a trial shows that the architecture allows it.
    """

    def __init__(self, weights: Weights, scorer: Scorer) -> None:
        self._model, self._device, self._ends = weights.model, weights.device, weights.end_tokens
        self._scorer = scorer
        self._config = config = weights.model.config.get_text_config()
        self._cache_argument = cache_argument(weights.model)
        heads = getattr(config, "num_attention_heads", 1)
        share = (getattr(config, "num_key_value_heads", None) or heads) / heads
        width = getattr(config, "head_dim", None) or config.hidden_size // heads
        self._token_bytes = 2 * config.num_hidden_layers * heads * share * width
        self._token_bytes *= self._device.dtype.itemsize
        self.uses_trees = scorer.branches(100)
        self.uses_trees = self.uses_trees and self._decodes_trees()

    @torch.no_grad()
    def sample_all(self, requests: Sequence[TokenRequest]) -> list[Sample]:
        drafts = [_Draft(request, self._ends) for request in requests]
        longest = max(len(each.prompt) + each.max_tokens for each in requests)
        with self._device.computing():
            if self.uses_trees and self._scorer.branches(longest):
                self._sample_packed(drafts)
            else:
                drafts_by_length = sorted(drafts, key=lambda each: len(each.request.prompt))
                for first in range(0, len(drafts), _PLAIN_BATCH):
                    self._sample_plainly(drafts_by_length[first : first + _PLAIN_BATCH])
        return [Sample(tuple(d.tokens), tuple(d.log_probs), d.ended) for d in drafts]

    def _sample_packed(self, drafts: Sequence[_Draft]) -> None:
        prompts = [each.request.prompt for each in drafts]
        limit = max(each.request.max_tokens for each in drafts)
        reserve = 1 + limit // 8  # most replies end well before their limit
        width = self._scorer.pack_width(max(map(len, prompts))) + 8 * reserve
        packs = pack(prompts, [1] * len(prompts), width, True, reserve)
        for batch in batched(packs, int(self._device.cache_bytes() / self._token_bytes), limit):
            layout = Layout(batch, self._device.where)
            slack = min(limit, _GROWTH) * max(len(each.members) for each in batch)
            sizes = self._config.num_hidden_layers, len(batch), layout.width, slack
            cache = TreeCache(*sizes, self._device.dtype)
            live = [drafts[member] for each in batch for member in each.members]
            tokens = _pick(live, self._read_prompts(batch, cache))
            with folded_attention(self._model):
                self._write_replies(live, tokens, layout, cache)
            cache.release()

    def _read_prompts(self, packs: list[Pack], cache: TreeCache) -> Tensor:
        states, step = [], max(1, self._scorer.micro_batch_tokens // cache.width)
        for first in range(0, len(packs), step):
            cache.writing = slice(first, first + step)
            layout = Layout(packs[cache.writing], self._device.where)
            states.append(self._states(layout.inputs(self._device.dtype), layout.outputs, cache))
        cache.writing, cache.end = slice(None), cache.width
        return self._scorer.logits(torch.cat(states))

    def _write_replies(
        self, live: list[_Draft], tokens: Tensor, layout: Layout, cache: TreeCache
    ) -> None:
        where, dtype = self._device.where, self._device.dtype
        packs, last = layout.outputs // layout.width, (layout.outputs % layout.width)[:, None]
        visible = (torch.arange(layout.width, device=where) <= last) & (last < layout.ends[packs])
        positions = layout.positions.flatten()[layout.outputs]
        while going := [index for index, each in enumerate(live) if not each.is_done]:
            if len(going) < len(live):
                live, index = [live[each] for each in going], torch.tensor(going, device=where)
                tokens, positions = tokens[index], positions[index]
                packs, visible = packs[index], visible[index]
                busy, renumbered = packs.unique(return_inverse=True)
                if 4 * len(busy) <= 3 * cache.packs:
                    cache.keep(busy)
                    packs = renumbered
            # Each draft takes the next free slot in its pack.
            slots = torch.arange(len(live), device=where) - torch.searchsorted(packs, packs)
            count = int(slots.max()) + 1
            visible = torch.cat([visible, slots[:, None] == torch.arange(count, device=where)], 1)
            positions = positions + 1
            places = packs * count + slots
            table = torch.zeros((2, cache.packs * count), dtype=torch.long, device=where)
            table[:, places] = torch.stack([tokens, positions])
            mask = visible.new_ones((cache.packs * count, visible.shape[1]))
            mask[places] = visible
            inputs = {
                "input_ids": table[0].view(-1, count),
                "position_ids": table[1].view(-1, count),
                "attention_mask": additive(mask.view(cache.packs, 1, count, -1), dtype),
            }
            tokens = _pick(live, self._scorer.logits(self._states(inputs, places, cache)))
            cache.end += count

    def _states(self, inputs: dict[str, Any], places: Tensor, cache: TreeCache) -> Tensor:
        inputs = inputs | {self._cache_argument: cache.cache}
        return self._scorer.states(inputs, places, use_cache=True)

    def _sample_plainly(self, drafts: Sequence[_Draft]) -> None:
        """Through transformers' own loop, which knows every architecture's cache."""
        width, end = max(len(each.request.prompt) for each in drafts), min(self._ends)
        padding = [width - len(each.request.prompt) for each in drafts]
        ids = [(end,) * n + each.request.prompt for n, each in zip(padding, drafts, strict=True)]
        mask = [[0] * n + [1] * (width - n) for n in padding]

        def force(_: Tensor, logits: Tensor) -> Tensor:
            tokens = _pick(drafts, logits)
            tokens[[index for index, each in enumerate(drafts) if each.is_done]] = end
            return torch.full_like(logits, -torch.inf).scatter_(1, tokens[:, None], 0)

        limit = max(each.request.max_tokens for each in drafts)
        # The model's own settings could add penalties, so they are set aside.
        own = self._model.generation_config
        self._model.generation_config = transformers.GenerationConfig(
            max_new_tokens=limit, eos_token_id=end, pad_token_id=end
        )
        try:
            self._model.generate(
                input_ids=torch.tensor(ids, device=self._device.where),
                attention_mask=torch.tensor(mask, device=self._device.where),
                logits_processor=[force],
                synced_gpus=False,  # each process samples at its own pace
            )
        finally:
            self._model.generation_config = own

    def _decodes_trees(self) -> bool:
        prompts = [(5, 9, 4, 12, 13), (5, 9, 4, 30), (5, 9, 4, 30)]
        try:
            samples = self.sample_all([TokenRequest(p, 4, 1.0, n) for n, p in enumerate(prompts)])
        except Exception:  # whatever an unusual architecture raises
            return False
        pairs = [(prompt, each.tokens) for prompt, each in zip(prompts, samples, strict=True)]
        scored = self._scorer.log_probs(pairs)
        rows = [torch.tensor(each.log_probs) for each in samples]
        return self._scorer.agree(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), scored)
