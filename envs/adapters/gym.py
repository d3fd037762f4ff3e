"""Any Gymnasium environment as a benchmark.

The optional methods that it may have are listed in docs/reference/environments.md.
"""

import inspect
import random
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import gymnasium

from ...core.errors import InputError, TwingymError, unknown
from ...core.hashing import digest
from ...core.records import Start, Step
from ...core.secrets import bare_address
from ..contract import Constraints, Facts, Outcome, Probe, Provenance
from ..parts import Actions, Briefing, Engine, Parts, Reader
from ..text_env import not_text
from .codecs import TEXT, Codec
from .live import SEED_TASK, Live, action_text, attribute, is_address, make_env
from .replay_pool import ReplayPool

SEED_TASKS = 1000
DEFAULT_MAX_STEPS = 30


class Position(NamedTuple):
    """A point in an episode, as the actions that lead to it."""

    task: str
    actions: tuple[str, ...]
    observation: str
    admissible: tuple[str, ...]
    offered: frozenset[str]  # every action that has been admissible in this episode


class GymAdapter:
    """A benchmark that declares each part for which its environment has the documented method.

    Observations and actions pass through the codecs `observations` and `actions`, so the rest of
    twingym sees text. Their `decode` turns a twin's text back into a value of native's space.
    """

    observation_limit = 20_000
    refusal: str | None = None

    def __init__(
        self,
        env: Any,
        settings: Mapping[str, Any],
        rules: str | None = None,
        shared: Collection[str] = (),
        is_twin: bool = False,
        observations: Codec[Any] = TEXT,
        actions: Codec[Any] = TEXT,
    ) -> None:
        self._arguments = (env, settings, rules, shared, is_twin, observations, actions)
        self.observations, self.actions = observations, actions
        self._is_twin = is_twin  # a twin is reset with native's task ids, whatever they are
        self._first = first = make_env(env, settings, shared)
        self._first_lock = threading.Lock()
        self.name = _name_of(env, first)
        limit = attribute(first, "_max_episode_steps") or attribute(first, "max_steps")
        self.max_steps = limit if isinstance(limit, int) else DEFAULT_MAX_STEPS
        self._task_ids = {str(task): task for task in self._value(first, "tasks") or ()}
        self._rules = rules or str(self._value(first, "rules") or "")
        self._can_replay = attribute(first, "can_replay") is not False

        def open_engine() -> Live:
            made = make_env(env, settings, shared)
            return Live(made, self.name, self._task_ids, observations, actions, self._can_replay)

        self._pool = ReplayPool(open_engine)
        self.parts = self._declare_parts()

    def _declare_parts(self) -> Parts:
        def if_it_has(name: str, member: Any) -> Any:
            return member if callable(attribute(self._first, name)) else None

        def method(name: str) -> Any:
            return if_it_has(name, attribute(self._first, name))

        return Parts(
            Briefing(
                self.rules,
                if_it_has("hidden_state", self._hidden_state),
                tells_all=attribute(self._first, "tells_all") is not False,
                records=if_it_has("records_for", self._records),
                tools=if_it_has("tool_schemas", self._tool_schemas),
                tool_rules=str(attribute(self._first, "tool_rules") or ""),
                action_for=method("action_for"),
            ),
            Actions(
                if_it_has("expert_action", self._expert_action),
                sample_action=if_it_has("sample_action", self._sample_action),
                probes=self.probes,
                glance=method("glance"),
            ),
            Reader(
                if_it_has("facts", self._facts),
                if_it_has("possible", self._constraints),
                verb=method("verb"),
                verbs=tuple(self._value(self._first, "verbs") or ()),
            ),
            engine=Engine(
                is_vetted=False,
                has_splits=not self._task_ids,
                can_replay=self._can_replay,
                close=self.close,
            ),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return GymAdapter, self._arguments

    def tasks(self, split: str | None) -> tuple[str, ...]:
        """Return a split's task ids.

        With no list of its own, each seed is a task, and training has seeds of its own.
        """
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
        """Return where the tasks came from.

        The hash covers the code, so that an edited environment does not resume an old run.
        """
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
        reason = after.reason
        if not reason and not accepted:
            reason = "refused"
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
            return [
                Probe(str(family), action_text(self.actions, action), neighbour)
                for family, action in pairs
            ]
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
            action = self._value(live.env, "expert_action")
        try:
            return None if action is None else self.actions.encode(action)
        except TypeError:
            raise not_text(action) from None

    def _records(self, task: str, action: str) -> Mapping[str, Any]:
        with self._first_lock:
            return self._value(self._first, "records_for", self._task_ids.get(task, task), action)

    def _tool_schemas(self, state: Position) -> list[dict[str, Any]]:
        with self._pool.at(state.task, state.actions) as live:
            return list(self._value(live.env, "tool_schemas"))

    def _sample_action(self, state: Position, rng: random.Random) -> str:
        with self._pool.at(state.task, state.actions) as live:
            return action_text(self.actions, self._value(live.env, "sample_action", rng))

    def _constraints(self, start: Start) -> Constraints:
        return _UserConstraints(attribute(self._first, "possible"), start)

    def _facts(self, observation: str, action: str, previous: str) -> Facts:
        with self._first_lock:
            found = self._value(self._first, "facts", observation) or {}
        if not isinstance(found, Mapping):
            raise InputError(f"{self.name}.facts must return a dictionary, or None.")
        slots = {str(key): _frozen(value) for key, value in found.items()}
        accepted, understood = slots.pop("accepted", None), slots.pop("understood", True)
        return Facts(None if accepted is None else bool(accepted), slots, {}, bool(understood))


def _name_of(given: Any, env: gymnasium.Env[Any, Any]) -> str:
    if isinstance(given, str) and not is_address(given):
        return given
    spec = env.unwrapped.spec
    return spec.id if spec else type(env.unwrapped).__name__


def _frozen(value: Any) -> Hashable:
    """Return a fact's value in a hashable form.

    A set is a closed list in any order; a list keeps its order.
    """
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
