"""ReAct (Yao et al. 2023): think, then act, in one reply."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core.hashing import derive_seed
from ..core.records import Start, Step
from ..models.caller import Caller
from ..models.protocol import Message, said_by_model
from .replies import has_command, has_turn, parse_reply
from .turns import Briefing, Call, Turn

_SYSTEM = """\
You are an agent in a text environment. Complete the task, one action at a time.

{rules}

Reply in exactly this form:
Thought: one or two sentences of reasoning
Action: {action}"""


@dataclass(eq=False)
class ReactAgent:
    """An agent that thinks and then acts. It sees the opening and its latest `history` turns."""

    caller: Caller
    briefing: Briefing
    seed: int
    history: int | None
    sees_admissible: bool
    turns: list[Turn] = field(default_factory=list)
    _kept: list[Message] = field(default_factory=list)

    def __call__(self, start: Start, steps: Sequence[Step]) -> str:
        self.turns.append(self.act(start, steps))
        return self.turns[-1].action

    def act(self, start: Start, steps: Sequence[Step], guidance: str = "") -> Turn:
        """Ask the model for a turn. `guidance` follows the latest observation."""
        whole_turn = bool(self.briefing.tools)
        messages, seed = self._messages(start, steps, guidance), derive_seed(self.seed, len(steps))
        answer = self.caller.call(messages, seed, has_turn if whole_turn else has_command)
        parsed = parse_reply(answer.reply.text, whole_turn)
        self._kept.append(said_by_model(parsed.kept, answer.reply))
        thought = "\n".join(filter(None, (answer.reply.reasoning, parsed.thought)))
        return Turn(parsed.action, thought, parsed.well_formed, Call.of(answer))

    def _messages(self, start: Start, steps: Sequence[Step], guidance: str) -> tuple[Message, ...]:
        skipped = left_out(steps, self.history)
        opening = start.observation + omission(steps, skipped)
        messages = [instructions(self.briefing), Message("user", opening)]
        for kept, step in zip(self._kept[skipped:], steps[skipped:], strict=True):
            messages += [kept, observed(step.observation)]
        offered = (steps[-1] if steps else start).admissible if self.sees_admissible else ()
        listing = "\n".join(["Admissible actions:", *offered]) if offered else ""
        latest = "\n\n".join(filter(None, (messages[-1].content, listing, guidance)))
        return (*messages[:-1], Message("user", latest))


def instructions(briefing: Briefing) -> Message:
    """Return a ReAct agent's system message."""
    action = "your turn, written as the rules say" if briefing.tools else "one command"
    return Message("system", _SYSTEM.format(rules=briefing.rules, action=action))


def observed(observation: str) -> Message:
    """Return the message that shows an observation."""
    return Message("user", f"Observation: {observation.strip()}")


def left_out(steps: Sequence[Step], history: int | None) -> int:
    """Return how many early steps a window of `history` turns hides."""
    return 0 if history is None else max(0, len(steps) - history)


def omission(steps: Sequence[Step], skipped: int) -> str:
    """Says what a history window hides, without ever hiding the latest observation."""
    if not skipped:
        return ""
    notice = f"\n\n(Your turns up to number {skipped} are not shown.)"
    if skipped < len(steps):
        return notice
    return f"{notice}\n\nObservation: {steps[-1].observation.strip()}"
