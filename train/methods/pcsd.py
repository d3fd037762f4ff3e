"""PCSD (arXiv 2608.01837): distil where the teacher's support persists over nearby tokens.

No official code is known. The formulas are those of a third party's reimplementation,
aim-uofa/Self-Distillation-AgentRL, and have not been checked against the paper.
"""

from typing import Literal, NamedTuple, Self

import pydantic
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from ..data.advantages import row_mean
from ..data.batch import Tokens
from .distilling import GapDistilling

_TINY = 1e-8
_SMOOTHING_OPTIONS = ("decay", "variance_low", "variance_high")


class Windows(NamedTuple):
    """For each token, figures about the gaps from it onward, to the end of its row at most."""

    decayed: Tensor
    variance: Tensor
    slope: Tensor


def windows(gap: Tensor, mask: Tensor, size: int, decay: float) -> Windows:
    """Over the offsets k = 0 ... n - 1, where n = min(size, tokens left in the row):

    decayed = sum(decay^k gap_k) / sum(decay^k); variance is the unweighted population variance;
    slope = sum((k - mean k) gap_k) / (sum((k - mean k)^2) + 1e-8), which is zero if n = 1.
    """
    # Views of B x L x size. Sums stand in for matmul, which autocast would round to 16 bits.
    gaps, inside = (pad(each, (0, size - 1)).unfold(1, size, 1) for each in (gap * mask, mask))
    offsets = torch.arange(size, device=gap.device, dtype=gap.dtype)
    count = inside.sum(2, keepdim=True).clamp(min=1)
    weights = inside * decay**offsets
    deviations = inside * (gaps - gaps.sum(2, keepdim=True) / count)
    steps = inside * (offsets - (count - 1) / 2)
    return Windows(
        decayed=(weights * gaps).sum(2) / weights.sum(2).clamp(min=1),
        variance=(deviations.square() / count).sum(2),
        slope=(steps * deviations).sum(2) / (steps.square().sum(2) + _TINY),
    )


def long_share(variance: Tensor, low: float, high: float) -> Tensor:
    """u = clip((variance - low) / (high - low), 0, 1): noisier windows are smoothed more."""
    return ((variance - low) / (high - low)).clamp(0, 1)


def damping(slope: Tensor, gap: Tensor, mask: Tensor, trend: float) -> Tensor:
    """h = clip(1 - trend max(0, -slope / (row mean |gap| + 1e-8)), 0, 1)."""
    return (1 + trend * slope / (row_mean(gap.abs(), mask) + _TINY)).clamp(0, 1)


class Pcsd(GapDistilling):
    """w = sigmoid(beta ((1 - u) gap + u decayed)) h, with gap = teacher - student."""

    class Options(GapDistilling.Options):
        teacher_weights: Literal["current", "initial"] = "initial"
        weighting: Literal["window", "pointwise", "turn"] = "window"
        smoothing: Literal["adaptive", "always", "never"] = "adaptive"
        window: int = Field(8, ge=1, le=64)
        decay: float = Field(0.8, gt=0, le=1)
        variance_low: float = Field(0.05, ge=0)
        variance_high: float = Field(0.5, gt=0)
        trend: float = Field(0.3, ge=0)
        beta: float = Field(5.0, ge=0)

        def ignored(self) -> dict[str, str]:
            if self.weighting != "window":
                names = ("window", "smoothing", "trend", *_SMOOTHING_OPTIONS)
                choice = f"weighting={self.weighting}"
            elif self.window == 1:
                names, choice = ("smoothing", "trend", *_SMOOTHING_OPTIONS), "window=1"
            elif self.smoothing == "never":
                names = _SMOOTHING_OPTIONS if self.trend else ("window", *_SMOOTHING_OPTIONS)
                choice = "smoothing=never"
            else:
                names = ("variance_low", "variance_high") if self.smoothing == "always" else ()
                choice = "smoothing=always"
            return super().ignored() | dict.fromkeys(names, choice)

        @pydantic.model_validator(mode="after")
        def _ordered(self) -> Self:
            if self.variance_low >= self.variance_high:
                raise ValueError("variance_low must be less than variance_high.")
            return self

    def token_weights(self, tokens: Tokens, student: Tensor) -> Tensor:
        options, mask = self.options, tokens.route
        gap = mask * (tokens.teacher - student)
        if options.weighting != "window":
            gap = row_mean(gap, mask) if options.weighting == "turn" else gap
            return mask * torch.sigmoid(options.beta * gap)
        ahead = windows(gap, mask, options.window, options.decay)
        if options.smoothing == "adaptive":
            share = long_share(ahead.variance, options.variance_low, options.variance_high)
        else:
            share = float(options.smoothing == "always")
        gate = torch.sigmoid(options.beta * (gap + share * (ahead.decayed - gap)))
        return mask * gate * damping(ahead.slope, gap, mask, options.trend)
