"""The simulator that puts a guard between a twin and the agent."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from ...core.hashing import digest
from ...core.records import Start, Step
from ..contract import Layer, Prediction, Simulator
from .rules import Guard
from .sight import Past


class Guarded(Layer):
    """Answers the steps that its guard distrusts with a refusal.

    A refused step never happened to the twin, which goes on from the state before it. Training
    replaces `guard` between updates. `on_answer` is told the task, the past and the twin's own
    step whenever the guard answers in its place.
    """

    def __init__(self, inner: Simulator[Any], guard: Guard, limit: int) -> None:
        super().__init__(inner)
        self.guard = guard
        self.on_answer: Callable[[str, Past, Step], None] | None = None
        self._limit = limit

    def begin(self, start: Start) -> tuple[Any, Any]:
        state = self.inner.begin(start)
        return state, (start, Past(self.inner.opening_of(state) or start.observation, self._limit))

    def own_force(self, own: tuple[Start, Past], native: Step) -> tuple[Start, Past]:
        return own[0], self.guard.after(own[1], native.as_shown())

    def step(self, state: Any, action: str, seed: int) -> tuple[Any, Prediction]:
        (before, (start, past)), guard = state, self.guard
        after, prediction = self.inner.step(before, action, seed)
        answer = None if prediction.malformed else guard.answer(past, prediction.step)
        if answer is None:
            return (after, (start, guard.after(past, prediction.step))), prediction
        rule, step = answer
        if self.on_answer:
            self.on_answer(start.task, past, prediction.step)
        if rule.wording:
            offered = (past.steps[-1] if past.steps else start).admissible
            after, step = before, replace(step, admissible=offered)
        said = prediction.reply or prediction.step.observation
        past = past.after(step, True) if rule.wording else guard.after(past, step)
        return (after, (start, past)), replace(prediction, step=step, reply=said)

    def describe(self) -> dict[str, Any]:
        return self.inner.describe() | {"name": self.name, "guard": digest(asdict(self.guard))}
