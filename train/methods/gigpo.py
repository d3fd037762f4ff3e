"""GiGPO, group-in-group policy optimisation (arXiv 2505.10978)."""

from typing import Literal

from .base import Method


class Gigpo(Method):
    """A = A_episode + step_weight * A_step, where A_step normalises the discounted return among
    a task's rows that saw the same observation.

    Any method can take this as its `backbone`, so its code is in `Method`.
    """

    class Options(Method.Options):
        backbone: Literal["gigpo"] = "gigpo"  # type: ignore[assignment]
