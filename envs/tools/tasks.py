"""A user's tasks for tools, and the recorded calls that exploring starts from. Both are data."""

import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pydantic

from ...core.errors import InputError
from ...core.files import MEGABYTE, parse_json, read_text
from ...core.validation import validated
from ..transcripts.reading import read_transcripts
from .calls import Exchange, Reply, only_call

MOST_RECORDED = 1000  # episodes of a file of transcripts


class _Data(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class ToolCall(_Data):
    """One call of a tool."""

    name: str
    arguments: dict[str, Any] = {}


class Check(ToolCall):
    """A read at the end of an episode. Its reply must hold `contains`, and not `lacks`."""

    contains: str = ""
    lacks: str = ""

    def passes(self, reply: Reply) -> bool:
        has_unwanted = bool(self.lacks) and self.lacks in reply.text
        return not reply.failed and self.contains in reply.text and not has_unwanted


class ToolTask(_Data):
    """What an agent is asked to do, calls that do it, and how to tell that it is done."""

    instruction: str
    calls: tuple[ToolCall, ...] = ()
    checks: tuple[Check, ...] = ()
    answer: str = ""

    @property
    def has_goal(self) -> bool:
        return bool(self.checks or self.answer)

    def is_done(self, message: str, call: Callable[[str, Mapping[str, Any]], Reply]) -> bool:
        """Return whether the last message gives the answer, and every check passes."""
        pattern = rf"(?<!\w)(?<!\d[.,]){re.escape(self.answer)}(?!\w|[.,]\d)"
        if self.answer and not re.search(pattern, message, re.IGNORECASE):
            return False
        return all(check.passes(call(check.name, check.arguments)) for check in self.checks)


def read_tasks(given: Any) -> dict[str, ToolTask]:
    """Read tasks from a list, a mapping by id, or a JSON file of either. Text is an instruction."""
    where = "tasks"
    if isinstance(given, str | os.PathLike):
        where = f"The task file {given}"
        given = parse_json(read_text(given, "task file", 64 * MEGABYTE), where)
    if given is None:
        return {}
    if not given or not isinstance(given, Mapping | list | tuple):
        raise InputError(f"{where} must hold a list of tasks, or an object from ids to tasks.")
    tasks: dict[str, ToolTask] = {}
    for key, task in given.items() if isinstance(given, Mapping) else enumerate(given):
        fields = dict(task) if isinstance(task, Mapping) else {"instruction": task}
        name = str(fields.pop("id", key))
        if name in tasks:
            raise InputError(f"{where} has two tasks with the id {name!r}.")
        try:
            tasks[name] = validated(ToolTask, fields)
        except InputError as error:
            raise InputError(f"{where}, task {name!r}: {error}") from None
    return tasks


def read_recorded(given: Any) -> list[list[Exchange]]:
    """Return the calls of each episode in a file of transcripts, or a list of calls as one."""
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        episodes = itertools.islice(read_transcripts(given), MOST_RECORDED)
        recorded = [
            [
                Exchange(call.name, call.arguments, step.observation, bool(step.reason))
                for step in episode.steps
                if (call := only_call(step.action))
            ]
            for episode in episodes
        ]
        if not any(recorded):
            raise InputError(f"{given} holds no tool calls.")
        return [calls for calls in recorded if calls]
    if not isinstance(given, Sequence) or not all(isinstance(each, Mapping) for each in given):
        raise InputError("calls must be a list of calls, each with `name` and `arguments`.")
    calls = [validated(ToolCall, each) for each in given]
    return [[Exchange(call.name, call.arguments) for call in calls]]


def names_in(setting: str, given: Any) -> tuple[str, ...]:
    """Read a list of names, which the command line gives with commas between them."""
    names = given.split(",") if isinstance(given, str) else () if given is None else given
    is_list = isinstance(names, list | tuple | set | frozenset)
    if not is_list or not all(isinstance(name, str) for name in names):
        raise InputError(f"{setting} must be a list of names, such as a,b, and not {given!r:.60}.")
    return tuple(sorted({name.strip() for name in names} - {""}))
