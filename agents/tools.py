"""A tool-calling agent, through the chat API's tool calls or through `<tool_call>` text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core.hashing import derive_seed
from ..core.records import Start, Step
from ..core.replies.calls import OPEN, read_calls
from ..envs.tool_lists import describe_tools, without_tools
from ..envs.tools.offers import listed_tools
from ..models.caller import Caller
from ..models.protocol import Message, said_by_model
from .react import left_out, omission
from .replies import has_turn, without_imagined
from .turns import Briefing, Call, Turn

_IN_TEXT = """\
You have these tools:
{tools}
To call one, write <tool_call>{{"name": "...", "arguments": {{...}}}}</tool_call>."""


@dataclass(eq=False)
class ToolAgent:
    """An agent whose actions are calls of the benchmark's tools."""

    caller: Caller
    briefing: Briefing
    seed: int
    history: int | None
    uses_api: bool
    turns: list[Turn] = field(default_factory=list)
    _said: list[Message] = field(default_factory=list)

    def __call__(self, start: Start, steps: Sequence[Step]) -> str:
        briefing, seed = self.briefing, derive_seed(self.seed, len(steps))
        # An observation may open with further tools, which the API must then offer too.
        added = [tool for step in steps for tool in listed_tools(step.observation)]
        known = {tool["name"] for tool in briefing.tools}
        new = {tool["name"]: tool for tool in added if tool["name"] not in known}
        tools = (*briefing.tools, *new.values()) if self.uses_api else ()
        answer = self.caller.call(self._messages(start, steps), seed, has_turn, tools=tools)
        said = without_imagined(answer.reply.text)
        calls = read_calls(said, briefing.tools)
        is_garbled = any(call.problem for call in calls) or said.count(OPEN) > len(calls)
        action = briefing.action_for(said) if briefing.action_for else said
        self._said.append(said_by_model(said, answer.reply))
        well_formed = bool(said) and not is_garbled
        self.turns.append(Turn(action, answer.reply.reasoning, well_formed, Call.of(answer)))
        return action

    def _messages(self, start: Start, steps: Sequence[Step]) -> tuple[Message, ...]:
        system = self.briefing.tool_rules
        if not self.uses_api:
            system += "\n\n" + _IN_TEXT.format(tools=describe_tools(self.briefing.tools))
        skipped = left_out(steps, self.history)
        opening = without_tools(start.observation) + omission(steps, skipped)
        messages = [Message("system", system), Message("user", opening)]
        for said, step in zip(self._said[skipped:], steps[skipped:], strict=True):
            messages += [said, *self._results(said.content, step.observation.strip())]
        return tuple(messages)

    def _results(self, said: str, observation: str) -> list[Message]:
        """Return the messages that answer a turn.

        The API wants one result for each call. A twin may not have written as many.
        """
        count = len(read_calls(said, self.briefing.tools))
        blocks = observation.split("<tool_response>")[1:] or [observation]
        if not self.uses_api or len(blocks) != count:
            return [Message("user", observation)]
        return [Message("tool", block.partition("</tool_response>")[0].strip()) for block in blocks]
