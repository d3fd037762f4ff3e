"""SDAR (arXiv 2605.15155), as its authors released it."""

import torch
from pydantic import Field
from torch import Tensor

from ..data.batch import Tokens
from .distilling import GapDistilling


def sdar_gate(tokens: Tokens, student: Tensor, beta: float) -> Tensor:
    """w = sigmoid(beta (teacher - student)) on routed tokens."""
    return tokens.route * torch.sigmoid(beta * (tokens.teacher - student))


class Sdar(GapDistilling):
    """GRPO, and a push on each sampled token that grows with the teacher's preference for it."""

    class Options(GapDistilling.Options):
        beta: float = Field(5.0, ge=0)

    def token_weights(self, tokens: Tokens, student: Tensor) -> Tensor:
        return sdar_gate(tokens, student, self.options.beta)
