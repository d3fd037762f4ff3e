"""The conversation: tool calls, messages to the user, and the reward at its end."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...core.replies.call_forms import Call
from ...core.replies.reasoning import split_reasoning
from ..contract import Outcome
from ..tools.calls import Exchange, calls_in, join_replies
from .database import Changes, Draft, canonical, differing
from .task import Solved, unsaid
from .toolkit import Toolkit

STOP = "###STOP###"
ENDINGS = (STOP, "###TRANSFER###", "###OUT-OF-SCOPE###")
OVER = "Error: The conversation is over."
MOST_ERRORS = 10  # upstream's limit

# The user's reply, given the scenario and the messages so far. The agent's are the even ones.
User = Callable[[str, tuple[str, ...]], str]


class State(NamedTuple):
    """Where an episode stands. It holds no table, so it is small however large the database is."""

    task: str
    to_say: tuple[str, ...]  # what no message has held yet
    changes: Changes = ()
    made: frozenset[str] = frozenset()  # the accepted calls, by `call_key`
    errors: int = 0
    dialogue: tuple[str, ...] = ()  # only with a user model
    over: bool = False
    failure: tuple[str, str] | None = None  # the kind and detail, if the user model never opened


def call_key(call: Call | Exchange) -> str:
    """Return a text that is the same for calls that differ only in the order of arguments."""
    return canonical([call.name, call.arguments])


def is_ending(reply: str) -> bool:
    """Return whether the user's reply ends the conversation."""
    return any(ending in reply for ending in ENDINGS)


def spoken(action: str) -> str:
    """Return what the user hears of a message: none of a model's private reasoning."""
    return split_reasoning(action).answer


def play(toolkit: Toolkit, solved: Solved, user: User | None, state: State, action: str) -> Outcome:
    """Make the calls in an action, or else say it to the user."""
    if calls := calls_in(action, toolkit.schemas):
        return make_calls(toolkit, solved, state, calls)
    if state.over:
        return Outcome(state, OVER, toolkit.templates, terminated=True, reason=OVER)
    message, reply = spoken(action), STOP
    state = state._replace(to_say=unsaid(state.to_say, message))
    if user:
        reply = user(solved.task.scenario, (*state.dialogue, message))
        state = state._replace(dialogue=(*state.dialogue, message, reply))
    if not is_ending(reply):
        return Outcome(state, reply, toolkit.templates)
    parts = reward_parts(solved, state)
    won = all(parts.values()) and state.errors < MOST_ERRORS
    details = parts | {"unjudged_assertions": solved.task.assertions}
    state = state._replace(over=True)
    return Outcome(state, reply, toolkit.templates, float(won), True, won, details=details)


def make_calls(toolkit: Toolkit, solved: Solved, state: State, calls: Sequence[Call]) -> Outcome:
    """Make calls in order. The tenth error of an episode cuts it short, and it cannot be won."""
    draft = Draft(solved.task.tables, state.changes)
    replies = [toolkit.run(draft, call) for call in calls]
    errors = [reply.text for reply in replies if reply.failed]
    made = {call_key(call) for call, reply in zip(calls, replies, strict=True) if not reply.failed}
    after = state._replace(
        changes=draft.changes(), made=state.made | made, errors=state.errors + len(errors)
    )
    return Outcome(
        after,
        join_replies([reply.text for reply in replies]),
        toolkit.templates,
        terminated=state.over,
        reason=errors[0].removeprefix("Error: ")[:200] or "error" if errors else "",
        changed=after.changes != state.changes,
        truncated=after.errors >= MOST_ERRORS,
    )


def reward_parts(solved: Solved, state: State) -> dict[str, bool]:
    """Return upstream's `DB` and `COMMUNICATE` for an episode that ends here."""
    task = solved.task
    is_right = not task.checks_database or not differing(task.tables, state.changes, solved.goal)
    return {"db": is_right, "communicate": not state.to_say}
