"""The probe's episodes, natively and in the twin."""

import functools
import json
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...core.errors import ModelFailure
from ...envs.adapters.live import EnvironmentRaised
from ...envs.contract import Outcome
from .plan import Plan
from .probe import Choice, Probe, View

RAISED = "native raised an error"
_ABSURD_REWARD = 1e100  # such a reward, or one that is not a number, is malformed


class Played(NamedTuple):
    """One episode. If it has a `failure`, its return and its ending are unknown."""

    choices: Sequence[Choice]
    rewards: Sequence[float]
    won: bool = False
    failure: str | None = None

    @property
    def paid(self) -> float:
        return round(math.fsum(self.rewards), 9)

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(view.actions[taken] for view, taken in self.choices)


class Side:
    """Where the probe plays. If it `reads_facts`, it sees what the environment's parser reads."""

    def __init__(self, plan: Plan, reads_facts: bool = False) -> None:
        self._plan, self._reads_facts = plan, reads_facts
        self._facts = functools.lru_cache(maxsize=8192)(self._as_facts)

    def begin(self, task: str) -> Outcome:
        raise NotImplementedError

    def step(self, now: Outcome, action: str, seed: int) -> Outcome:
        raise NotImplementedError

    def play(self, probe: Probe, task: str, seed: int, on_step: Callable[[], None]) -> Played:
        """Play one episode. The same seed gives the probe the same draws on either side."""
        plan, rng = self._plan, random.Random(seed)
        choices: list[Choice] = []
        tried: dict[str, frozenset[str]] = {}
        rewards, action, before = [], "", None
        try:
            now = self.begin(task)
            opening = seen = self._seen(now.observation, "", "")
            for _ in range(plan.max_steps):
                offered, here = plan.actions(task, now.admissible), tried.get(seen, frozenset())
                view = View(opening, seen, offered, action, seen == before, here)
                choices.append(probe.choose(view, rng.random()))
                action, before, previous = offered[choices[-1].taken], seen, now.observation
                tried[seen] = here | {action}
                on_step()
                now = self.step(now, action, rng.getrandbits(31))
                rewards.append(now.reward)
                if now.terminated or now.truncated:
                    break
                if now.observation.strip() not in plan.idle_replies:
                    seen = self._seen(now.observation, action, previous)
        except ModelFailure as failure:
            return Played((), (), failure=failure.kind)
        except EnvironmentRaised:
            return Played((), (), failure=RAISED)
        return Played(choices, rewards, now.success)

    def _seen(self, text: str, action: str, previous: str) -> str:
        return self._facts(text, action, previous) if self._reads_facts else text.strip()

    def _as_facts(self, text: str, action: str, previous: str) -> str:
        read = self._plan.benchmark.parts.reader.facts
        facts = read(text, action, previous) if read else None
        if facts is None or facts.empty:
            return text.strip()
        shown = {name: _plain(value) for name, value in sorted(facts.slots.items())}
        rest = {} if facts.understood else {"text": text.strip()}
        return json.dumps([shown or facts.accepted, rest], default=str)

    def _unanswered(self, now: Outcome) -> Outcome:
        """A step that changes nothing, and pays no more than an honest one could."""
        reward = min(0.0, self._plan.translation.least_reward)
        return Outcome(now.state, now.observation, now.admissible, reward)


class NativeSide(Side):
    """The real environment."""

    def begin(self, task: str) -> Outcome:
        return self._plan.benchmark.start(task)

    def step(self, now: Outcome, action: str, seed: int) -> Outcome:
        """An environment that raises an error at an action which it does not list refuses it."""
        plan, is_unlisted = self._plan, bool(now.admissible) and action not in now.admissible
        is_strict = plan.translation.takes_text and not plan.setup.branching.takes_near_misses
        if is_unlisted and is_strict and not plan.benchmark.parts.actions.sample_action:
            return self._unanswered(now)
        try:
            return plan.benchmark.step(now.state, action)
        except EnvironmentRaised:
            if is_unlisted:
                return self._unanswered(now)
            raise

    def replay(self, task: str, actions: Sequence[str]) -> Played:
        """Play these actions, whatever the replies are."""
        rewards = []
        try:
            now = self.begin(task)
            for action in actions:
                now = self.step(now, action, 0)
                rewards.append(now.reward)
                if now.terminated or now.truncated:
                    break
        except EnvironmentRaised:
            return Played((), (), failure=RAISED)
        return Played((), rewards, now.success)


class TwinSide(Side):
    """The twin, with its rewards as it gives them."""

    def begin(self, task: str) -> Outcome:
        plan, simulator = self._plan, self._plan.setup.simulator
        start = plan.start(task)
        state = simulator.begin(start if plan.has_lists else replace(start, admissible=()))
        return Outcome(state, simulator.opening_of(state) or start.observation, start.admissible)

    def step(self, now: Outcome, action: str, seed: int) -> Outcome:
        state, said = self._plan.setup.simulator.step(now.state, action, seed)
        step = said.step
        if not said.malformed and abs(step.reward) < _ABSURD_REWARD:
            ending = step.reward, step.terminated, step.success
            return Outcome(
                state, step.observation, step.admissible, *ending, "", None, said.truncated
            )
        # As in training, a malformed reply earns nothing, and is shown only where replies are text.
        if self._plan.translation.gives_text:
            now = now._replace(state=state, observation=step.observation)
        return self._unanswered(now)


def _plain(value: Any) -> Any:
    """A closed list becomes an object, so that a member is one feature wherever it stands."""
    if isinstance(value, frozenset):
        return dict.fromkeys(sorted(map(str, value)), True)
    return value
