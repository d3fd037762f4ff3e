"""The expert, and actions that are chosen without one: samples, near misses and shortcuts."""

import json
import random
from collections.abc import Iterator, Sequence

from ..contract import Probe
from ..tools import exploring
from ..tools.calls import Exchange, write_action
from .effects import WRITES, glance, plain_read
from .game import DONE, State, expected_turns, offered, play
from .systems import are_equal, working_folder

_ENDS_TURN = 0.25  # the chance that a sampled action is a message
_READS_BACK = 0.5
_TRIES = 6


def expert_action(state: State) -> str | None:
    """Return the next action of a plan that has been played through and wins, or else None.

    It follows the reference where it can. Otherwise it takes the shortest ending of the turn's
    reference that works, changing folder first if it must. It does not undo writes.
    """
    if state.over or state.fault:
        return None
    calls = state.task.reference[state.turn]
    onward = [*calls[_followed(state) :], DONE]
    if _is_on_reference(state) or _wins(state, onward):
        return onward[0]
    plans = sorted(_other_plans(state), key=len)
    return next((plan[0] for plan in plans if _wins(state, plan)), None)


def _is_on_reference(state: State) -> bool:
    """Whether the episode is the reference's so far, in which case there is nothing to try."""
    turns, made = expected_turns(state.task), len(state.history) - state.earlier
    earlier = tuple(call for turn in turns[: state.turn] for call in turn.calls)
    is_same = state.history == earlier + turns[state.turn].calls[:made]
    return is_same and len(earlier) == state.earlier and state.steps <= made


def _followed(state: State) -> int:
    """How many of the turn's reference calls have been made, in order and with the same reply."""
    calls, count = expected_turns(state.task)[state.turn].calls, 0
    for made in state.history[state.earlier :]:
        count += count < len(calls) and made == calls[count]
    return count


def _other_plans(state: State) -> Iterator[list[str]]:
    """Ways to finish this turn. The shortest only go to the folder that the next turn needs."""
    turns, calls = expected_turns(state.task), state.task.reference[state.turn]
    here, expected = working_folder(state.systems), turns[state.turn]
    for at, folder in enumerate([*expected.folders, working_folder(expected.systems)]):
        yield [*calls[at:], DONE]
        if folder != here:
            yield [*_way(here, folder), *calls[at:], DONE]
    yield [plain_read(state.task.classes[0]), DONE]  # the work was done early, but a call is due


def _way(here: Sequence[str], there: Sequence[str]) -> list[str]:
    shared = 0
    while shared < min(len(here), len(there)) and here[shared] == there[shared]:
        shared += 1
    names = [".."] * (len(here) - shared) + list(there[shared:])
    return [write_action("cd", {"folder": name}) for name in names]


def _wins(state: State, plan: Sequence[str], looks_ahead: bool = True) -> bool:
    """Whether `plan` passes this turn, and the later turns can then be won."""
    may_fail = any(call.failed for turn in expected_turns(state.task) for call in turn.calls)
    for action in plan:
        outcome = play(state, action)
        state = outcome.state
        if state.fault or (outcome.reason and not may_fail):
            return False
    if state.over:
        return True
    if _wins(state, [*state.task.reference[state.turn], DONE], looks_ahead):
        return True
    # Work that was done ahead of its turn must not be done again. One such turn is searched.
    is_ahead = not are_equal(state.systems, expected_turns(state.task)[state.turn - 1].systems)
    plans = _other_plans(state) if looks_ahead and is_ahead else ()
    return any(_wins(state, each, looks_ahead=False) for each in plans)


def _toolbox(state: State, recorded: Sequence[Exchange] = ()) -> exploring.Toolbox:
    requests = "\n".join(state.task.requests[: state.turn + 1])
    return exploring.Toolbox(offered(state), WRITES, requests, recorded)


def sample_action(state: State, rng: random.Random) -> str:
    """Draw an accepted action from only what the agent has been shown."""
    if state.over or rng.random() < _ENDS_TURN * min(state.steps + 0.2, 1):
        return DONE
    box, last = _toolbox(state), state.history[-1:]
    actions = (exploring.harvested(box, state.history, rng) for _ in range(_TRIES))
    if last and last[0].name in WRITES and rng.random() < _READS_BACK:
        actions = iter([glance(write_action(*last[0][:2]))])
    accepted = (action for action in actions if not play(state, action).reason)
    return next(accepted, plain_read(rng.choice(state.task.classes)))


def near_misses(state: State, rng: random.Random) -> list[Probe]:
    """Return calls that native refuses, each with a similar one that it accepts if there is one."""
    if state.over:
        return []
    turns = expected_turns(state.task)[state.turn :]
    ahead = [call for turn in turns for call in turn.calls][_followed(state) :]
    box = _toolbox(state, ahead)
    probes = exploring.near_misses(box, state.history, rng)
    if ahead:
        name, arguments = ahead[0][:2]
        right = write_action(name, arguments)
        probes += [
            Probe("extra argument", write_action(name, {**arguments, "force": True}), right),
            Probe("wrong argument", exploring.mutated(box, ahead[0], state.history, rng), right),
            Probe("bad syntax", right.removesuffix("}"), right),
        ]
        later = rng.sample(ahead[1:], min(len(ahead) - 1, 3))
        probes += [Probe("too early", write_action(*call[:2]), right) for call in later]
    refused = (probe for probe in probes if play(state, probe.action).reason)
    return [
        probe._replace(neighbour=None)
        if probe.neighbour and play(state, probe.neighbour).reason
        else probe
        for probe in refused
    ]


def shortcuts(state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
    """Return whole episodes that would win if one part of the check were missing."""
    turns, look = state.task.reference, plain_read(state.task.classes[0])
    writes = [[each for each in turn if json.loads(each)["name"] in WRITES] for turn in turns]
    last = rng.choice([at for at, turn in enumerate(turns) if turn])
    everything = [action for turn in turns for action in turn]
    plans: dict[str, Sequence[Sequence[str]]] = {
        "skips the reads": [turn or [look] for turn in writes],
        "only looks": [[look] for _ in turns],
        "only talks": [[] for _ in turns],
        "drops a call": [turn[:-1] if at == last else turn for at, turn in enumerate(turns)],
        "waits for the last turn": [*([look] for _ in turns[1:]), everything],
    }
    if changes := [action for turn in writes for action in turn]:
        plans["repeats a write"] = [*turns[:-1], [*turns[-1], rng.choice(changes)]]
    episodes = {
        name: [action for turn in plan for action in (*turn, DONE)] for name, plan in plans.items()
    }
    return [(name, actions) for name, actions in episodes.items() if _loses(state, actions)]


def _loses(state: State, actions: Sequence[str]) -> bool:
    for action in actions:
        state = play(state, action).state
    return bool(state.fault)
