"""Plays the traces that a twin is fitted on."""

import random
from collections.abc import Sequence
from dataclasses import replace

from ....core.errors import InputError
from ....core.hashing import stream
from ....core.records import Start, Step
from ....envs.adapters.live import EnvironmentRaised
from ....envs.native import NativeEnv
from ....envs.policies import GENERIC_FAMILIES, ScriptedPolicy, available_sources, probes_at
from ....envs.rollout import Policy, following, record_step, rollout
from .traces import Trace

SKIPPING = "skipping"
BRANCH_CHANCE = 0.5  # at each state, of a near miss beside its neighbour
_MOST_EMPTY = 100  # episodes in a row


class Collector:
    """Plays native episodes, and keeps them as traces.

    `natives` are one benchmark under several settings, which take turns.
    """

    def __init__(
        self, natives: Sequence[NativeEnv], informed: bool, lists_admissible: bool, seed: int
    ) -> None:
        self._natives = natives
        self._informed = informed
        self._lists_admissible = lists_admissible
        self._seed = seed
        sources = available_sources(natives[0])
        self._sources = (*sources, SKIPPING) if "expert" in sources else sources
        self._near_misses = _takes_near_misses(natives[0])

    def ordinary(self, tasks: Sequence[str], purpose: object, number: int) -> Trace:
        """The `number`th trace. Each depends on its number alone, so collecting can resume."""
        for attempt in range(_MOST_EMPTY):
            rng = stream("fit", self._seed, purpose, number, attempt)
            native = self._natives[number % len(self._natives)].fresh()
            task, source = rng.choice(tasks), rng.choice(self._sources)
            if path := rollout(native, self._policy(source, native, task, rng), task).steps:
                return self._branched(native, task, path, rng)
        raise InputError(
            f"There are no actions to try in {self._natives[0].benchmark.name}. Have it list them "
            "in info['admissible'], or give recorded episodes as --log FILE."
        )

    def replay(self, task: str, actions: Sequence[str]) -> Trace:
        native = self._natives[0].fresh(len(actions))
        steps = rollout(native, following(actions), task).steps
        return Trace(self._start(native), tuple(map(self._kept, steps)))

    def _policy(self, source: str, native: NativeEnv, task: str, rng: random.Random) -> Policy:
        if source != SKIPPING:
            return ScriptedPolicy(source, native, rng, self._near_misses)
        # A winning plan that lacks a step shows what does not win.
        plan = list(rollout(native, ScriptedPolicy("expert", native, rng), task).actions)
        if len(plan) > 1 and self._near_misses:
            del plan[rng.randrange(len(plan) - 1)]
        return following(plan)

    def _branched(
        self, native: NativeEnv, task: str, path: Sequence[Step], rng: random.Random
    ) -> Trace:
        admissible, branches = native.reset(options={"task": task})[1]["admissible"], []
        for depth, step in enumerate(path):
            here = native.snapshot()
            others = self._others(native, admissible, rng) if rng.random() < BRANCH_CHANCE else ()
            for action in dict.fromkeys(each for each in others if each and each != step.action):
                observation, reward, terminated, _, info = native.step(action)
                branch = record_step(action, observation, reward, terminated, info)
                branches.append((depth, self._kept(branch)))
                native.restore(here)
            admissible = native.step(step.action)[4]["admissible"]
        return Trace(self._start(native), tuple(map(self._kept, path)), tuple(branches))

    def _others(
        self, native: NativeEnv, admissible: Sequence[str], rng: random.Random
    ) -> list[str | None]:
        valid = ScriptedPolicy("random", native, rng).any_valid(admissible) if admissible else None
        if not self._near_misses:
            return [valid]
        probes = probes_at(native, admissible, rng)
        weights = [1 / 3 if each.family in GENERIC_FAMILIES else 1 for each in probes]
        (probe,) = rng.choices(probes, weights)
        return [probe.action, rng.choice([probe.neighbour or valid, valid])]

    def _start(self, native: NativeEnv) -> Start:
        return replace(native.describe_start(self._informed), admissible=())

    def _kept(self, step: Step) -> Step:
        return step if self._lists_admissible else replace(step, admissible=())


def _takes_near_misses(native: NativeEnv) -> bool:
    """Somebody else's environment may raise an error at an action that it does not list."""
    if native.benchmark.parts.engine.is_vetted:
        return True
    env, task = native.fresh(), native.tasks[0]
    admissible = env.reset(options={"task": task})[1]["admissible"]
    try:
        for probe in probes_at(env, admissible, stream("trial")):
            rollout(native.fresh(), following([probe.action]), task)
    except EnvironmentRaised:
        return False
    return True
