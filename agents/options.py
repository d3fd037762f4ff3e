"""One agent's settings, and the list of agents that a command's settings describe."""

from collections.abc import Mapping
from typing import Any, Literal

import pydantic
from pydantic import NonNegativeInt, PositiveInt

from ..core.errors import InputError
from ..core.validation import validated

WITH_A_MODEL = ("react", "adaplan", "tools")

_USED_BY = {
    "history": WITH_A_MODEL,
    "admissible": ("react", "adaplan"),
    **dict.fromkeys(("candidates", "replan_every", "planner", "plan"), ("adaplan",)),
    "tool_format": ("tools",),
}


class AgentConfig(pydantic.BaseModel):
    """See docs/reference/agents.md."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    agent: Any = None
    model: Any = None
    history: NonNegativeInt | None = None
    admissible: bool = False
    candidates: PositiveInt = 3
    replan_every: NonNegativeInt = 1
    planner: Any = None
    plan: Any = None
    tool_format: Literal["text", "api"] = "text"

    @property
    def own_settings(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name, users in _USED_BY.items() if self.agent in users
        }

    def each_agent(self, default: tuple[str, ...] = ()) -> list["AgentConfig"]:
        """Each agent that takes a model is paired with each model. A lone model means ReAct."""
        models = listed(self.model)
        given = listed(self.agent) or (["react"] if models else default)
        shared = {name: getattr(self, name) for name in self.model_fields_set & _USED_BY.keys()}
        agents, unused = [], {*shared, *["model"] * bool(models)}
        for own in map(_own_settings, given):
            kind = own["agent"]
            inherited = {name: value for name, value in shared.items() if kind in _USED_BY[name]}
            unused -= inherited.keys()
            for name in own.keys() & _USED_BY.keys():
                if kind not in _USED_BY[name]:
                    raise _misplaced(name)
            if kind not in WITH_A_MODEL and "model" in own:
                raise _misplaced("model")
            if kind in WITH_A_MODEL and "model" not in own:
                if not models:
                    raise InputError(f"The {kind} agent needs a model. Add --model MODEL.")
                unused.discard("model")
                agents += [inherited | own | {"model": model} for model in models]
            else:
                agents.append(inherited | own)
        for name in sorted(unused):
            raise _misplaced(name)
        return [validated(AgentConfig, each) for each in agents]


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _own_settings(agent: Any) -> dict[str, Any]:
    """From a dictionary, a function, a name, or `NAME,KEY=VALUE,...`."""
    if isinstance(agent, Mapping):
        if "agent" not in agent:
            raise InputError('An agent\'s settings must name it, as in {"agent": "react"}.')
        return dict(agent) | _own_settings(agent["agent"])
    if not isinstance(agent, str):
        return {"agent": agent}
    name, *pairs = (part.strip() for part in agent.split(","))
    if not all("=" in pair for pair in pairs):
        raise InputError(f"Write {agent!r} as NAME,KEY=VALUE. For several agents, repeat --agent.")
    parts = (pair.partition("=") for pair in pairs)
    own: dict[str, Any] = {}
    for key, _, value in parts:
        if own.setdefault(key.strip().replace("-", "_"), value.strip()) != value.strip():
            raise InputError(f"{agent!r} sets {key.strip()} twice. For two agents, repeat --agent.")
    return own | {"agent": name if ":" in name else name.lower()}


def _misplaced(name: str) -> InputError:
    users = " or ".join(_USED_BY.get(name, WITH_A_MODEL))
    return InputError(f"--{name.replace('_', '-')} goes with --agent {users}.")
