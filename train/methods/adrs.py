"""ADRS (arXiv 2608.03223): the teacher's scores move advantages between the tokens of a turn.

Its teacher reward sums to zero over each row, so adding it to the rewards before GRPO, as ADRS is
often described, would change nothing. The release whitens it and adds it to the advantages.
"""

import dataclasses
from collections.abc import Sequence
from typing import Literal, Self

import pydantic
import torch
from pydantic import Field
from torch import Tensor

from ...core.hashing import derive_seed
from ..data.advantages import group_std, members, numbered
from ..data.batch import Batch
from ..rollouts.context import TrainContext, TrainSetup
from ..teachers.context import Context
from . import adrs_formulas as formulas
from .distilling import Shaping


class Adrs(Shaping):
    """A + clip(eta whiten(eta m q), -c, c), for the token scores q and the gate m.

    Whitening cancels the released gate, L2. `gate_position=after` departs from the release so
    that the gate has an effect: A + clip(eta m whiten(q), -c, c).
    """

    class Options(Shaping.Options):
        eta: float = Field(0.02, ge=0)
        normalisation: Literal["per_turn", "global"] = "per_turn"
        gate: Literal["L1", "L2", "L3", "none"] = "L2"
        gate_position: Literal["before", "after"] = "before"
        tau: float = Field(2.0, ge=0)
        confidence_temperature: float = Field(1.0, gt=0)
        normalise_value: bool = False
        shaping_clip: float = Field(0.2, gt=0)
        adaptive_clip: bool = False
        window_start: float = Field(20 / 150, ge=0, lt=1)
        window_end: float = Field(70 / 150, gt=0, le=1)
        window_entropy_weight: float | None = Field(None, ge=0)
        random_gate: bool = False
        empty_skills: bool = False

        def ignored(self) -> dict[str, str]:
            ignored, names = super().ignored(), ["confidence_temperature", "normalise_value"]
            if self.gate == "L3":  # it reads GiGPO's clusters and returns, under either backbone
                return {name: why for name, why in ignored.items() if name == "step_weight"}
            if self.gate == "none":
                names += ["tau", "gate_position", "random_gate"]
            return ignored | dict.fromkeys(names if self.gate != "L2" else (), f"gate={self.gate}")

        @pydantic.model_validator(mode="after")
        def _ordered(self) -> Self:
            if self.window_start >= self.window_end:
                raise ValueError("window_start must be less than window_end.")
            return self

    @property
    def needs_reference(self) -> bool:  # type: ignore[override]
        return self.options.gate == "L1"

    def window(self, updates: int) -> range:
        """The updates that are shaped: 21 to 70 of 150, and at least one of however few."""
        first = min(round(self.options.window_start * updates) + 1, updates)
        return range(first, max(first, round(self.options.window_end * updates)) + 1)

    def prepare(self, setup: TrainSetup) -> None:
        if self.options.eta and not self.options.empty_skills:
            super().prepare(setup)

    def contexts(self, context: TrainContext, batch: Batch) -> Sequence[Context | None]:
        if not self.options.eta or batch.update not in self.window(batch.updates):
            return [None] * len(batch.rows)
        if self.options.empty_skills:
            return [Context("")] * len(batch.rows)
        return super().contexts(context, batch)

    def advantages(self, batch: Batch) -> Tensor:
        weight = self.options.window_entropy_weight
        if weight is not None and batch.update in self.window(batch.updates):
            batch.tokens.extra["entropy_weight"] = weight * batch.tokens.mask
        return super().advantages(batch)

    def shaping(self, batch: Batch, advantages: Tensor) -> Tensor:
        rows = batch.tokens.route.any(1).nonzero()[:, 0].tolist()
        routed = dataclasses.replace(
            batch,
            rows=[batch.rows[row] for row in rows],
            rollouts=[batch.rollouts[row] for row in rows],
            tokens=batch.tokens.take(rows),
        )
        own, change = self._routed_shaping(routed, advantages[rows]), torch.zeros_like(advantages)
        change[rows, : own.shape[1]] = own.float()
        return change

    def _routed_shaping(self, batch: Batch, advantages: Tensor) -> Tensor:
        options, groups = self.options, numbered(batch.groups)
        teacher, mask = batch.tokens.teacher.double(), batch.tokens.mask.double()
        if options.backbone == "gigpo":
            spread = formulas.largest(advantages.double(), groups)
        else:
            spread = group_std(self.scores(batch).double(), groups)
        limit = formulas.limits(spread, groups, options.shaping_clip, options.adaptive_clip)
        scores = formulas.token_scores(teacher, mask, options.normalisation == "per_turn")
        gate = self._gate(batch, teacher, mask, shaped=limit > 0)
        if options.gate_position == "after":
            change = options.eta * gate * formulas.whitened(scores, mask, groups)
        else:
            change = options.eta * formulas.whitened(options.eta * gate * scores, mask, groups)
        change = change.clamp(-limit[:, None], limit[:, None])
        batch.metrics["adrs/gate"] = float((gate * mask).sum() / mask.sum())
        batch.metrics["adrs/shaping"] = float(change.abs().sum() / mask.sum())
        return change

    def _gate(self, batch: Batch, teacher: Tensor, mask: Tensor, shaped: Tensor) -> Tensor:
        options, seed = self.options, derive_seed(self.settings.seed, "adrs gate", batch.update)
        if options.gate == "none":
            return mask
        if options.gate == "L1":
            gate = formulas.token_gate(teacher, batch.tokens.reference, mask, options.tau)
            tokens, among = torch.arange(gate.numel()).view_as(gate), shaped[:, None] & (mask > 0)
            return formulas.shuffled(gate, tokens, among, seed) if options.random_gate else gate
        by_step = options.gate == "L3"
        groups = numbered(self.clusters(batch) if by_step else batch.groups)
        returns = (self.returns(batch) if by_step else self.scores(batch)).double()
        alpha = formulas.confidence(teacher, mask, options.confidence_temperature, by_step)
        agreed, compared = formulas.sign_agreement(alpha, returns, groups, _halves(batch))
        batch.metrics |= {"adrs/sign_agreed": agreed, "adrs/sign_compared": compared}
        if compared:
            batch.metrics["adrs/sign_agreement"] = agreed / compared
        value = formulas.teacher_value(alpha, returns, groups)
        gate = formulas.value_gate(value, options.tau, options.normalise_value)
        if options.random_gate:
            gate = formulas.shuffled(gate, groups, shaped, seed)
        return gate[:, None]


def _halves(batch: Batch) -> Tensor:
    """0 or 1 for each row. A task's episodes alternate, and each keeps its rows together."""
    halves = torch.zeros(len(batch.rows), dtype=torch.long)
    for rows in members(batch.groups):
        halves[rows] = numbered(batch.rollouts[row] for row in rows) % 2
    return halves
