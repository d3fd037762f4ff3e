"""The record that every format is read onto, and the builder that pairs calls with results."""

import json
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...core.hashing import digest
from ...core.records import JsonObject, Step
from ..refusals import is_error_reply
from .effects import changes_state
from .values import decoded, inside

USER, AGENT = "user", "agent"


class Turn(NamedTuple):
    """What the user or the agent said, after so many of an episode's steps."""

    after: int
    speaker: str
    text: str


@dataclass(frozen=True)
class Transcript:
    """One recorded episode. It holds no reasoning and no reference solution.

    Attributes:
        task: The task's id. Where the file has none, it is made from the opening message.
        steps: The answered calls, in the order in which they were made. An `action` is JSON text
            of `name` and `arguments`, or a text game's command. A refused call has a `reason`.
        opening: The user's first message, or a text game's first observation.
        rules: The system prompt or policy, if the file has one.
        tools: The tools' schemas, each with `name` and perhaps `description` and `parameters`.
        turns: What was said after the opening, each with `after` (a count of steps), `speaker`
            (`user` or `agent`) and `text`.
        reward: The episode's recorded reward, or None.
        format: The name of the file's format.
        unanswered: How many calls had no result. They are not steps.
        unasked: How many results had no call. They are not steps either.

    Example:
        ```python
        Transcript("7", (Step('{"name": "get_time", "arguments": {}}', "Noon"),), "Is it late?")
        ```
    """

    task: str
    steps: tuple[Step, ...]
    opening: str = ""
    rules: str = ""
    tools: tuple[JsonObject, ...] = ()
    turns: tuple[Turn, ...] = ()
    reward: float | None = None
    format: str = ""
    unanswered: int = 0
    unasked: int = 0


@dataclass(eq=False)
class _Call:
    id: str
    name: str
    action: str
    result: str | None = None
    is_error: bool = False


@dataclass
class Builder:
    """Takes one episode's events in order."""

    format: str
    task: Any = None
    reward: float | None = None
    is_request: bool = False  # if so, a later record may hold all of this one and more
    rules: list[str] = field(default_factory=list)
    # A hash of each beginning of the conversation. The last is that of the whole.
    marks: list[int] = field(default_factory=lambda: [0])
    _events: list[_Call | tuple[str, str]] = field(default_factory=list)
    _waiting: deque[_Call] = field(default_factory=deque)
    _tools: dict[str, JsonObject] = field(default_factory=dict)
    _unasked: int = 0

    def instruct(self, text: str) -> None:
        """Add a system prompt or a policy."""
        if text.strip() and text.strip() not in self.rules:
            self.rules.append(text.strip())

    def offer(self, schemas: Iterable[JsonObject]) -> None:
        """Add tools' schemas, flat or inside `function`."""
        for schema in schemas:
            inner = schema["function"] if isinstance(schema.get("function"), dict) else schema
            if isinstance(name := inner.get("name"), str):
                kept = {
                    "name": name,
                    "description": inner.get("description"),
                    "parameters": decoded(
                        inner.get("parameters")
                        or inner.get("input_schema")
                        or inner.get("inputSchema")
                    ),
                    "annotations": inner.get("annotations"),
                }
                self._tools.setdefault(name, {key: each for key, each in kept.items() if each})

    def say(self, speaker: str, text: str) -> None:
        if text.strip():
            self._events.append((speaker, text.strip()))
            self._mark(speaker, text.strip())

    def call(self, name: str, arguments: Any, call_id: Any = None) -> None:
        """Add a tool call. Arguments that are broken JSON stay the text that the agent wrote."""
        arguments = {} if arguments in (None, "") else decoded(arguments)
        action = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
        self.act(action, name, call_id)

    def act(self, action: str, name: str = "", call_id: Any = None) -> None:
        """Add an action as it was written."""
        call = _Call("" if call_id is None else str(call_id), name, action)
        self._events.append(call)
        self._waiting.append(call)
        self._mark(call.id, action)

    def next_turn(self, call_ids: Iterable[Any] = ()) -> None:
        """Begin a turn that makes calls with these ids.

        An earlier call that is still unanswered would take their results if it has one of those
        ids, or none, so it is given up.
        """
        taken = {"", *map(str, call_ids)}
        self._waiting = deque(call for call in self._waiting if call.id not in taken)

    def abandon(self) -> None:
        """Give up on every unanswered call."""
        self._waiting.clear()

    def answer(
        self, text: str, call_id: Any = None, is_error: bool = False, name: Any = None
    ) -> None:
        """Give a result to the earliest unanswered call of its id. Ids may repeat or be absent."""
        wanted = "" if call_id is None else str(call_id)
        self._mark(wanted, text)
        found = next((call for call in self._waiting if wanted and call.id == wanted), None)
        if found is None:
            open_calls = [call for call in self._waiting if not (wanted and call.id)]
            named = [call for call in open_calls if call.name == name]
            found = next(iter(named or open_calls), None)
        if found is None:
            self._unasked += 1
            return
        self._waiting.remove(found)
        found.result, found.is_error = text, is_error

    @property
    def waiting(self) -> int:
        """How many calls still have no result."""
        return len(self._waiting)

    def _mark(self, *event: object) -> None:
        self.marks.append(hash((self.marks[-1], event)))

    def finish(self) -> Transcript:
        steps: list[Step] = []
        turns: list[Turn] = []
        opening, unanswered = None, 0
        for event in self._events:
            if not isinstance(event, tuple):
                if event.result is None:
                    unanswered += 1
                else:
                    steps.append(self._step(event, event.result))
            elif opening is None and event[0] == USER and not steps:
                opening = event[1]
            else:
                turns.append(Turn(len(steps), *event))
        task = _named(self.task) or _task_of(opening or (steps[0].action if steps else ""))
        return Transcript(
            task,
            tuple(steps),
            opening or "",
            "\n\n".join(self.rules),
            tuple(self._tools.values()),
            tuple(turns),
            self.reward,
            self.format,
            unanswered,
            self._unasked,
        )

    def _step(self, call: _Call, result: str) -> Step:
        if call.is_error or is_error_reply(result):
            return Step(call.action, result, reason="refused", changed=False)
        changed = changes_state(call.name, self._tools.get(call.name)) if call.name else None
        return Step(call.action, result, changed=changed)


def verb_of(action: str) -> str:
    """Return the tool that a transcript's action calls, or else the action's first word."""
    call = decoded(action)
    if isinstance(call, dict | list):
        return str(inside(call, "name") or "commands")[:80]
    return re.split(r"[\s\[(]", action.strip(), maxsplit=1)[0].lower()[:30]


def _named(task: Any) -> str:
    if isinstance(task, float) and task.is_integer():
        task = int(task)  # pandas writes 7 as 7.0
    return "" if task is None else str(task).strip()


def _task_of(opening: str) -> str:
    words = " ".join(opening.split())
    return f"{words[:40]} #{digest(words)[:8]}".strip()
