"""All that twingym needs in order to see somebody else's environment as text."""

import math
import random
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from .codecs import TEXT, Codec, SpaceCodec, as_json
from .fresh import FreshValues
from .space_values import describe, draw, listed

# `stated`: by `info`, or else by ending with a positive reward.
# `paid`: by ending with a positive reward.
# `arrival`: every step costs, so by ending at no more than the cost of an ordinary step.
# `survival`: every step pays, so by lasting until the step limit.
Winning = Literal["stated", "paid", "arrival", "survival"]


class RewardRange(NamedTuple):
    """What an environment can pay. `for_a_win` is above `high` where no win has been seen."""

    low: float
    high: float
    for_a_win: float

    @property
    def worst(self) -> float:
        """What a step with no usable reply pays: no more than an honest one, and never a gain."""
        return min(self.low, 0.0) if math.isfinite(self.low) else 0.0


@dataclass(frozen=True)
class Translation:
    """How an environment's values are written, and what counts as a win. It holds no engine."""

    observations: Codec[Any] = TEXT
    actions: Codec[Any] = TEXT
    winning: Winning = "stated"
    step_reward: float = 0.0  # the most that a step pays without ending the episode
    least_reward: float = 0.0  # what an action pays that the environment cannot even be given
    max_steps: int = 0
    fresh: FreshValues = field(default_factory=FreshValues)
    rewards: RewardRange | None = None  # if the environment declares them

    @property
    def takes_text(self) -> bool:
        return not isinstance(self.actions, SpaceCodec)

    @property
    def gives_text(self) -> bool:
        return not isinstance(self.observations, SpaceCodec)

    @property
    def is_text(self) -> bool:
        return self.takes_text and self.gives_text

    @cached_property
    def every_action(self) -> tuple[str, ...]:
        """The actions of a small finite space. Empty for any other."""
        if not isinstance(self.actions, SpaceCodec):
            return ()
        return tuple(map(as_json, listed(self.actions.space) or ()))

    def sample_action(self, rng: random.Random) -> str:
        """Draw an action from a space that is not text."""
        assert isinstance(self.actions, SpaceCodec)
        return self.actions.encode(draw(self.actions.space, rng))

    def refusal(self, action: str) -> str | None:
        """Return the reply to text that spells no action, or None if it spells one."""
        if isinstance(self.actions, SpaceCodec):
            try:
                self.actions.decode(action)
            except ValueError:
                return f"Invalid action. An action is {describe(self.actions.space)}."
        return None

    def wins(self, reward: float, terminated: bool, steps: int) -> bool:
        """Return whether an episode's step number `steps` wins, where `info` does not say."""
        if self.winning == "survival":
            return not terminated and steps == self.max_steps
        if self.winning == "arrival":
            return terminated and reward >= self.step_reward
        return terminated and reward > 0

    def explain(self) -> str:
        """Tell agents and simulators how values are written. Empty where all is text."""
        sides = {"observation": self.observations, "action": self.actions}
        return "\n".join(
            f"An {side} is written as JSON, and is {describe(codec.space)}."
            for side, codec in sides.items()
            if isinstance(codec, SpaceCodec)
        )
