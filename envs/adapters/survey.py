"""Plays a few episodes of somebody else's environment, to learn what it does not declare."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.hashing import stream
from ..contract import Outcome
from .codecs import TEXT, SpaceCodec
from .live import EnvironmentRaised, Live, listed_in
from .translation import Translation, Winning

LEAST_WALKS = 3  # however slow the environment is
SECONDS = 1.0  # after which no further walk starts


class Walk(NamedTuple):
    """One episode. `outcomes` has the opening first, and then the answer to each action."""

    task: str
    actions: tuple[str, ...]
    outcomes: tuple[Outcome, ...]
    hidden: str  # what an informed twin is told


def walk(engine: Live, task: str, length: int, number: int = 0) -> Walk:
    """Play one episode, with the expert's help on odd numbers. It stops at any exception."""
    rng = stream("survey", task, number)
    actions: list[str] = []
    outcomes: list[Outcome] = []
    hidden = ""
    try:
        outcomes.append(engine.reset(task))
        hidden = engine.hidden_state()
        while len(actions) < length and not (outcomes[-1].terminated or outcomes[-1].truncated):
            action = engine.expert_action() if number % 2 else None
            if action is None and (action := engine.sample_action(rng)) is None:
                break
            outcomes.append(engine.step(action))
            actions.append(action)
    except EnvironmentRaised:
        pass  # the command that meets it again will say so, with more to go on
    return Walk(task, tuple(actions), tuple(outcomes), hidden)


def walks(
    engine: Live, tasks: Sequence[str], count: int, length: int, seconds: float = SECONDS
) -> Iterator[Walk]:
    """Yield up to `count` walks, or fewer once they have used up an allowance of `seconds`."""
    is_spent = allowance(seconds)
    for number in range(count):
        if number >= LEAST_WALKS and is_spent():
            return
        yield walk(engine, tasks[number % len(tasks)], length, number)


def allowance(seconds: float) -> Callable[[], bool]:
    """Return a test of whether this thread has worked so long, or waited five times as long.

    A busy machine then seldom changes what is learnt, and a slow server is still not kept long.
    """
    work, wait = time.thread_time() + seconds, time.monotonic() + 5 * seconds
    return lambda: time.thread_time() > work or time.monotonic() > wait


def as_used(engine: Live, task: str, declared: Translation) -> Translation:
    """Return `declared`, but with text wherever the environment uses it whatever its spaces say."""
    observation, info = engine.open(task)
    if isinstance(observation, str):
        declared = replace(declared, observations=TEXT)
    if any(isinstance(action, str) for action in listed_in(info) or ()):
        declared = replace(declared, actions=TEXT)
    return declared


def learn_values(engine: Live, tasks: Sequence[str]) -> Translation:
    """Return the engine's translation, with what a win is and whether its bounds hold."""
    known = engine.translation
    played = list(walks(engine, tasks, 12, min(known.max_steps, 100)))
    steps = [outcome for each in played for outcome in each.outcomes[1:]]
    onward = [step.reward for step in steps if not step.terminated]
    endings = [step.reward for step in steps if step.terminated]
    observations = known.observations
    if isinstance(observations, SpaceCodec):
        try:
            for outcome in (outcome for each in played for outcome in each.outcomes):
                observations.decode(outcome.observation)
        except ValueError:
            observations = replace(observations, bounded=False)
    return replace(
        known,
        observations=observations,
        winning="stated" if engine.has_stated_success else _winning(onward, endings),
        step_reward=max(onward, default=0.0),
        least_reward=min([0.0, *onward]),
    )


def _winning(onward: Sequence[float], endings: Sequence[float]) -> Winning:
    if onward and max(onward) < 0 and max(endings, default=0) <= 0:
        return "arrival"
    if onward and min(onward) > 0 and endings and max(endings) <= max(onward):
        return "survival"
    return "paid"
