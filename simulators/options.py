"""How a twin is set up. It needs no pydantic, which would slow every `gym.make` down."""

import math
import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import InputError, flag, unknown, whole_number
from ..models.cache import ResponseCache
from .zerosearch import MODE, chance


@dataclass(frozen=True)
class TrainingOptions:
    """How a twin behaves toward a trainer. docs/reference/twins.md explains each setting."""

    call_budget: int | None = None
    token_budget: int | None = None
    reward_range: Sequence[float] | None = None
    on_malformed: str | float = "penalty"
    on_failure: str | None = None

    def __post_init__(self) -> None:
        for name in ("call_budget", "token_budget"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), 0)
        ends = self.reward_range
        is_pair = isinstance(ends, Sequence) and len(ends) == 2 and all(map(_is_number, ends))
        if ends is not None and not (is_pair and ends[0] <= ends[1]):
            raise InputError(f"reward_range is the least and the most, as (-1, 20), not {ends!r}.")
        outcome = self.on_malformed
        if outcome not in ("penalty", "retry", "truncate") and not (
            _is_number(outcome) and math.isfinite(float(outcome))
        ):
            raise InputError(
                f"on_malformed is penalty, retry, truncate or a reward, not {outcome!r:.60}."
            )
        if self.on_failure not in (None, "raise", "truncate"):
            raise unknown("on_failure", self.on_failure, ("raise", "truncate"))


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class CodeTwin:
    """A second Gymnasium environment and its settings, named where a simulator would be."""

    env: Any
    options: dict[str, Any]


@dataclass(frozen=True)
class TwinOptions:
    """The settings that a twin is built with, checked as `gym.make` takes them.

    `TwinConfig` explains each.
    """

    knowledge: str | None = None
    examples: int = 0
    prompt: str | os.PathLike[str] | None = None
    reply_format: Any = "text"
    simulate_admissible: bool = False
    cache: str | os.PathLike[str] | None = None
    mode: str | None = None
    noise: float | None = None

    def __post_init__(self) -> None:
        if self.knowledge not in (None, "informed", "blind"):
            raise unknown("knowledge", self.knowledge, ("informed", "blind"))
        whole_number("examples", self.examples, 0)
        flag("simulate_admissible", self.simulate_admissible)
        if self.mode not in (None, MODE):
            raise unknown("mode", self.mode, (MODE,))
        if self.noise is not None and chance("noise", self.noise) and not self.mode:
            raise InputError(f"noise is the chance of noisy documents, so it needs mode={MODE}.")
        if self.mode and self.simulate_admissible:
            raise InputError(f"mode={MODE} writes only documents, so it lists no actions.")

    def open_cache(self) -> ResponseCache | None:
        return ResponseCache(self.cache) if self.cache else None
