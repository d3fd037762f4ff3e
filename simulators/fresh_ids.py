"""Binds the ids that a simulator makes up to native's, one to one."""

from dataclasses import replace
from typing import Any

from ..core.records import Start, Step
from ..envs.adapters.fresh import FreshValues, Renaming
from ..models.protocol import Message
from .contract import Layer, Prediction, Simulator


class WithStandIns(Layer):
    """Shows a simulator's ids and times as the stand-ins that native's get.

    The simulator gets its own ids back in later actions, so one that forgets them is still caught.
    """

    def __init__(self, inner: Simulator[Any], fresh: FreshValues) -> None:
        super().__init__(inner)
        self._fresh = fresh

    def own_begin(self, start: Start) -> Renaming:
        renaming = Renaming(self._fresh)
        for text in (start.rules, start.hidden or "", start.observation):
            renaming.tell(text)
        return renaming

    def step(self, state: Any, action: str, seed: int) -> tuple[Any, Prediction]:
        renaming: Renaming = state[1].copy()
        inner, prediction = self.inner.step(state[0], renaming.sent(action), seed)
        step = replace(prediction.step, action=action)
        if not prediction.malformed:
            step = replace(step, observation=renaming.shown(step.observation))
            step = replace(step, admissible=renaming.listed(step.admissible))
        return (inner, renaming), replace(prediction, step=step)

    def force(self, state: Any, native: Step) -> Any:
        renaming: Renaming = state[1].copy()
        action, observation = renaming.sent(native.action), renaming.real(native.observation)
        renaming.tell(observation)
        own = replace(native, action=action, observation=observation)
        return self.inner.force(state[0], own), renaming

    def prompt(self, state: Any, action: str) -> tuple[Message, ...]:
        return self.inner.prompt(state[0], state[1].real(action))
