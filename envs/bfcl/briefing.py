"""What agents and twins are told."""

import json

from .game import LEFT, TURN_STEPS, allowed_steps, user_message
from .systems import FAILED
from .tasks import Task
from .upstream import TODAY, upstream

TOOL_RULES = (
    "Carry out each of the user's requests with the tools, and change nothing that was not asked "
    "for. A reply with no call ends your turn, and the user then speaks. If a request needs a tool "
    "or a value that you lack, call nothing and say what is missing."
)

RULES = f"""\
The agent helps a user through several turns, with the tools that are listed before the first \
request. An action is a call, written as
{{"name": "tool name", "arguments": {{"argument": "value"}}}}
Its reply is the tool's result alone: a JSON object, a list, or None for a tool that returns \
nothing. A tool that refuses a call replies {{"error": "why"}}. A call that cannot be read, names \
no listed tool, lacks a required argument or has an unknown one gets "{FAILED}" and the cause. \
The tools keep their state from call to call and from turn to turn. An action may be a JSON list \
of calls. They run in order, and each reply stands between <tool_response> and </tool_response>. \
A call never ends the episode.

Any other text is said to the user, and ends the agent's turn. The reply is the user's next \
request, whatever the agent said or did. A request may come after a list of further tools. After \
the last turn the reply is "{LEFT}", and the episode ends.

The task is completed at that moment if every turn passed. A turn passes if the agent made a call \
in it, the tools' state is just what the request asked for, and the agent has by then received the \
result of each call that the request needs. A turn whose request lacks a tool or a value always \
passes. The task also fails if a turn has more than {TURN_STEPS} actions with calls. A failure is \
not announced."""

_PADDING = """\
In this task, long_context is true. The constants that the code uses but does not define are \
filler: long texts, and many entries with random names and numbers. Make them up."""

_CHECK = """\
When a turn with reference calls ends, it passes if the agent made a call in it, every public \
attribute equals what the reference calls so far would have left, and the reply to each of the \
turn's reference calls is among the replies that the agent has had so far. Other turns pass."""


def hidden_state(task: Task) -> str:
    """Describe the tools' code, their first state, and each turn with its reference calls.

    The code comes first because many tasks share it. The generators' values and the filler of
    the long-context tasks are not told.
    """
    code = "\n\n".join(upstream().sources[name] for name in sorted(task.classes))
    parts = [
        f"Each tool is a method of these classes.\n```python\n{code}\n```",
        "Where the code draws a random number, choose any in its range. An exception is replied "
        f'as "{FAILED}" and its message. Today is {TODAY:%Y-%m-%d}.',
        _PADDING if task.is_padded else "In this task, long_context is false.",
        f"Each class was given its entry here, or else {{}}, as its scenario:\n{task.scenario}",
        _CHECK,
        *(_turn(task, turn) for turn in range(len(task.requests))),
    ]
    return "\n\n".join(parts)


def _turn(task: Task, turn: int) -> str:
    opening = f"opens with:\n{user_message(task, turn)}" if turn else "has begun."
    lines = [f"Turn {turn + 1} of {len(task.requests)} {opening}"]
    if task.added[turn]:
        lines.append(f"The tools {json.dumps(task.added[turn])} work even before they are listed.")
    if allowed_steps(task, turn) != TURN_STEPS:
        lines.append(f"This turn may have {allowed_steps(task, turn)} actions with calls.")
    calls = task.reference[turn]
    return "\n".join(
        [*lines, "Reference calls:" if calls else "It has no reference calls.", *calls]
    )
