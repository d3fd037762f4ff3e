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
    benchmark, env = native.benchmark, native.fresh()
    env.reset(options={"task": task})
    rules = env.describe_start(informed=False).rules
    if not benchmark.parts.briefing.tools:
        return Briefing(rules)
    tools = tuple(benchmark.parts.briefing.tools(env.snapshot().state))
    action_for = (
        benchmark.parts.briefing.action_for if benchmark.parts.briefing.action_for else None
    )
    return Briefing(rules, tools, benchmark.parts.briefing.tool_rules, action_for)


class Call(NamedTuple):
    """One model call. `prompt` is its id in a run's prompts.jsonl."""

    reply: str
    reasoning: str
    prompt: str
    prompt_tokens: int
    completion_tokens: int

    @classmethod
    def of(cls, answer: Answer) -> "Call":
        reply, prompt = answer.raw, answer.prompt
        return cls(
            reply.text, reply.reasoning, prompt, reply.prompt_tokens, reply.completion_tokens
        )


@dataclass(frozen=True)
class Turn:
    """`plan` is the one that the action was chosen under, and `planning` the call that wrote it."""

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
