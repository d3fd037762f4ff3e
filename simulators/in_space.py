"""Holds a simulator to the spaces of an environment whose values are not text."""

from dataclasses import replace
from typing import Any

from ..core.records import Start, Step
from ..core.replies.values import unfenced
from ..envs.adapters.translation import Translation
from .contract import Layer, Prediction, Simulator


class InSpace(Layer):
    """Writes a reply as native would write the same value. One outside the space is malformed.

    Where native never says what a win is, native's rule is applied to the twin's reward and
    ending, so that a twin is not asked to guess twingym's definition. Its own state counts steps.
    """

    def __init__(self, inner: Simulator[Any], translation: Translation) -> None:
        super().__init__(inner)
        self._translation = translation

    def own_begin(self, start: Start) -> int:
        return 0

    def own_force(self, own: int, native: Step) -> int:
        return own + 1

    def step(self, state: Any, action: str, seed: int) -> tuple[Any, Prediction]:
        (inner, steps), translation = state, self._translation
        if refusal := translation.refusal(action):  # native's engine is not asked either
            listed = translation.every_action
            refused = Step(action, refusal, translation.least_reward, admissible=listed)
            return state, Prediction(refused)
        inner, prediction = self.inner.step(inner, action, seed)
        return (inner, steps + 1), self._read(prediction, steps + 1)

    def force(self, state: Any, native: Step) -> Any:
        return state if self._translation.refusal(native.action) else super().force(state, native)

    def _read(self, prediction: Prediction, steps: int) -> Prediction:
        if prediction.malformed:
            return prediction
        step, translation = prediction.step, self._translation
        try:
            step = replace(step, observation=self._rewritten(step.observation))
        except ValueError as error:
            return replace(prediction, malformed=f"the observation is outside its space: {error}")
        if translation.winning != "stated":
            step = replace(step, success=translation.wins(step.reward, step.terminated, steps))
        return replace(prediction, step=step)

    def _rewritten(self, text: str) -> str:
        if self._translation.gives_text:
            return text
        codec = self._translation.observations
        return codec.encode(codec.decode(unfenced(text).strip("`")))
