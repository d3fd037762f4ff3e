"""An update's rows as tensors of B rows by L response tokens, in float32."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from .rows import Rollout, Row


@dataclass
class Tokens:
    """All that a loss may read, as tensors of rows by response tokens.

    Every tensor is a constant, and is zero where `mask` is.

    Attributes:
        mask: 1 on each token of a response.
        ordinary: 1 on the tokens that are not the tokenizer's special ones.
        old: The tokens' log-probabilities under the weights that sampled them.
        reference: The same under the initial weights. It is zero unless something needs it.
        teacher: The same after the teacher's prompt.
        route: 1 on the tokens of the rows that the teacher scored.
        advantages: What `Method.advantages` returned.
        correction: The importance weight, for a sampler that differs from the trainer.
        extra: A method's own tensors, by name.

    Example:
        >>> class Reinforce(Method):
        ...     def losses(self, tokens, student, entropy):
        ...         return {"policy": -tokens.advantages * student}
    """

    mask: Tensor
    ordinary: Tensor
    old: Tensor
    reference: Tensor
    teacher: Tensor
    route: Tensor
    advantages: Tensor
    correction: Tensor
    extra: dict[str, Tensor] = field(default_factory=dict)

    @property
    def sampled(self) -> Tensor:
        """`mask` without the rows that a method added. Their count is every loss's denominator."""
        return self.mask - self.extra.get("supervised", 0)

    def take(self, rows: Sequence[int], device: torch.device | None = None) -> "Tokens":
        """Those rows, without the columns that none of them reaches."""
        index = torch.tensor(rows)
        width = int(self.mask[index].sum(1).max())

        def cut(values: Tensor) -> Tensor:
            return values[index, :width].to(device)

        extra = {name: cut(values) for name, values in self.extra.items()}
        return Tokens(**{name: cut(getattr(self, name)) for name in TENSOR_NAMES}, extra=extra)


TENSOR_NAMES = tuple(each.name for each in dataclasses.fields(Tokens) if each.name != "extra")


@dataclass
class Batch:
    """The rows of one update, with their tensors.

    Attributes:
        rows: Each model call that is trained on.
        rollouts: For each row, the episode in which it was written.
        tokens: The tensors, with a row for each of `rows`.
        update: The number of this update, counted from 1.
        updates: How many updates the run has.
        metrics: Numbers that are logged with the update. A method may add its own.

    Example:
        >>> class Counting(Method):
        ...     def advantages(self, batch):
        ...         batch.metrics["won_rows"] = sum(each.success for each in batch.rollouts)
        ...         return super().advantages(batch)
    """

    rows: list[Row]
    rollouts: list[Rollout]
    tokens: Tokens
    update: int
    updates: int
    metrics: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls, rollouts: Sequence[Rollout], special: Iterable[int], update: int, updates: int
    ) -> "Batch":
        """Make a batch of the rollouts' rows that have a response. Nothing is scored yet."""
        pairs = [(row, rollout) for rollout in rollouts for row in rollout.rows if row.response]
        rows = [row for row, _ in pairs]
        tokens = blank_tokens([row.response for row in rows], special)
        return cls(rows, [rollout for _, rollout in pairs], tokens, update, updates)

    def supervised_too(
        self, added: Sequence[tuple[Row, Rollout]], special: Iterable[int]
    ) -> "Batch":
        """With rows that nobody sampled, each after its rollout's own, whose prefix it shares."""
        rows = self.rows + [row for row, _ in added]
        rollouts = self.rollouts + [rollout for _, rollout in added]
        tokens, own = blank_tokens([row.response for row in rows], special), self.tokens
        tokens.correction.zero_()
        height, width = own.mask.shape
        for name in ("old", "reference", "teacher", "route", "advantages", "correction"):
            getattr(tokens, name)[:height, :width] = getattr(own, name)
        for name, values in own.extra.items():
            tokens.extra[name] = torch.zeros_like(tokens.mask)
            tokens.extra[name][:height, :width] = values
        tokens.extra["supervised"] = tokens.mask.clone()
        tokens.extra["supervised"][:height] = 0
        first = {rollout: index for index, rollout in enumerate(dict.fromkeys(rollouts))}
        order = sorted(range(len(rows)), key=lambda i: (first[rollouts[i]], rows[i].turn))
        rows, rollouts = [rows[i] for i in order], [rollouts[i] for i in order]
        return dataclasses.replace(self, rows=rows, rollouts=rollouts, tokens=tokens.take(order))

    @property
    def pairs(self) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
        return [(row.prompt, row.response) for row in self.rows]

    @property
    def groups(self) -> list[int]:
        return [rollout.group for rollout in self.rollouts]

    def turns(self) -> Iterable[tuple[Row, Rollout]]:
        return zip(self.rows, self.rollouts, strict=True)


def padded(rows: Sequence[Sequence[float]]) -> Tensor:
    """Return the rows as one tensor, with zeros after the shorter ones."""
    width = max(map(len, rows), default=0)
    values = np.zeros((len(rows), width), np.float32)
    for index, row in enumerate(rows):
        values[index, : len(row)] = row
    return torch.from_numpy(values)


def blank_tokens(responses: Sequence[Sequence[int]], special: Iterable[int]) -> Tokens:
    """Return the tensors of responses that nothing has scored yet."""
    special = frozenset(special)
    mask = padded([[1.0] * len(each) for each in responses])
    ordinary = padded([[token not in special for token in each] for each in responses])
    old, reference, teacher, route, advantages = (torch.zeros_like(mask) for _ in range(5))
    return Tokens(mask, ordinary, old, reference, teacher, route, advantages, mask.clone())
