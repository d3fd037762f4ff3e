"""Keeps a simulator's slips from paying an agent. The checker never uses this."""

import math
from dataclasses import replace
from typing import Any

from ..core.errors import notice
from ..core.hashing import derive_seed
from ..core.records import Start, Step
from ..envs.adapters.translation import RewardRange, Translation
from .contract import Layer, Prediction, Simulator
from .options import TrainingOptions
from .reward_range import reward_range
from .twin_env import TwinEnv

RETRIES = 2


class Safeguarded(Layer):
    """Holds rewards to a range, and gives a malformed reply its chosen outcome.

    Its own state is the latest observation, which an agent sees again in place of text that is
    outside native's space.
    """

    def __init__(
        self,
        inner: Simulator[Any],
        rewards: RewardRange,
        on_malformed: Any,
        translation: Translation,
    ) -> None:
        super().__init__(inner)
        self.rewards = rewards
        self._on_malformed = on_malformed
        self._gives_text = translation.gives_text
        self.worst = min(rewards.worst, translation.least_reward)
        self._has_clipped = False

    def begin(self, start: Start) -> tuple[Any, Any]:
        state = self.inner.begin(start)
        return state, self.inner.opening_of(state) or start.observation

    def own_force(self, own: str, native: Step) -> str:
        return native.observation

    def step(self, state: Any, action: str, seed: int) -> tuple[Any, Prediction]:
        before, shown = state
        after, prediction = self.inner.step(before, action, seed)
        for attempt in range(RETRIES if self._on_malformed == "retry" else 0):
            if prediction.malformed:
                again = derive_seed(seed, attempt)
                after, prediction = self.inner.without_reuse().step(before, action, again)
        if not prediction.malformed:
            return (after, prediction.step.observation), self._bounded(prediction)
        if self._gives_text:
            shown = prediction.step.observation
        else:
            after = before
        step = Step(action, shown, self._malformed_reward())
        is_cut = self._on_malformed == "truncate"
        return (after, shown), replace(prediction, step=step, truncated=is_cut)

    def _malformed_reward(self) -> float:
        return self.worst if isinstance(self._on_malformed, str) else float(self._on_malformed)

    def _bounded(self, prediction: Prediction) -> Prediction:
        step, (low, high, for_a_win) = prediction.step, self.rewards
        high = for_a_win if step.success else high
        if low <= step.reward <= high:
            return prediction
        reward = self.worst if math.isnan(step.reward) else min(max(step.reward, low), high)
        if not self._has_clipped:
            self._has_clipped = True
            notice(
                f"{self.name} paid {step.reward:g}, and native's rewards lie from {low:g} to "
                f"{high:g}, so it pays {reward:g}. If that is wrong, give native a reward_range."
            )
        return replace(prediction, step=replace(step, reward=reward), clipped=True)


def safeguarded(twin: TwinEnv, options: TrainingOptions) -> tuple[TwinEnv, Safeguarded]:
    """Return a twin as agents train and are evaluated in it, and its safeguards."""
    native, simulator = twin.native, twin.simulator
    translation = native.benchmark.parts.engine.translation or Translation()
    if options.reward_range:
        low, high = map(float, options.reward_range)
        rewards = RewardRange(low, high, high)
    elif simulator.traits.lists_actions and not translation.rewards:
        # An engine may pay rightly what random play never earned.
        rewards = RewardRange(-math.inf, math.inf, math.inf)
    else:
        rewards = reward_range(native)
    guard = Safeguarded(simulator, rewards, options.on_malformed, translation)
    return TwinEnv(native, guard, twin.informed, twin.lists_admissible), guard
