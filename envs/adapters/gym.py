"""Any Gymnasium environment with string observations and actions, as a benchmark.

The optional methods that it may have are listed in docs/reference/environments.md.
"""

import functools
import inspect
import random
import threading
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import gymnasium

from ...core.errors import InputError, TwingymError, unknown
from ...core.hashing import digest
from ...core.records import Start, Step
from ...core.secrets import bare_address
from ..contract import Constraints, Facts, Outcome, Probe, Provenance
from ..parts import Actions, Briefing, Engine, Parts, Reader
from .live import SEED_TASK, Live, attribute, is_address, make_env
from .replay_pool import ReplayPool

SEED_TASKS = 1000
DEFAULT_MAX_STEPS = 30


class Position(NamedTuple):
    task: str
    actions: tuple[str, ...]
    observation: str
    admissible: tuple[str, ...]
    offered: frozenset[str]  # every action that has been admissible in this episode


class GymAdapter:
    """Declares each part for which the environment has the documented method."""

    observation_limit = 20_000
    refusal: str | None = None

    def __init__(
        self,
        env: Any,
        settings: Mapping[str, Any],
        rules: str | None = None,
        shared: Container[str] = (),
        is_twin: bool = False,
    ) -> None:
        self._arguments = (env, settings, rules, shared, is_twin)
        self._is_twin = is_twin  # a twin is reset with native's task ids, whatever they are
        self._first = first = make_env(env, settings, shared)
        self._first_lock = threading.Lock()
        spec = first.unwrapped.spec
        is_id = isinstance(env, str) and not is_address(env)
        self.name = env if is_id else spec.id if spec else type(first.unwrapped).__name__
        limit = attribute(first, "_max_episode_steps") or attribute(first, "max_steps")
        self.max_steps = limit if isinstance(limit, int) else DEFAULT_MAX_STEPS
        self._task_ids = {str(task): task for task in self._value(first, "tasks") or ()}
        self._rules = rules or str(self._value(first, "rules") or "")
        self._pool = ReplayPool(
            lambda: Live(make_env(env, settings, shared), self.name, self._task_ids)
        )
        self.parts = self._declare_parts()

    def _declare_parts(self) -> Parts:
        def if_it_has(name: str, member: Any) -> Any:
            return member if callable(attribute(self._first, name)) else None

        possible = attribute(self._first, "possible")
        return Parts(
            Briefing(self.rules, if_it_has("hidden_state", self._hidden_state)),
            Actions(if_it_has("expert_action", self._expert_action), probes=self.probes),
            Reader(
                if_it_has("facts", self._facts),
                if_it_has("possible", functools.partial(_UserConstraints, possible or bool)),
            ),
            engine=Engine(is_vetted=False, has_splits=not self._task_ids, close=self.close),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return GymAdapter, self._arguments

    def tasks(self, split: str | None) -> tuple[str, ...]:
        """With no list of its own, each seed is a task, and training has seeds of its own."""
        if self._task_ids:
            if split:
                raise InputError(f"{self.name} has one list of tasks, and no {split} split.")
            return tuple(sorted(self._task_ids))
        splits = ("test", "validation", "train")
        if (split or "test") not in splits:
            raise unknown("split", split, splits)
        first = splits.index(split or "test") * SEED_TASKS
        return tuple(f"seed-{seed:04d}" for seed in range(first, first + SEED_TASKS))

    def provenance(self, split: str | None) -> Provenance:
        """The hash covers the code, so that an edited environment does not resume an old run."""
        env, layers = self._arguments[0], [self._first]
        sources = [bare_address(env)] if is_address(env) else []  # its code is out of sight
        while isinstance(layers[-1], gymnasium.Wrapper):
            layers.append(layers[-1].env)
        for kind in (base for layer in layers for base in type(layer).__mro__):
            module = inspect.getmodule(kind)
            if module and not module.__name__.startswith(
                ("gymnasium", "twingym", "typing", "builtins")
            ):
                try:
                    sources.append(inspect.getsource(module))
                except (OSError, TypeError):
                    sources.append(kind.__qualname__)
        source = "its own tasks" if self._task_ids else "one task for each reset seed"
        return Provenance(
            split or "all", source, False, digest(self.tasks(split), self._rules, sources)
        )

    def start(self, task: str) -> Outcome:
        if not self._task_ids and not SEED_TASK.fullmatch(task) and not self._is_twin:
            raise InputError(f"{self.name} has no `tasks`, so a task is a seed, not {task!r}.")
        opening = self._pool.replay(task, ())
        offered = frozenset(opening.admissible)
        return opening._replace(
            state=Position(task, (), opening.observation, opening.admissible, offered)
        )

    def step(self, state: Position, action: str) -> Outcome:
        actions = (*state.actions, action)
        after = self._pool.replay(state.task, actions)
        facts = self.parts.reader.facts
        accepted = facts(after.observation, action, "").accepted if facts else None
        if accepted is None:
            accepted = not state.admissible or action in state.admissible
        reason = after.reason or ("" if accepted else "refused")
        offered = state.offered.union(after.admissible)
        position = Position(state.task, actions, after.observation, after.admissible, offered)
        return after._replace(state=position, reason=reason)

    def rules(self, state: Position | None) -> str:
        return self._rules

    def probes(self, state: Position, rng: random.Random) -> list[Probe]:
        neighbour = rng.choice(state.admissible) if state.admissible else None
        if attribute(self._first, "probes"):
            with self._pool.at(state.task, state.actions) as live:
                own = self._value(live.env, "probes") or {}
            pairs = own.items() if isinstance(own, Mapping) else (("own", each) for each in own)
            return [Probe(str(family), str(action), neighbour) for family, action in pairs]
        stale = sorted(state.offered.difference(state.admissible))
        return [Probe("not admissible here", rng.choice(stale), neighbour)] if stale else []

    def close(self) -> None:
        self._pool.close()
        self._first.close()

    def _value(self, env: gymnasium.Env[Any, Any], name: str, *arguments: Any) -> Any:
        value = attribute(env, name)
        try:
            return value(*arguments) if callable(value) else value
        except TwingymError:
            raise
        except Exception as error:
            raise InputError(f"{self.name}.{name} raised {error!r:.200}.") from error

    def _hidden_state(self, state: Position) -> str:
        with self._pool.at(state.task, state.actions) as live:
            return str(self._value(live.env, "hidden_state"))

    def _expert_action(self, state: Position) -> str | None:
        with self._pool.at(state.task, state.actions) as live:
            return self._value(live.env, "expert_action")

    def _facts(self, observation: str, action: str, previous: str) -> Facts:
        with self._first_lock:
            found = self._value(self._first, "facts", observation) or {}
        if not isinstance(found, Mapping):
            raise InputError(f"{self.name}.facts must return a dictionary, or None.")
        slots = {str(key): _frozen(value) for key, value in found.items()}
        accepted, understood = slots.pop("accepted", None), slots.pop("understood", True)
        return Facts(None if accepted is None else bool(accepted), slots, {}, bool(understood))


def _frozen(value: Any) -> Hashable:
    """A set is a closed list in any order; a list keeps its order."""
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(inner)) for key, inner in value.items())
    if isinstance(value, set | frozenset):
        return frozenset(value)
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


class _UserConstraints(Constraints):
    def __init__(
        self, possible: Callable[[Start, Iterable[Step], Step], object], start: Start
    ) -> None:
        self._possible = possible
        self._start = start
        self._history: list[Step] = []

    def violation(self, step: Step) -> str | None:
        return None if self._possible(self._start, tuple(self._history), step) else "contradiction"

    def record(self, step: Step) -> None:
        self._history.append(step.as_shown())
