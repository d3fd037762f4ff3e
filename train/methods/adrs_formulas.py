"""The formulas of ADRS (arXiv 2608.03223), as in its authors' release, gitrxh/ADRS-arxiv.

`teacher` is B x L. `groups` numbers each row's group, as `numbered` does.
"""

import torch
from torch import Tensor

from ..data.advantages import EPSILON, group_mean, group_sum, row_mean

_TINY = 1e-8


def token_scores(teacher: Tensor, mask: Tensor, per_turn: bool) -> Tensor:
    """q = (t - row mean of t) / (scale + 1e-8). It reads t itself, not t - student.

    The scale is the row's population deviation, or else the sample deviation of all centred tokens.
    """
    centred = (teacher - row_mean(teacher, mask)) * mask
    scale = row_mean(centred.square(), mask).sqrt() if per_turn else _std(centred[mask > 0])
    return centred / (scale + _TINY)


def confidence(teacher: Tensor, mask: Tensor, temperature: float, over_tokens: bool) -> Tensor:
    """alpha = sigmoid((c - mean c) / temperature) for each row, where c is its mean of t.

    The batch's mean is over rows at level L2, and over tokens at L3.
    """
    own = row_mean(teacher, mask)[:, 0]
    mean = teacher[mask > 0].mean() if over_tokens else own.mean()
    return torch.sigmoid((own - mean) / temperature)


def teacher_value(alpha: Tensor, returns: Tensor, groups: Tensor) -> Tensor:
    """d = sum(alpha R) / (sum(alpha) + 1e-8) - sum((1 - alpha) R) / (sum(1 - alpha) + 1e-8).

    That is Cov(alpha, R) / (mean alpha (1 - mean alpha)). A group of one gets zero.
    """

    def mean_by(weights: Tensor) -> Tensor:
        return group_sum(weights * returns, groups) / (group_sum(weights, groups) + _TINY)

    return (mean_by(alpha) - mean_by(1 - alpha)) * (torch.bincount(groups)[groups] > 1)


def value_gate(value: Tensor, tau: float, normalise: bool) -> Tensor:
    """m = sigmoid(tau d), where d may first be divided by its deviation over rows."""
    return torch.sigmoid(tau * (value / (_std(value) + _TINY) if normalise else value))


def token_gate(teacher: Tensor, reference: Tensor, mask: Tensor, tau: float) -> Tensor:
    """Level L1: m = sigmoid(tau (t - ref) / (deviation of t - ref over the batch + 1e-8))."""
    gap = teacher - reference
    return torch.sigmoid(tau * gap / (_std(gap[mask > 0]) + _TINY))


def whitened(rewards: Tensor, mask: Tensor, groups: Tensor) -> Tensor:
    """Z = (r - mean) / sqrt(sample variance + 1e-8) over each group's tokens.

    This cancels any factor that is constant in a group, and the L2 gate is one.
    """
    count = group_sum(mask.sum(1), groups)
    centred = (rewards - (group_sum((rewards * mask).sum(1), groups) / count)[:, None]) * mask
    variance = group_sum(centred.square().sum(1), groups) / (count - 1).clamp(min=1)
    return centred / (variance[:, None] + _TINY).sqrt()


def largest(advantages: Tensor, groups: Tensor) -> Tensor:
    """For each row, its group's largest |A|. Under GiGPO it stands in for the scores' deviation."""
    own = advantages.abs().amax(1)
    return torch.zeros_like(own).scatter_reduce(0, groups, own, "amax")[groups]


def limits(spread: Tensor, groups: Tensor, clip: float, adaptive: bool) -> Tensor:
    """How far each row's advantages may move: 0 in a group of one or with no spread, else `clip`.

    Adaptive clipping multiplies it by min(1, spread / (median + 1e-6)). The median is over the
    groups that are shaped, and is the lower middle one of an even number.
    """
    sizes = torch.bincount(groups)
    spreads = spread.new_zeros(len(sizes)).scatter(0, groups, spread)
    shaped = (sizes > 1) & (spreads >= EPSILON)
    result = clip * shaped.to(spread.dtype)
    if adaptive and shaped.any():
        result *= (spreads / (spreads[shaped].median() + EPSILON)).clamp(max=1)
    return result[groups]


def shuffled(gate: Tensor, groups: Tensor, among: Tensor, seed: int) -> Tensor:
    """The random-gate control: the gates of the groups that `among` marks, dealt out anew.

    Groups that are not shaped stay out. Their gates are 0.5, and would flatten the distribution.
    """
    names, places = torch.unique(groups[among], return_inverse=True)
    own = gate.new_zeros(len(names)).scatter(0, places, gate[among])
    order = torch.randperm(len(own), generator=torch.Generator().manual_seed(seed))
    return gate.masked_scatter(among, own[order][places])


def sign_agreement(alpha: Tensor, returns: Tensor, groups: Tensor, half: Tensor) -> tuple[int, int]:
    """Of the groups where d has a sign in each `half` (0 or 1), how many agree, and how many are.

    The sign is taken from the covariance. That of d itself comes from its 1e-8 when R is constant.
    """
    _, parts = torch.unique(2 * groups + half, return_inverse=True)
    products = (alpha - group_mean(alpha, parts)) * (returns - group_mean(returns, parts))
    covariance = group_mean(products, parts)
    signs = alpha.new_zeros(int(groups.max()) + 1, 2)
    signs[groups, half] = covariance.sign() * (covariance.abs() > EPSILON)
    both = signs.prod(1)
    return int((both > 0).sum()), int((both != 0).sum())


def _std(values: Tensor) -> Tensor:
    return values.std() if len(values) > 1 else values.new_zeros(())
