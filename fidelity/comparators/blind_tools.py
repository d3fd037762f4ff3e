"""Compares a blind twin's tool results with native's, by acceptance, shape and what was shown."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from ...core.records import Episode, Step
from ...envs.refusals import is_error_reply
from ...envs.tools.calls import calls_in, split_replies
from ...envs.transcripts.effects import changes_state
from ..blind.known import Knowledge
from ..blind.memory import Memory
from ..blind.prose import prose_faults
from ..blind.shapes import Fault, Shapes
from ..blind.values import ToolStep, parsed
from .labels import FAULTS, Comparison
from .structure import normalise

STAGE = "shown so far"
UNKNOWABLE, UNPARSED = "unknowable", "unparsed"

_NEGATIVE = re.compile(
    r"\b(?:no|not|cannot|unable|invalid|fail\w*|denied|sorry|must|should|error|wrong|already"
    r"|insufficient|refus\w*|reject\w*|unavailable)\b|n['\u2019]t\b",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"\S*[\d_@/]\S*")
_RANKS = {label: rank for rank, label in enumerate((*FAULTS, UNPARSED, UNKNOWABLE))}


class Demands(NamedTuple):
    """What a step asks of a blind twin. Native's reply alone decides it."""

    hidden_refusal: bool = False  # native refused, for a reason that the episode had not shown
    after_write: bool = False  # the reply depends on an earlier write


class BlindTools:
    """Knows the shapes of an environment's replies. Threads may share it."""

    def __init__(self, episodes: Iterable[Episode] = ()) -> None:
        """`episodes` are native's, and show which parts of each tool's replies vary."""
        self._shapes = Shapes()
        for step in (step for episode in episodes for step in episode.steps):
            for call in _tool_steps(step):
                if not call.refused:
                    self._shapes.learn(call.name, parsed(call.text))

    def begin(self) -> "ShownSoFar":
        """Return the comparator for one episode."""
        return ShownSoFar(self._shapes)


class ShownSoFar:
    """Labels the steps of one episode. Every fault that it finds is `provable`."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes, self._memory = shapes, Memory()

    def record(self, shown: Step) -> None:
        """Move past a step, as the twin was shown it."""
        for call in _tool_steps(shown):
            self._memory.add(call)

    def demands(self, native: Step) -> Demands:
        """Return what the next step asks of the twin."""
        calls, memory = _tool_steps(native), self._memory
        if len(calls) != 1:
            return Demands(hidden_refusal=bool(calls and native.reason))
        call = calls[0]
        if call.refused:
            is_foretold = memory.foretells_refusal(call)
            return Demands(not is_foretold, is_foretold and bool(memory.writes_about(call)))
        if not memory.writes:
            return Demands()
        if isinstance(reply := parsed(call.text), dict | list):
            return Demands(after_write=Knowledge(memory, call).of(reply).is_written)
        return Demands(after_write=prose_faults(memory, call, call.text)[1])

    def compare(self, native: Step, twin: Step) -> Comparison | None:
        """Label the next step, whose texts differ. None if its action is not a tool call."""
        calls = _tool_steps(native)
        if not calls:
            return None
        replies = split_replies(twin.observation, len(calls))
        if replies is None:
            return _fault([("malformed", f"not {len(calls)} replies")], None)
        memory, found = self._memory.copy() if len(calls) > 1 else self._memory, []
        for position, (call, reply) in enumerate(zip(calls, replies, strict=True)):
            if position:
                memory.add(calls[position - 1])
            says_so = bool(twin.reason) and len(calls) == 1
            found.append(self._compare(memory, call, reply, says_so or is_error_reply(reply)))
            if parsed(reply) != parsed(call.text):
                break  # the twin's later calls ran in a world of its own
        return min(found, key=lambda each: _RANKS[each.label])

    def _compare(self, memory: Memory, call: ToolStep, text: str, refuses: bool) -> Comparison:
        if normalise(text) == normalise(call.text) or (call.refused and refuses):
            return Comparison(UNKNOWABLE, not call.refused, stage=STAGE)
        native, twin = parsed(call.text), parsed(text)
        if call.refused:
            if not memory.foretells_refusal(call):
                return Comparison(UNKNOWABLE, stage=STAGE)
            if _may_refuse(text, twin):
                return Comparison(UNPARSED, stage=STAGE)
            return _fault([("accepted_invalid", "")], True)
        if refuses:
            # Native may have refused too, in words that nothing marks as an error.
            if memory.foretells_success(call, text) and not _may_refuse(call.text, native):
                return _fault([("rejected_valid", "")], False)
            # It may be right in a world of its own, but then nothing of its reply was checked.
            return Comparison(UNPARSED, False, stage=STAGE)
        faults = list(self._shapes.faults(call.name, native, twin))
        if faults and faults[0][0] == "malformed":
            if _may_refuse(text, twin) and not memory.foretells_success(call, text):
                return Comparison(UNPARSED, stage=STAGE)
            return _fault(faults, None)
        if not isinstance(native, dict | list):
            faults += prose_faults(memory, call, text)[0]
        else:
            faults += Knowledge(memory, call).of(native).faults(twin)
        if faults:
            return _fault(faults, True)
        if _is_other_prose(native, twin):
            return Comparison(UNPARSED, stage=STAGE)
        return Comparison(UNKNOWABLE, True, stage=STAGE)


@functools.lru_cache(maxsize=256)  # each step is asked about several times
def _tool_steps(step: Step) -> list[ToolStep]:
    calls = calls_in(step.action)
    replies = split_replies(step.observation, len(calls)) if calls else None
    if replies is None:
        return []
    if len(calls) > 1:
        return [
            ToolStep(
                call.name, call.arguments, text, is_error_reply(text), changes_state(call.name)
            )
            for call, text in zip(calls, replies, strict=True)
        ]
    name, refused = calls[0].name, bool(step.reason) or is_error_reply(step.observation)
    writes = changes_state(name) if step.changed is None else step.changed
    return [ToolStep(name, calls[0].arguments, step.observation, refused, writes)]


def _fault(faults: list[Fault], accepted: bool | None) -> Comparison:
    label = min((label for label, _ in faults), key=_RANKS.__getitem__)
    differing = tuple(dict.fromkeys(text for _, text in faults if text))
    return Comparison(label, accepted, differing, stage=STAGE, provable=True)


def _may_refuse(text: str, value: object) -> bool:
    """Whether a reply that is no plain error could still be a refusal, in words of its own."""
    is_brief = isinstance(value, str) or (isinstance(value, dict) and len(value) <= 3)
    return is_brief and bool(_NEGATIVE.search(text[:2000]))


def _is_other_prose(native: object, twin: object) -> bool:
    """Whether two texts differ in their wording, and not only in values that are made up."""
    if not (isinstance(native, str) and isinstance(twin, str)):
        return native in ("", None) or isinstance(native, str) != isinstance(twin, str)
    if len(native.split()) == 1 == len(twin.split()):
        return False
    return normalise(_VARIABLE.sub("0", native)) != normalise(_VARIABLE.sub("0", twin))
