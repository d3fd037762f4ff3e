"""Scores and advantages for each row."""

import difflib
from collections.abc import Hashable, Iterable, Sequence

import torch
from torch import Tensor

EPSILON = 1e-6


def members(groups: Iterable[Hashable]) -> list[list[int]]:
    """The rows of each group, in the order of their first appearance."""
    found: dict[Hashable, list[int]] = {}
    for row, group in enumerate(groups):
        found.setdefault(group, []).append(row)
    return list(found.values())


def numbered(groups: Iterable[Hashable]) -> Tensor:
    """Each row's group as a number from 0, in the order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return torch.tensor([numbers.setdefault(g, len(numbers)) for g in groups], dtype=torch.long)


def group_sum(values: Tensor, groups: Tensor) -> Tensor:
    """For each row, the sum over its group. `groups` comes from `numbered`."""
    return torch.zeros_like(values).index_add_(0, groups, values)[groups]


def group_mean(values: Tensor, groups: Tensor) -> Tensor:
    return group_sum(values, groups) / group_sum(torch.ones_like(values), groups)


def group_std(values: Tensor, groups: Tensor) -> Tensor:
    """For each row, its group's sample deviation, which is zero in a group of one."""
    squares = group_sum((values - group_mean(values, groups)).square(), groups)
    return (squares / (group_sum(torch.ones_like(values), groups) - 1).clamp(min=1)).sqrt()


def row_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean over each row's tokens, as a column."""
    return (values * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)


def normalised(scores: Tensor, groups: Iterable[Hashable], divide_by_std: bool = True) -> Tensor:
    """GRPO's (R - mean) / (std + 1e-6) within each group, with the sample deviation.

    A group of one gets zero, where verl returns its raw reward.
    """
    # In float32 the mean of equal scores can miss them, and the division would amplify that.
    scores, numbers = scores.double(), numbered(groups)
    centred = scores - group_mean(scores, numbers)
    return (centred / (group_std(scores, numbers) + EPSILON) if divide_by_std else centred).float()


def discounted_returns(rewards: Sequence[float], gamma: float) -> list[float]:
    """G_t = sum over k of gamma^k r_(t+k), for each step of an episode."""
    returns = [0.0]
    for reward in reversed(rewards):
        returns.append(reward + gamma * returns[-1])
    return returns[:0:-1]


def anchor_clusters(
    groups: Sequence[Hashable], anchors: Sequence[str], similarity: float = 1.0
) -> list[Hashable]:
    """GiGPO's step groups (arXiv 2505.10978): the rows of one task that saw the same observation.

    Below 1, a row joins the first cluster whose first member is that similar by difflib's ratio.
    """
    if similarity >= 1:
        return list(zip(groups, anchors, strict=True))
    leaders: dict[Hashable, list[str]] = {}
    clusters: dict[tuple[Hashable, str], Hashable] = {}
    for group, anchor in dict.fromkeys(zip(groups, anchors, strict=True)):
        known = leaders.setdefault(group, [])
        leader = next((each for each in known if _is_similar(anchor, each, similarity)), None)
        if leader is None:
            known.append(leader := anchor)
        clusters[group, anchor] = group, leader
    return [clusters[pair] for pair in zip(groups, anchors, strict=True)]


def _is_similar(first: str, second: str, least: float) -> bool:
    matcher = difflib.SequenceMatcher(None, first, second)
    return matcher.quick_ratio() >= least and matcher.ratio() >= least
