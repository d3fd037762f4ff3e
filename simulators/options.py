"""How a twin is set up. It needs no pydantic, which would slow every `gym.make` down."""

import os
from dataclasses import dataclass
from typing import Any

from ..core.errors import InputError, flag, unknown, whole_number
from ..models.cache import ResponseCache
from .zerosearch import MODE, chance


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
