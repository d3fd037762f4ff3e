"""From an agent's settings to a player, which starts a new agent for each episode."""

import importlib
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..core.errors import InputError, unknown
from ..core.files import MEGABYTE, parse_json, read_text
from ..core.hashing import digest
from ..envs.native import NativeEnv
from ..envs.policies import available_sources
from ..models.cache import ResponseCache
from ..models.caller import Caller
from ..models.config import as_config
from .adaplan import AdaPlanAgent
from .options import WITH_A_MODEL, AgentConfig
from .react import ReactAgent
from .scripted import SCRIPTED, FunctionAgent, ScriptedAgent
from .tools import ToolAgent
from .turns import Agent, brief

_EVERY_TASK = "*"
_NUMBER = re.compile(r"^\s*(?:step )?\d+[.:)]\s+", re.IGNORECASE)


class Player:
    """Starts an agent for each episode, on any benchmark that passes `require_fit`.

    Threads may share it.
    """

    def __init__(self, options: AgentConfig, cache: ResponseCache | None = None) -> None:
        self.options = options
        kind = options.agent
        self._function = None if kind in (*WITH_A_MODEL, *SCRIPTED) else _load_function(kind)
        self.kind: str = kind if isinstance(kind, str) else _name_of(kind)
        self._plans = _read_plans(options.plan) if options.plan is not None else {}
        if self._plans and options.planner is not None:
            raise InputError("A fixed --plan needs no --planner. Give one of them.")
        self.caller = self._planner = None
        if kind in WITH_A_MODEL:
            self.caller = Caller(as_config(options.model), "agent", cache)
        if kind == "adaplan" and not self._plans:
            self._planner = Caller(as_config(options.planner or options.model), "planner", cache)
        self.name = self.kind  # `open_players` tells several apart

    @property
    def callers(self) -> list[Caller]:
        return [caller for caller in (self.caller, self._planner) if caller]

    def describe(self) -> dict[str, Any]:
        """Return all that decides its actions, for a run's configuration."""
        described = {"agent": self.kind, **self.options.own_settings}
        if self.caller:
            described["model"] = self.caller.describe()
        if self.kind == "adaplan":
            described["planner"] = self._planner and self._planner.describe()
            described["plan"] = digest(self._plans) if self._plans else None
        if self._function and inspect.isfunction(self._function):
            described["code"] = _source_hash(self._function)
        return described

    def require_fit(self, native: NativeEnv, tasks: Sequence[str]) -> None:
        """Raise `InputError` unless this agent can play these tasks."""
        name = native.benchmark.name
        if self.kind in SCRIPTED and self.kind not in available_sources(native):
            raise InputError(f"{name} has no {self.kind} agent. Choose another.")
        if (
            self.kind == "random"
            and not native.benchmark.parts.actions.sample_action
            and not native.fresh().reset(options={"task": tasks[0]})[1]["admissible"]
        ):
            raise InputError(f"{name} lists no actions in info['admissible'] for a random agent.")
        if self.kind == "tools" and not native.benchmark.parts.briefing.tools:
            raise InputError(f"{name} has no tools. Use --agent react.")
        unplanned = [task for task in tasks if task not in self._plans]
        if unplanned and self._plans and _EVERY_TASK not in self._plans:
            raise InputError(
                f'There is no plan for the task {unplanned[0]!r}. Add one, or one for "*".'
            )

    def begin(self, native: NativeEnv, task: str, seed: int) -> Agent:
        """Start the agent of one episode.

        `native` gives the rules and is not stepped. The agent may then play in a twin.
        """
        options = self.options
        if self._function:
            return FunctionAgent(self._function)
        if self.caller is None:
            return ScriptedAgent(self.kind, native, seed)
        briefing = brief(native, task)
        if self.kind == "tools":
            uses_api = options.tool_format == "api"
            return ToolAgent(self.caller, briefing, seed, options.history, uses_api)
        react = ReactAgent(self.caller, briefing, seed, options.history, options.admissible)
        if self.kind == "react":
            return react
        plan = self._plans.get(task) or self._plans.get(_EVERY_TASK, ())
        return AdaPlanAgent(react, self._planner, options, seed, plan)


def open_players(agents: Sequence[AgentConfig], cache: ResponseCache | None) -> list[Player]:
    """Return a player for each agent.

    Each is named by its kind, its model, and the settings in which it differs from its kin.
    """
    players = [Player(options, cache) for options in agents]
    models = {player.caller.config.name for player in players if player.caller}
    short = {name: name.rstrip("/").rpartition("/")[2] for name in models}
    shown = short if len(set(short.values())) == len(models) else {name: name for name in models}
    for player in players:
        kin = [other.describe() for other in players if other.kind == player.kind]
        own, parts = player.describe(), [player.kind]
        parts += [shown[player.caller.config.name]] if player.caller else []
        for key in player.options.own_settings:
            differs = any(other[key] != own[key] for other in kin)
            if differs and getattr(player.options, key) is not None:
                value = own[key]["name"] if isinstance(own[key], dict) else own[key]
                parts.append(f"{key}={value}")
        player.name = " ".join(parts)
    names = [player.name for player in players]
    for number, player in enumerate(players):
        if names.count(names[number]) > 1:
            player.name += f" #{names[: number + 1].count(names[number])}"
    return players


def _load_function(agent: Any) -> Callable[..., Any]:
    module, colon, name = str(agent).partition(":")
    if not callable(agent) and not (colon and isinstance(agent, str)):
        raise unknown("agent", agent, (*WITH_A_MODEL, *SCRIPTED, "module:function"))
    try:
        function = agent if callable(agent) else getattr(importlib.import_module(module), name)
        inspect.signature(function).bind("", {})
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot load the agent {agent}: {error}.") from None
    except TypeError:
        raise InputError(f"The agent {agent} must be a function of (observation, info).") from None
    return function


def _name_of(function: object) -> str:
    return getattr(function, "__qualname__", type(function).__name__)


def _source_hash(function: Callable[..., Any]) -> str | None:
    """Hash a function's source, so that a run does not resume with an edited agent."""
    try:
        return digest(inspect.getsource(function))
    except OSError:
        return None


def _read_plans(plan: Any) -> dict[str, tuple[str, ...]]:
    """Read a list of steps, a mapping from tasks to such lists, or a file of either."""
    where = "plan"
    if isinstance(plan, str | os.PathLike):
        where, text = f"The plan file {plan}", read_text(plan, "plan file", 64 * MEGABYTE).strip()
        lines = [_NUMBER.sub("", line) for line in text.splitlines() if line.strip()]
        plan = parse_json(text, where) if text[:1] in ("{", "[") else lines
    plans = plan if isinstance(plan, Mapping) else {_EVERY_TASK: plan}
    for steps in plans.values() or [None]:
        is_list = isinstance(steps, list | tuple)
        if not steps or not is_list or not all(isinstance(step, str) for step in steps):
            raise InputError(
                f"{where} must hold steps, one to a line, or a JSON object from task ids to lists "
                "of steps."
            )
    return {str(task): tuple(step.strip() for step in steps) for task, steps in plans.items()}
