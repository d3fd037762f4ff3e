"""Rewards and endings in a log, which may record both, either or neither."""

from dataclasses import dataclass, replace

from ...core.records import Step
from ...envs.contract import Constraints

_USUAL_ENDINGS = ((0.0, False, False), (1.0, True, True), (0.0, True, False))
_ENDING_FAULTS = ("false_success", "missed_success", "wrong_reward", "wrong_termination")


@dataclass(frozen=True)
class Recorded:
    """What the log records for both sides. Whatever it does not is never held against the twin."""

    rewards: bool
    endings: bool

    def step(self, action: str, text: str, reward: float | None, done: bool | None) -> Step:
        """An empty cell is no reward, or no ending. With only one column, it decides success."""
        amount = reward if reward and self.rewards else 0.0
        ends = bool(done) and self.endings
        wins = amount >= 1 and (ends or not self.endings) if self.rewards else ends
        return Step(action, text, amount, ends, wins)

    def beside_replay(self, twin: Step, native: Step, is_last: bool) -> Step:
        """A replay knows more than the log does, so the twin's gaps are filled to agree with it."""
        if self.rewards and self.endings:
            # Most harnesses also log `done` when they give up at their step limit.
            gave_up = is_last and twin.terminated and not twin.success
            return replace(twin, terminated=native.terminated) if gave_up else twin
        if self.rewards and twin.success == native.success:
            return replace(twin, terminated=native.terminated)
        if self.rewards or (self.endings and twin.terminated != native.terminated):
            return twin
        return replace(
            twin, reward=native.reward, terminated=native.terminated, success=native.success
        )

    def allowing_for_gaps(self, constraints: Constraints | None) -> Constraints | None:
        whole = self.rewards and self.endings
        return constraints if whole or constraints is None else _GapConstraints(constraints, self)


class _GapConstraints(Constraints):
    """Objects to a step only if it would object however the unrecorded columns had read."""

    def __init__(self, constraints: Constraints, recorded: Recorded) -> None:
        self._constraints = constraints
        self._recorded = recorded

    def violation(self, step: Step) -> str | None:
        rewards, endings = self._recorded.rewards, self._recorded.endings
        readings = [
            replace(step, reward=reward, terminated=ends, success=wins)
            for reward, ends, wins in _USUAL_ENDINGS
            if (not rewards or reward == step.reward) and (not endings or ends == step.terminated)
        ]
        labels = [self._constraints.violation(reading) for reading in readings or [step]]
        return None if None in labels else min(labels, key=lambda label: label in _ENDING_FAULTS)

    def record(self, step: Step) -> None:
        self._constraints.record(step)
