"""One agent's settings, and the list of agents that a command's settings describe."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import NonNegativeInt, PositiveInt
from typing_extensions import TypedDict

from ..core.config import Config, Flag, Role, Roles, StrPath, as_flag, listed
from ..core.errors import InputError
from ..core.validation import validated
from ..simulators.config import AnyModel

AnyAgent = str | Mapping[str, Any] | Callable[..., Any]
Agents = Annotated[Any, Flag("AGENT", repeats=True)]

WITH_A_MODEL = ("react", "adaplan", "tools")

_USED_BY = {
    "history": WITH_A_MODEL,
    "admissible": ("react", "adaplan"),
    **dict.fromkeys(("candidates", "replan_every", "planner", "plan"), ("adaplan",)),
    "tool_format": ("tools",),
}


class AgentConfig(Config):
    """What chooses the actions. `each_agent` turns a command's settings into one for each agent."""

    heading = "The agent"

    agent: Agents = None
    """The agent: react, adaplan, tools, expert, searching, noisy, random or module:function.
    NAME,KEY=VALUE gives it a setting of its own. Repeat it to compare agents. By default a model
    plays as react."""
    model: Roles = None
    """The agent's model: openai/NAME, openai/NAME@URL, vllm/NAME, vllm/NAME@URL, hf/ORG/NAME or a
    folder."""
    history: NonNegativeInt | None = None
    """The agent sees this many of its latest turns, beside the opening. By default it sees all."""
    admissible: bool = False
    """Show the agent the admissible actions. A twin has none unless it simulates them."""
    candidates: PositiveInt = 3
    """The adaplan agent writes this many plans, and chooses one."""
    replan_every: NonNegativeInt = 1
    """The adaplan agent plans again after this many actions. With 0 it plans only once."""
    planner: Role = None
    """The model that writes the adaplan agent's plans. By default the agent's own model does."""
    plan: Annotated[Any, Flag("FILE")] = None
    """Give the adaplan agent a fixed plan, with one step to a line, in place of a planner."""
    tool_format: Literal["text", "api"] = "text"
    """The tools agent writes its calls as text, or makes them through the model's api."""

    @property
    def own_settings(self) -> dict[str, Any]:
        """The settings that this kind of agent reads."""
        return {
            name: getattr(self, name) for name, users in _USED_BY.items() if self.agent in users
        }

    def each_agent(self, default: tuple[str, ...] = ()) -> list["AgentConfig"]:
        """Return the agents to play: each that takes a model is paired with each model.

        A lone model means ReAct, and with neither an agent nor a model they are `default`.
        """
        models = listed(self.model)
        given = listed(self.agent) or (["react"] if models else default)
        shared = {name: getattr(self, name) for name in self.model_fields_set & _USED_BY.keys()}
        agents, unused = [], set(shared)
        if models:
            unused.add("model")
        for own in map(_own_settings, given):
            kind = own["agent"]
            inherited = {name: value for name, value in shared.items() if kind in _USED_BY[name]}
            unused -= inherited.keys()
            for name in own:
                if name in _USED_BY and kind not in _USED_BY[name]:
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
        if unused:
            raise _misplaced(min(unused))
        return [validated(AgentConfig, each) for each in agents]


class AgentKeywords(TypedDict, total=False):
    """The keywords of `run_episode`: the fields of `AgentConfig` but for `agent`."""

    model: AnyModel | Sequence[AnyModel] | None
    history: int | None
    admissible: bool
    candidates: int
    replan_every: int
    planner: AnyModel | None
    plan: StrPath | Sequence[str] | Mapping[str, Sequence[str]] | None
    tool_format: Literal["text", "api"]


def _own_settings(agent: Any) -> dict[str, Any]:
    """Read one agent from a dictionary, a function, a name, or `NAME,KEY=VALUE,...`."""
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
    return InputError(f"{as_flag(name)} goes with --agent {users}.")
