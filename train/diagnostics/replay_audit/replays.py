"""Plays the rest of a reference natively from each turn of an episode."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, NotRequired, TypedDict

from ....core.records import Episode, JsonObject
from ....envs.contract import Outcome
from ....envs.native import NativeEnv
from ...teachers.paths import Paths, Turn, by_history

PASSED, STEP_LIMIT, FAILED = "passed", "step_limit", "failed"


class Replay(TypedDict):
    """How the rest of a reference fared. `refusal` is of its first refused action."""

    outcome: str
    reward: float
    refusal: JsonObject | None
    plan: NotRequired[Sequence[str]]  # only of one that failed


TurnReplays = dict[str, list[Replay]]  # by kind


class _Progress(NamedTuple):
    """A native episode that may run past its limit. `reward` is what it earned within it."""

    latest: Outcome
    steps: int = 0
    reward: float = 0.0
    is_late: bool = False

    def after(self, native: NativeEnv, action: str) -> "_Progress":
        if self.latest.terminated:
            return self
        is_late = self.is_late or self.latest.truncated or self.steps >= native.max_steps
        outcome = native.benchmark.step(self.latest.state, action)
        reward = self.reward + (0.0 if is_late else outcome.reward)
        return _Progress(outcome, self.steps + 1, reward, is_late)


def audit_turns(native: NativeEnv, paths: Paths, episode: Episode) -> list[TurnReplays]:
    """For each turn, its replays by kind. The episode is matched as it was shown, perhaps by a
    twin, and only its actions reach native."""
    start, shown = episode.start, [step.as_shown() for step in episode.steps]
    progress, turns = _Progress(native.benchmark.start(start.task)), []
    for done, step in enumerate(shown):
        turn = paths.locate(start.task, start, shown[:done])
        plans = dict(_plans(turn, episode, done)) if turn else {}
        distinct = {plan for each in plans.values() for plan in each}
        replays = {plan: _replay(native, progress, plan) for plan in distinct}
        turns.append({kind: [replays[plan] for plan in each] for kind, each in plans.items()})
        progress = progress.after(native, step.action)
    return turns


def _plans(turn: Turn, episode: Episode, done: int) -> Iterator[tuple[str, list[tuple[str, ...]]]]:
    actions = turn.reference.actions
    if turn.continuation:
        plans = turn.continuation.plans()
        yield "state", plans
        yield "skipped", [plan[1:] for plan in plans]
    else:
        yield "unmatched", [actions[min(done, len(actions) - 1) :]]
    if found := by_history(turn.reference, episode.start, episode.steps[:done]):
        yield "history", found.plans()


def _replay(native: NativeEnv, progress: _Progress, plan: Sequence[str]) -> Replay:
    refusals = []
    for index, action in enumerate(plan):
        before, progress = progress, progress.after(native, action)
        if progress is not before and progress.latest.reason:
            refusals.append({"index": index, "action": action, "reason": progress.latest.reason})
    outcome = FAILED
    if progress.latest.success:
        outcome = STEP_LIMIT if progress.is_late else PASSED
    replay = Replay(outcome=outcome, reward=progress.reward, refusal=next(iter(refusals), None))
    if outcome == FAILED:
        replay["plan"] = plan
    return replay
