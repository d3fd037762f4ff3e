"""Plays one list of actions in a twin and natively, and marks what refusing each step would do."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypedDict

from ...core.errors import InputError, ModelFailure
from ...core.hashing import derive_seed
from ...core.records import Episode, Step
from ...envs.adapters.live import EnvironmentRaised
from ...envs.native import NativeEnv
from ...envs.rollout import following, rollout
from ...fidelity.comparators.chain import ComparatorChain
from ...fidelity.comparators.labels import AGREEMENTS
from ...fidelity.records import StepRecord
from ...fidelity.scoring import Scorer
from ...simulators.twin_env import TwinEnv

# `lenient`: the twin favoured the agent. `overpaid`: it did so only in the reward, of a step that
# native carried out. `sound`: a refusal would spoil the step. `idle`: native refused it too.
Mark = Literal["lenient", "overpaid", "sound", "idle"]


class Reply(NamedTuple):
    """One side's answer to an action."""

    observation: str
    reward: float
    terminated: bool
    success: bool


class ReplayedStep(TypedDict):
    """A compared step. `shown` is what the episode went on from, if that is not the twin's."""

    action: str
    twin: Reply
    native: Reply
    shown: Reply | None
    refused: bool  # by native
    mark: Mark


class Replay(TypedDict):
    """One native episode beside the twin's replies."""

    task: str
    opening: str
    steps: list[ReplayedStep]
    native_steps: int
    has_chance: bool


def require_replayable(native: NativeEnv) -> None:
    """Raise unless a twin's episodes can be played again in this environment."""
    if not native.benchmark.parts.engine.can_replay:
        name = native.benchmark.name
        raise InputError(f"A guard is learnt by replaying episodes, and {name} cannot be replayed.")


def replay(twin: TwinEnv, task: str, actions: Sequence[str], seed: int) -> Replay:
    """Compare a twin with native along `actions`, at the cost of one native episode.

    Where they part, the twin is put back on native's path if it can be, so that one episode may
    show many faults. With the `seed` of a twin's episode, it is asked what it was asked then.
    """
    twin, benchmark = twin.fresh(), twin.native.benchmark
    opening = twin.reset(seed=seed, options={"task": task})[0]
    record = Replay(task=task, opening=opening, steps=[], native_steps=0, has_chance=False)
    try:
        native = rollout(twin.native.fresh(), following(actions), task)
    except EnvironmentRaised:
        return record
    record["native_steps"] = len(native.steps)
    if draws := benchmark.parts.engine.draws_at_random:
        record["has_chance"] = draws(task, native.actions)
    with contextlib.suppress(ModelFailure):  # the steps before a failed call still count
        _compare(twin, native, record["steps"])
    return record


def _compare(twin: TwinEnv, native: Episode, steps: list[ReplayedStep]) -> None:
    benchmark, simulator = twin.native.benchmark, twin.simulator
    start, _, seed, state, _ = twin.snapshot()
    chain = ComparatorChain.of(benchmark).learn([native])
    is_blind = not (twin.informed and benchmark.parts.briefing.tells_all)
    scorer = Scorer(chain, start, is_blind, own_history=True, baseline=False)
    previous, seen = native.start.observation, start.observation
    for number, truth in enumerate(native.steps):
        after, prediction = simulator.step(
            state, truth.action, derive_seed(seed, start.task, number)
        )
        own = prediction.step
        row = scorer.peek(truth, prediction)
        is_unchanged = truth.observation.strip() == previous.strip()
        is_refused = _is_refusal(truth, is_unchanged)
        agrees = row["label"] in AGREEMENTS
        in_reward = row["label"] == "wrong_reward" and own.terminated == truth.terminated
        if in_reward:
            repaid = replace(prediction, step=replace(own, reward=truth.reward))
            in_reward = scorer.peek(truth, repaid)["label"] in AGREEMENTS
        shown, goes_on = truth.as_shown(), True
        if agrees or in_reward:
            state, shown = after, replace(own, reward=truth.reward)
        elif is_refused:
            is_reworded = is_unchanged and seen.strip() != previous.strip()
            shown = replace(shown, observation=seen) if is_reworded else shown
        elif simulator.traits.can_force:
            state = simulator.force(state, truth)
        elif row["label"] == "unparsed":
            state, shown = after, own
        else:
            goes_on = False
        steps.append(
            ReplayedStep(
                action=truth.action,
                twin=_reply(own),
                native=_reply(truth),
                shown=None if _reply(shown) == _reply(own) else _reply(shown),
                refused=is_refused,
                mark=_mark(row, is_refused, in_reward),
            )
        )
        if not goes_on:
            return
        scorer.advance(truth, shown)
        previous, seen = truth.observation, shown.observation


def _is_refusal(native: Step, is_unchanged: bool) -> bool:
    """An engine that gives no reasons refuses by showing the same again."""
    if native.terminated or native.changed:
        return False
    return bool(native.reason) or (is_unchanged and native.reward <= 0)


def _mark(row: StepRecord, is_refused: bool, in_reward: bool) -> Mark:
    if row.get("tendency") == "lenient":
        return "overpaid" if in_reward and not is_refused else "lenient"
    if not is_refused:
        return "sound"
    # Without a parser, a move through a wall is only another value than native's.
    return (
        "lenient" if row["label"] == "wrong_value" and row.get("accepted") is not False else "idle"
    )


def _reply(step: Step) -> Reply:
    return Reply(step.observation, step.reward, step.terminated, step.success)


def as_step(action: str, reply: Sequence[Any]) -> Step:
    """Return the step of a `Reply`, which is a list once it has been stored."""
    return Step(action, *reply)
