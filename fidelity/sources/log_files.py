"""Reads recorded episodes: twingym's columns, or Word2World's replay files."""

import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...agents.replies import parse_reply
from ...core.errors import InputError, unknown
from ...core.rows.columns import Columns, Row, column_key
from ...core.tables import Table, as_text

OUTCOME_COLUMNS = ("native_reward", "twin_reward", "native_done", "twin_done")
COLUMNS = ("task", "step", "action", "native", "twin", "episode", *OUTCOME_COLUMNS)

_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


class LoggedStep(NamedTuple):
    """One row of a log."""

    action: str
    native: str | None
    twin: str
    native_reward: float | None = None
    twin_reward: float | None = None
    native_done: bool | None = None
    twin_done: bool | None = None


@dataclass
class Log:
    """Steps by task, episode and step number. `closed_loop` if the twin saw its own history."""

    episodes: dict[tuple[str, str], dict[int, LoggedStep]] = field(default_factory=dict)
    has_native: bool = True
    closed_loop: bool = False
    # Word2World records only how each episode ended: natively, and in the twin.
    endings: dict[tuple[str, str], tuple[bool, bool]] = field(default_factory=dict)

    def in_order(self) -> Iterator[tuple[tuple[str, str], list[tuple[int, LoggedStep]]]]:
        """Yield each task and episode with its numbered steps, all sorted."""
        return ((key, sorted(self.episodes[key].items())) for key in sorted(self.episodes))

    def digest(self) -> str:
        """Return a hash that is the same for the same content, however it was saved."""
        hasher = hashlib.blake2b(digest_size=16)
        for key, steps in self.in_order():
            plain = [(number, *step) for number, step in steps]
            hasher.update(ascii((key, plain, self.endings.get(key))).encode())
        return hasher.hexdigest()


def read_log(path: Path, columns: Mapping[str, str], needs_twin: bool = True) -> Log:
    """Read a log, or a folder of Word2World's files. `columns` maps our names to its headers."""
    headers = {column_key(name): header for name, header in columns.items()}
    if others := sorted(headers.keys() - set(COLUMNS)):
        raise unknown("column", others[0], COLUMNS)
    path = path.expanduser()
    # Word2World keeps its summary beside the episodes, under a name that starts with _.
    files = sorted(path.glob("[!_.]*.json")) if path.is_dir() else [path]
    required = ("task", "step", "action", "twin") if needs_twin else ("task", "step", "action")
    log, needed = Log(), set(required)
    for table in (Table(file, Columns(required, COLUMNS, headers)) for file in files):
        for row in table:
            if "conversation" in row.values and "item_id" in row.values:
                _add_word2world(log, table, row)
            elif row.values.keys() >= needed or _is_reset(table, row):
                _add_step(log, table, row)
            else:
                raise table.lacks(list(row.values), row.where)
    if not any(number for steps in log.episodes.values() for number in steps):
        raise InputError(f"{path} holds no steps. Step 0 is the reset, and is not scored.")
    return log


def read_actions(path: Path, columns: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """Each task's actions, from a log of which nothing else is used."""
    actions = {}
    for (task, _), steps in read_log(path, columns, needs_twin=False).in_order():
        if task in actions:
            raise InputError(f"{path} has several episodes of {task}. Keep one for each task.")
        actions[task] = replayable_actions(task, steps)
    return actions


def replayable_actions(task: str, steps: list[tuple[int, LoggedStep]]) -> tuple[str, ...]:
    """Return an episode's actions, or raise `InputError` if they are not numbered 1, 2, 3."""
    played = [(number, step) for number, step in steps if number]
    if steps[0][0] == 0 and has_action(steps[0][1]):
        raise InputError(
            f"Step 0 of {task} has the action {steps[0][1].action[:60]!r}, but step 0 is the "
            "reset. Number actions from 1."
        )
    for expected, (number, _) in enumerate(played, 1):
        if number != expected:
            raise InputError(f"{task} lacks step {expected}, so its actions cannot be replayed.")
    return tuple(step.action for _, step in played)


def has_action(step: LoggedStep) -> bool:
    """Whether a step's action is more than a placeholder for the reset."""
    return step.action.strip("<>()[]-").lower() not in ("", "reset", "start", "none", "nan", "null")


def _is_reset(table: Table, row: Row) -> bool:
    return "task" in row.values and table.number(row, "step") == 0


def _identifier(value: object) -> str:
    """Read an id as text. pandas writes 7 as 7.0 in a column that has an empty row."""
    text = as_text(value).strip()
    return text[:-2] if text.endswith(".0") and re.fullmatch(r"\d+\.0", text) else text


def _add_step(log: Log, table: Table, row: Row) -> None:
    values = row.values
    task, number = _identifier(values["task"]), table.number(row, "step")
    action = as_text(values.get("action")).strip()
    if not task:
        if not any(as_text(values.get(name)).strip() for name in COLUMNS):
            return  # only an index is left of this row
        raise table.error(row, "the task is empty. Every row names its task.")
    if not action and task.lower() in _TOTALS:
        raise table.error(row, f"{task!r} is a row of totals, not a step. Remove it.")
    if number is None or number < 0 or number != int(number):
        raise table.error(row, f"the step is {values['step']!r:.40}. Write a whole number from 0.")
    has_native = "native" in values
    if number and log.has_native != has_native:
        if any(seen for steps in log.episodes.values() for seen in steps):
            raise table.error(
                row, "some rows have `native` and others do not. Give it in all or none."
            )
        log.has_native, log.closed_loop = has_native, not has_native
    steps = log.episodes.setdefault((task, _identifier(values.get("episode"))), {})
    if number in steps:
        raise table.error(
            row,
            f"step {number:g} of {task} appears twice. Tell repeated rollouts of a task apart with "
            "an `episode` column.",
        )
    steps[int(number)] = LoggedStep(
        sys.intern(action),
        sys.intern(as_text(values["native"]).strip()) if has_native else None,
        sys.intern(as_text(values.get("twin")).strip()),
        table.number(row, "native_reward"),
        table.number(row, "twin_reward"),
        table.boolean(row, "native_done"),
        table.boolean(row, "twin_done"),
    )


def _add_word2world(log: Log, table: Table, row: Row) -> None:
    key, turns = (_identifier(row.values["item_id"]), ""), row.values["conversation"]
    if key in log.episodes:
        raise table.error(row, f"{key[0]} appears twice.")
    fields = ("react", "env_observation", "world_model_observation")
    is_list = isinstance(turns, list)
    if not is_list or not all(isinstance(t, dict) and t.keys() >= {*fields} for t in turns):
        raise table.error(row, f"each turn of `conversation` needs {', '.join(fields)}.")
    native, twin = table.boolean(row, "success"), table.boolean(row, "world_model_success")
    if native is None or twin is None:
        raise table.error(row, "it needs both `success` and `world_model_success`.")
    log.closed_loop = True
    log.endings[key] = native, twin
    log.episodes[key] = {
        number: LoggedStep(
            parse_reply(as_text(turn["react"])).action,
            _bare(turn["env_observation"]),
            _bare(turn["world_model_observation"]),
        )
        for number, turn in enumerate(turns, 1)
    }


def _bare(observation: object) -> str:
    """Without the action list that AgentGym appends, or the simulator's success marker."""
    return as_text(observation).partition("\nAVAILABLE ACTIONS")[0].replace("[SUCCESS]", "").strip()
