"""RLSD, the baseline that was released with SDAR (arXiv 2605.15155)."""

from collections.abc import Sequence

from pydantic import Field
from torch import Tensor

from ..data.batch import Batch
from ..rollouts.context import TrainContext
from ..teachers.context import Context
from .distilling import Shaping


def reweighting(advantages: Tensor, gap: Tensor, mix: float, clip: float) -> Tensor:
    """A' - A, where A' = A (1 - mix + mix clip(exp(sign(A) gap), 1 - clip, 1 + clip)).

    `gap` is teacher - old. The factor is positive, so no advantage changes sign.
    """
    factor = (advantages.sign() * gap).exp().clamp(1 - clip, 1 + clip)
    return advantages * mix * (factor - 1)


class Rlsd(Shaping):
    """The reward decides each token's direction, and the teacher how far it moves."""

    class Options(Shaping.Options):
        mix: float = Field(0.5, ge=0, le=1)
        factor_clip: float = Field(0.2, gt=0, lt=1)
        fade: bool = True
        fade_updates: int = Field(100, ge=2)

        def ignored(self) -> dict[str, str]:
            return super().ignored() | ({} if self.fade else {"fade_updates": "fade=false"})

    def mix(self, update: int) -> float:
        """mix * max(0, 1 - update / fade_updates)."""
        options = self.options
        return options.mix * (max(0.0, 1 - update / options.fade_updates) if options.fade else 1)

    def contexts(self, context: TrainContext, batch: Batch) -> Sequence[Context | None]:
        if not self.mix(batch.update):
            return [None] * len(batch.rows)
        return super().contexts(context, batch)

    def shaping(self, batch: Batch, advantages: Tensor) -> Tensor:
        mix = batch.metrics["rlsd/mix"] = self.mix(batch.update)
        gap = batch.tokens.teacher - batch.tokens.old
        return reweighting(advantages, gap, mix, self.options.factor_clip)
