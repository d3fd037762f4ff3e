"""An episode: calls, the user's turns, and upstream's check after each turn."""

import functools
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...core.replies.call_forms import Call
from ..contract import Outcome
from ..tool_lists import describe_tools
from ..tools.calls import Exchange, Schema, call_templates, calls_in, join_replies
from ..wording import cached_if_short
from .facts import is_refusal
from .systems import FAILED, Systems, are_equal, build, run, working_folder
from .tasks import Task
from .upstream import upstream

DONE = "Done."  # any message ends a turn; this is the expert's
LEFT = "The user has left."
TURN_STEPS = 20
STEP_CALLS = 100

# Why an episode is lost, in upstream's words.
NO_CALL = "empty_turn_model_response"
WRONG_STATE = "instance_state_mismatch"
MISSING_REPLY = "execution_response_mismatch"
TOO_LONG = "force_terminated"


class State(NamedTuple):
    """Where an episode stands."""

    task: Task
    systems: Systems
    turn: int = 0
    steps: int = 0  # with calls, in this turn
    history: tuple[Exchange, ...] = ()
    earlier: int = 0  # how much of the history is from earlier turns
    fault: str = ""  # the first
    unasked: int = 0  # calls in turns that expect none

    @property
    def over(self) -> bool:
        return self.turn == len(self.task.requests)


class Expected(NamedTuple):
    """What the reference did in one turn, and what it left."""

    calls: tuple[Exchange, ...]
    folders: tuple[tuple[str, ...], ...]  # the working folder of each call
    systems: Systems


@functools.lru_cache(maxsize=256)
def first_state(task: Task) -> State:
    """Return the state in which a task opens."""
    return State(task, build(task.classes, task.scenario, task.is_padded))


@functools.lru_cache(maxsize=256)
def expected_turns(task: Task) -> tuple[Expected, ...]:
    """Play the reference, and return each of its turns."""
    turns, systems = [], first_state(task).systems
    for actions in task.reference:
        calls, folders = [], []
        for call in map(json.loads, actions):
            folders.append(working_folder(systems))
            systems, reply, _ = run(systems, call["name"], call["arguments"])
            calls.append(Exchange(call["name"], call["arguments"], reply, is_refusal(reply)))
        turns.append(Expected(tuple(calls), tuple(folders), systems))
    return tuple(turns)


@functools.lru_cache(maxsize=1024)
def schemas_of(classes: tuple[str, ...], without: frozenset[str]) -> tuple[Schema, ...]:
    """Return the schemas of these classes' tools, in upstream's order."""
    known = upstream()
    names = (name for each in classes for name, owner in known.owners.items() if owner == each)
    return tuple(known.schemas[name] for name in names if name not in without)


def offered(state: State) -> tuple[Schema, ...]:
    """Return the schemas of the tools that the agent has been shown so far."""
    withheld = frozenset(name for names in state.task.added[state.turn + 1 :] for name in names)
    return schemas_of(state.task.classes, withheld)


def user_message(task: Task, turn: int) -> str:
    """Return what opens a turn: the request, after any tools that are new."""
    if turn == len(task.requests):
        return LEFT
    added = [upstream().schemas[name] for name in task.added[turn]]
    tools = added if turn else offered(State(task, ()))
    return f"{describe_tools(tools)}\n\n{task.requests[turn]}" if tools else task.requests[turn]


def admissible(state: State) -> tuple[str, ...]:
    """Return a template for each tool on offer, and a message."""
    return () if state.over else _templates(state.task, state.turn)


@functools.lru_cache(maxsize=1024)
def _templates(task: Task, turn: int) -> tuple[str, ...]:
    return (*call_templates(offered(State(task, (), turn))), DONE)


def allowed_steps(task: Task, turn: int) -> int:
    """Return how many steps of calls a turn may have. One call a step must be enough to win."""
    calls = len(task.reference[turn])
    return TURN_STEPS if calls <= TURN_STEPS else 2 * calls


@cached_if_short
def read_action(action: str) -> tuple[Call, ...]:
    """Return the calls in an action, or none if it is a message. Too many are one broken call."""
    calls = calls_in(action, upstream().schemas.values())
    too_many = Call("", "", {}, f"A step may hold at most {STEP_CALLS} calls.")
    return tuple(calls) if len(calls) <= STEP_CALLS else (too_many,)


def turn_fault(state: State) -> str:
    """Return why upstream's check would fail this turn if it ended now, or else nothing."""
    expected = expected_turns(state.task)[state.turn]
    if not expected.calls:
        return ""
    if len(state.history) == state.earlier:
        return NO_CALL
    if not are_equal(state.systems, expected.systems):
        return WRONG_STATE
    wanted, given = (Counter(c.reply for c in calls) for calls in (expected.calls, state.history))
    return MISSING_REPLY if wanted - given else ""


def play(state: State, action: str, check: Callable[[State], str] = turn_fault) -> Outcome:
    """Run an action's calls or, if it has none, end the turn."""
    if state.over:
        return Outcome(state, f"{FAILED}{LEFT}", terminated=True, reason="the episode is over")
    calls = read_action(action)
    return make_calls(state, calls) if calls else _end_turn(state, check)


def make_calls(state: State, calls: Sequence[Call], draws: Sequence[Sequence] = ()) -> Outcome:
    """Take one step of calls. `draws` steer the generator in each, as `run` describes."""
    systems, made, replies, reason, changed = state.systems, [], [], "", False
    for number, call in enumerate(calls):
        if call.problem:
            replies.append(FAILED + call.problem)
            reason = reason or "the call cannot be read"
            continue
        ran = run(systems, call.name, call.arguments, draws[number] if draws else ())
        systems, changed = ran.systems, changed or ran.changed
        made.append(Exchange(call.name, call.arguments, ran.reply, is_refusal(ran.reply)))
        replies.append(ran.reply)
        if made[-1].failed and not reason:
            is_known = upstream().owners.get(call.name) in state.task.classes
            reason = "the tool refused the call" if is_known else "unknown tool"
    is_cut = state.steps >= allowed_steps(state.task, state.turn)
    after = state._replace(
        systems=systems,
        steps=state.steps + 1,
        history=(*state.history, *made),
        fault=state.fault or (TOO_LONG if is_cut else ""),
        unasked=state.unasked + (0 if state.task.reference[state.turn] else len(made)),
    )
    return Outcome(
        after,
        join_replies(replies),
        admissible(after),
        reason=reason,
        changed=changed,
        truncated=is_cut,
        details=_details(after) if is_cut else None,
    )


def _end_turn(state: State, check: Callable[[State], str]) -> Outcome:
    """A failed turn shows no sign of it, and the conversation goes on, as it does upstream."""
    after = state._replace(
        turn=state.turn + 1, steps=0, earlier=len(state.history), fault=state.fault or check(state)
    )
    wins = after.over and not after.fault
    return Outcome(
        after,
        user_message(after.task, after.turn),
        admissible(after),
        reward=float(wins),
        terminated=after.over,
        success=wins,
        changed=True,
        details=_details(after) if after.over else None,
    )


def _details(state: State) -> dict[str, object]:
    return {"fault": state.fault, "unasked_calls": state.unasked}
