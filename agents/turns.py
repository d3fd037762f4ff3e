"""What an agent is told about a task, and what it keeps of each turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..core.records import Start, Step
from ..envs.native import NativeEnv
from ..models.caller import Answer


class Briefing(NamedTuple):
    """All that a model agent knows before its first observation. It has no hidden state."""

    rules: str
    tools: tuple[Mapping[str, Any], ...] = ()
    tool_rules: str = ""
    action_for: Callable[[str], str] | None = None


def brief(native: NativeEnv, task: str) -> Briefing:
    """Return what an agent is told about a task."""
    told, env = native.benchmark.parts.briefing, native.fresh()
    env.reset(options={"task": task})
    rules = env.describe_start(informed=False).rules
    if not told.tools:
        return Briefing(rules)
    tools = tuple(told.tools(env.snapshot().state))
    return Briefing(rules, tools, told.tool_rules, told.action_for)


class Call(NamedTuple):
    """One model call. `prompt` is its id in a run's prompts.jsonl."""

    reply: str
    reasoning: str
    prompt: str
    prompt_tokens: int
    completion_tokens: int

    @classmethod
    def of(cls, answer: Answer) -> "Call":
        raw = answer.raw
        return cls(raw.text, raw.reasoning, answer.prompt, raw.prompt_tokens, raw.completion_tokens)


@dataclass(frozen=True)
class Turn:
    """What an agent did at one step.

    Attributes:
        action: What it sent to the environment.
        thought: Its reasoning, if it gave any.
        well_formed: Whether its reply had the form that was asked for.
        call: The model call, with the raw `reply` and `reasoning`. None for a scripted agent.
        plan: The plan that the action was chosen under.
        planning: The call that wrote that plan, if it was made at this step.

    Example:
        >>> run_episode(gym.make("twingym/Maze-v0"), "expert").turns[0].well_formed
        True
    """

    action: str
    thought: str = ""
    well_formed: bool = True
    call: Call | None = None
    plan: tuple[str, ...] = ()
    planning: Call | None = None


class Agent(Protocol):
    """The policy for one episode."""

    turns: list[Turn]

    def __call__(self, start: Start, steps: Sequence[Step]) -> str | None: ...
