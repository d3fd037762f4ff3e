"""Losses for each token. The loop masks them, and divides their sum by the minibatch's tokens.

`student` is the current log-probability of each sampled token, and alone carries a gradient.
"""

import torch
from torch import Tensor

_DUAL_CLIP = 3.0
_EXPONENT_CAP = 20.0
_LOG_RATIO_CAP = 10.0
_KL_CAP = 10.0


def clipped_policy(student: Tensor, old: Tensor, advantages: Tensor, clip: float = 0.2) -> Tensor:
    """PPO with the dual clip of Ye et al. (2020). With r = exp(student - old):

    l = max(-A r, -A clip(r, 1 - clip, 1 + clip)), and at most -3 A where A < 0.
    """
    ratio = (student - old).clamp(max=_EXPONENT_CAP).exp()
    loss = torch.maximum(-advantages * ratio, -advantages * ratio.clamp(1 - clip, 1 + clip))
    return torch.where(advantages < 0, torch.minimum(loss, -_DUAL_CLIP * advantages), loss)


def reference_kl(student: Tensor, reference: Tensor) -> Tensor:
    """Schulman's K3 estimate, exp(x) - x - 1 with x = reference - student, capped at 10."""
    # The first cap changes no value. Without it, exp overflows and the gradient is 0 * inf.
    gap = (reference - student).clamp(max=_EXPONENT_CAP)
    return (gap.exp() - gap - 1).clamp(-_KL_CAP, _KL_CAP)


def k3(student: Tensor, teacher: Tensor) -> Tensor:
    """exp(min(-d, 20)) - 1 + d, with d = student - teacher."""
    gap = student - teacher
    return (-gap).clamp(max=_EXPONENT_CAP).exp() - 1 + gap


def k3_distillation(student: Tensor, teacher: Tensor, old: Tensor) -> Tensor:
    """exp(min(student - old, 10)) * k3, as in Skill-SD and SMRC-SD (arXiv 2608.05219).

    The ratio keeps its gradient. Only then is the whole gradient that of the reverse KL.
    """
    return (student - old).clamp(max=_LOG_RATIO_CAP).exp() * k3(student, teacher)


def gap_distillation(student: Tensor, teacher: Tensor, weights: Tensor) -> Tensor:
    """w (teacher - student), as in SDAR (arXiv 2605.15155).

    Its gradient is -w, so the teacher acts only through the weights.
    """
    return weights.detach() * (teacher - student)
