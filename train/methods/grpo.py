"""GRPO (arXiv 2402.03300), as verl-agent applies it to episodes of many turns."""

from .base import Method


class Grpo(Method):
    """A = (R - mean) / (std + 1e-6) over a task's rows, under PPO's clipped loss.

    Every other method builds on this one, so its code is in `Method`.
    """
