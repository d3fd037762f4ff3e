"""What a twin may say, given what it was told and what it has shown.

An informed twin knows the code and the scenario, but not the values of the seeded generators or
the filler of the long-context tasks. So its episode is played in two worlds that differ in just
those, and that take over each random value that the twin has shown. Only what is the same in both
is required of it. A blind twin is held to the schemas and to its own earlier replies.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.records import Step
from ...core.replies.call_forms import Call
from ..contract import Constraints, ending_violation
from ..tools.calls import split_replies
from .effects import draws_in
from .facts import Leaf, call_facts, message_facts, reply_facts
from .game import State, first_state, play, read_action, schemas_of, user_message
from .memory import Memory
from .systems import HIGHEST, LOWEST, Systems, build, run
from .tasks import Task
from .upstream import upstream

# Filler is inside the files, so it could add a match or a line that neither world has.
_READS_FILLER = frozenset("cat diff du find grep ls sort tail wc".split())
_HAS_PRECISION = ("logarithm", "square_root")


class BlindConstraints(Constraints):
    """What the schemas and the earlier replies rule out."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self._tools = {tool["name"]: tool for tool in schemas_of(classes, frozenset())}
        self._memory = Memory()
        self._has_called = self._over = False

    def violation(self, step: Step) -> str | None:
        if self._over:
            return None
        calls = read_action(step.action)
        if not calls:
            return self._message_violation(step)
        replies = split_replies(step.observation, len(calls))
        if replies is None:
            return "malformed"
        return ending_violation(step, False) or self._reply_violation(calls, replies)

    def record(self, step: Step) -> None:
        calls = read_action(step.action)
        replies = split_replies(step.observation, len(calls)) or [""] * len(calls)
        for call, reply in zip(calls, replies, strict=False):
            if not call.problem:
                self._memory.note(call.name, call.arguments, reply)
                self._has_called = True
        self._over |= step.terminated

    def _message_violation(self, step: Step) -> str | None:
        return ending_violation(step, None if self._has_called else False, step.terminated)

    def _reply_violation(self, calls: Sequence[Call], replies: Sequence[str]) -> str | None:
        for call, reply in zip(calls, replies, strict=True):
            if reply_facts(reply)[0] and not self._fits_schema(call):
                return "accepted_invalid"
        # A later call of the same step may follow a write, which the memory has not seen yet.
        first = calls[0]
        is_conflict = self._fits_schema(first) and self._memory.contradicts(*first[1:3], replies[0])
        return "contradiction" if is_conflict else None

    def _fits_schema(self, call: Call) -> bool:
        if call.problem or call.name not in self._tools:
            return False
        parameters = self._tools[call.name]["parameters"]
        return set(parameters["required"]) <= set(call.arguments) <= set(parameters["properties"])


class InformedConstraints(BlindConstraints):
    """Those, and whatever the code, the scenario and the script decide."""

    def __init__(self, task: Task) -> None:
        super().__init__(task.classes)
        self._native = first_state(task)
        self._worlds = (self._native.systems, build(task.classes, task.scenario, False))
        self._parted: set[str] = set()  # classes in which the twin has left both worlds
        self._is_native = True  # whether every reply so far has been native's
        self._skipped_turn = False

    def record(self, step: Step) -> None:
        super().record(step)
        state, calls = self._native, read_action(step.action)
        outcome = play(state, step.action)
        self._native = outcome.state
        if state.over:
            return
        if not calls:
            self._skipped_turn |= self._skips_turn(state)
            return
        said = call_facts(step.observation, len(calls))
        self._is_native &= said == call_facts(outcome.observation, len(calls))
        replies = split_replies(step.observation, len(calls)) or [""] * len(calls)
        for call, reply in zip(calls, replies, strict=True):
            if not call.problem:
                self._worlds, (padded, _) = _run_both(self._worlds, call, reply)
                if _difference(call, padded, padded, reply):
                    self._parted.add(upstream().owners.get(call.name, ""))

    def _skips_turn(self, state: State) -> bool:
        return bool(state.task.reference[state.turn]) and len(state.history) == state.earlier

    def _message_violation(self, step: Step) -> str | None:
        state = self._native
        if state.over:
            return None
        outcome = play(state, step.action)
        is_lost = not outcome.terminated or self._skipped_turn or self._skips_turn(state)
        wins = outcome.success if self._is_native or is_lost else None
        wanted = message_facts(user_message(state.task, state.turn + 1))
        wrong_text = "wrong_value" if message_facts(step.observation) != wanted else None
        return ending_violation(step, wins, outcome.terminated) or wrong_text

    def _reply_violation(self, calls: Sequence[Call], replies: Sequence[str]) -> str | None:
        worlds = self._worlds
        for call, reply in zip(calls, replies, strict=True):
            if call.problem or self._native.over:
                continue
            worlds, (padded, plain) = _run_both(worlds, call, reply)
            if upstream().owners.get(call.name, "") in self._parted:
                continue
            is_open = self._native.task.is_padded and call.name in _READS_FILLER
            if label := _difference(call, padded, plain, reply, values=not is_open):
                return label
            if _difference(call, padded, padded, reply):
                break  # the twin has made something up, on which its next replies may rest
        return super()._reply_violation(calls, replies)


def _run_both(
    worlds: tuple[Systems, Systems], call: Call, shown: str
) -> tuple[tuple[Systems, Systems], tuple[str, str]]:
    """Return both worlds after a call, and their replies."""
    low, high = (
        run(world, call.name, call.arguments, draws_in(call.name, shown, end))
        for world, end in zip(worlds, (LOWEST, HIGHEST), strict=True)
    )
    return (low.systems, high.systems), (low.reply, high.reply)


def _difference(call: Call, one: str, other: str, said: str, values: bool = True) -> str | None:
    """Return the label of what `said` gets wrong, of all that the two worlds' replies share."""
    (accepted, first), (also, second) = reply_facts(one), reply_facts(other)
    claimed, given = reply_facts(said)
    if accepted is None or accepted != also:
        return None
    if claimed != accepted:
        return {None: "malformed", True: "accepted_invalid", False: "rejected_valid"}[claimed]
    if not values or _is_precise_enough(call, first, given):
        return None
    paths, other_paths, said_paths = ({path for path, _ in each} for each in (first, second, given))
    missing = {path for path, _ in (first & second) - given}
    if missing & said_paths:
        return "wrong_value"
    if paths == other_paths and said_paths - paths:
        return "invented"
    return "omitted" if missing or (paths == other_paths and paths - said_paths) else None


def _is_precise_enough(call: Call, wanted: frozenset[Leaf], given: frozenset[Leaf]) -> bool:
    """Digits beyond those that the call asks for are noise of upstream's binary arithmetic."""
    digits = call.arguments.get("precision")
    if call.name not in _HAS_PRECISION or not isinstance(digits, int):
        return False
    true, said = (_result(dict(leaves)) for leaves in (wanted, given))
    tolerance = 10.0 ** (1 - min(max(digits, 2), 9))
    return len(given) == len(wanted) and math.isclose(true, said, rel_tol=tolerance)


def _result(values: Mapping[Any, Any]) -> float:
    value = values.get(("result",))
    return value if isinstance(value, int | float) and abs(value) < 1e300 else math.nan
