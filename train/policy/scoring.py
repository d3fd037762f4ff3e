"""Log-probabilities of response tokens, with logits computed only there, and in chunks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers.cache_utils import DynamicCache

from .packing import Ids, Layout, Pack, batched, pack
from .weights import Weights

Pair = tuple[Ids, Ids]  # a prompt and its response

_TRIAL = [(5, 9, 4, *range(10, 22)), (5, 9, 4, 30, 7), (5, 9, 31, 8)]


class MicroBatch(NamedTuple):
    """The packs of one forward pass.

    `rows` number its pairs, in the order of the tensors that `Scorer` returns for it.
    """

    packs: list[Pack]
    rows: list[int]
    responses: list[Ids]


class Scorer(torch.nn.Module):
    """Computes the log-probabilities of responses.

    Two shortcuts depend on the architecture, and each is taken only if a trial shows that it
    changes nothing: packing as trees, and applying the output layer apart from the rest.
    """

    def __init__(self, weights: Weights, micro_batch_tokens: int | None = None) -> None:
        super().__init__()
        self.model = weights.model
        self.device = weights.device
        self.micro_batch_tokens = micro_batch_tokens or weights.device.micro_batch_tokens
        self._config = weights.model.config.get_text_config()
        self._longest_tree = _full_attention_span(weights.model.config)
        self._narrow: int | None = None
        with torch.no_grad(), self.device.computing():
            self.has_plain_head = self._has_plain_head()
            if not self._takes_trees():
                self._longest_tree = 0

    def branches(self, longest: int) -> bool:
        return longest <= self._longest_tree

    def pack_width(self, longest: int) -> int:
        """Return how many tokens a pack may hold.

        Attention is dense in a pack, and at this width costs less than the other layers.
        """
        usual = max(4 * self._config.hidden_size, 2 * longest)
        return min(self._narrow or usual, self.micro_batch_tokens)

    def narrow_to(self, width: int) -> None:
        """Limit the width of packs.

        For rows that are known to share little. A longer one gets a pack of its own.
        """
        self._narrow = width

    def plan(self, pairs: Sequence[Pair]) -> list[MicroBatch]:
        sequences = [prompt + response[:-1] for prompt, response in pairs]
        longest = max(map(len, sequences), default=0)
        wanted = [len(response) for _, response in pairs]
        packs = pack(sequences, wanted, self.pack_width(longest), self.branches(longest))
        parts = []
        for batch in batched(packs, self.micro_batch_tokens):
            rows = [row for each in batch for row in each.members]
            parts.append(MicroBatch(batch, rows, [pairs[row][1] for row in rows]))
        return parts

    def forward(self, part: MicroBatch, temperature: float, entropy: bool) -> tuple[Tensor, Tensor]:
        """Each token's log-probability and, if asked for, the entropy there. Padding is zero."""
        where = self.device.where
        targets = torch.tensor([token for each in part.responses for token in each], device=where)
        size = max(1, self.device.logits_at_once // self._config.vocab_size)
        with self.device.computing():
            layout = Layout(part.packs, where)
            states = self.states(layout.inputs(self.device.dtype), layout.outputs, use_cache=False)
            chunks = list(zip(states.split(size), targets.split(size), strict=True))
            # One chunk's logits are kept for the backward pass. The rest are computed again.
            scored: list[Any] = [
                checkpoint(self._score, *chunk, temperature, entropy, use_reentrant=False)
                if torch.is_grad_enabled() and number < len(chunks)
                else self._score(*chunk, temperature, entropy)
                for number, chunk in enumerate(chunks, 1)
            ]
        lengths = torch.tensor([len(each) for each in part.responses], device=where)
        mask = torch.arange(max(map(len, part.responses)), device=where) < lengths[:, None]
        empty = torch.zeros(mask.shape, device=where)
        log_probs, entropies = map(torch.cat, zip(*scored, strict=True))
        return empty.masked_scatter(mask, log_probs), empty.masked_scatter(mask, entropies)

    @torch.no_grad()
    def log_probs(self, pairs: Sequence[Pair], temperature: float = 1.0) -> Tensor:
        """Return the responses' log-probabilities on the CPU, with a row for each pair."""
        result = torch.zeros(len(pairs), max((len(response) for _, response in pairs), default=0))
        for part in self.plan(pairs):
            scored = self(part, temperature, False)[0]
            result[part.rows, : scored.shape[1]] = scored.cpu()
        return result

    def states(self, inputs: dict[str, Any], places: Tensor, **options: Any) -> Tensor:
        """What `logits` takes, at those places of the flattened batch."""
        body = self.model.base_model if self.has_plain_head else self.model
        # Unlike indexing, index_select has a repeatable backward pass on the CPU.
        return body(**inputs, **options)[0].flatten(0, 1).index_select(0, places)

    def logits(self, states: Tensor) -> Tensor:
        return self._head(states) if self.has_plain_head else states.float()

    def _head(self, states: Tensor) -> Tensor:
        logits, config = self.model.get_output_embeddings()(states).float(), self._config
        scale = getattr(config, "logit_scale", 1) or 1
        scale /= getattr(config, "logits_scaling", 1) or 1
        logits = logits if scale == 1 else logits * scale
        cap = getattr(config, "final_logit_softcapping", None)
        return cap * torch.tanh(logits / cap) if cap else logits

    def _score(
        self, states: Tensor, targets: Tensor, temperature: float, entropy: bool
    ) -> tuple[Tensor, Tensor]:
        logits = self.logits(states)
        every = torch.log_softmax(logits if temperature == 1 else logits / temperature, -1)
        chosen = every.gather(1, targets[:, None])[:, 0]
        return chosen, -(every.exp() * every).sum(-1) if entropy else torch.zeros_like(chosen)

    def _has_plain_head(self) -> bool:
        ids = torch.tensor([_TRIAL[0]], device=self.device.where)
        whole = self.model(input_ids=ids, use_cache=False)[0]
        try:
            apart = self._head(self.model.base_model(input_ids=ids, use_cache=False)[0])
        except Exception:  # whatever an unusual architecture raises
            return False
        return self.agree(apart, whole)

    def _takes_trees(self) -> bool:
        def last_states(branching: bool) -> Tensor:
            layout = Layout(pack(_TRIAL, [2] * len(_TRIAL), 100, branching), self.device.where)
            return self.states(layout.inputs(self.device.dtype), layout.outputs, use_cache=False)

        try:
            return self.branches(100) and self.agree(last_states(True), last_states(False))
        except Exception:  # whatever an unusual architecture raises
            return False

    def agree(self, first: Tensor, second: Tensor) -> bool:
        if first.shape != second.shape:
            return False
        error = (first.float() - second.float()).norm() / second.float().norm()
        return bool(error < (2e-5 if self.device.is_exact else 3e-2))


def _full_attention_span(config: Any) -> int:
    """The longest sequence in which every layer attends to all earlier tokens."""
    layers = {type(layer).__name__ for layer in DynamicCache(config=config).layers}
    if not layers <= {"DynamicLayer", "DynamicSlidingWindowLayer"}:
        return 0
    text = config.get_text_config()
    names = ("sliding_window", "attention_chunk_size") if layers - {"DynamicLayer"} else ()
    spans = [getattr(text, name, None) for name in (*names, "window_size")]
    return min(filter(None, spans), default=1 << 30)
