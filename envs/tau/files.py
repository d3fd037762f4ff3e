"""Reads one domain of tau2-bench: its database, tasks, splits and policy."""

import os
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pydantic import ValidationError

from ...core.datafiles import DataFile, Record, Skipped, find_files
from ...core.errors import InputError
from ...core.files import MEGABYTE
from ...core.hashing import digest
from ..tools.calls import Exchange
from .database import Tables
from .domain import Domain, id_field
from .task import Task

MOST_CALLS = 100  # in one task's reference
LONGEST_PROSE = MEGABYTE

DATABASE, TASKS, SPLITS, POLICY = "db.json", "tasks.json", "split_tasks.json", "policy.md"
GUIDELINES = "simulation_guidelines.md"
_TASK = "tau2-bench's tasks, each with `id`, `user_scenario` and `evaluation_criteria`"
_FIELDS = ("id", "user_scenario", "evaluation_criteria")
_SCENARIO_PARTS = {
    "reason_for_call": "Why you are in touch",
    "known_info": "What you know",
    "unknown_info": "What you do not know",
    "task_instructions": "How you behave",
}


class Data(NamedTuple):
    """One domain's files. `policy` and `guidelines` are None if their files are absent."""

    tasks: dict[str, Task]
    splits: dict[str, list[str]]
    policy: str | None
    guidelines: str | None
    hash: str
    skipped: str


def read_data(data: str | os.PathLike[str], domain: Domain) -> Data:
    """Read a domain from its own folder, any folder above that, an archive or its tasks.json."""
    files = _find(data, domain)
    tables = _read_tables(files[DATABASE], domain)
    skipped, tasks = Skipped(), {}

    def read(record: Record) -> tuple[str, Task]:
        name = str(record.get("id", (str, int)))
        if name in tasks:
            raise record.error(f"repeats the id {name!r}")
        return name, _read_task(record, tables, domain)

    for name, task in skipped.over(files[TASKS].records(_TASK, _FIELDS), read):
        tasks[name] = task
    note = skipped.finish()
    splits = _read_splits(files[SPLITS], tasks) if SPLITS in files else {"test": list(tasks)}
    policy, guidelines = (_prose(files.get(name)) for name in (POLICY, GUIDELINES))
    whole = digest(tables, [(name, task[1:]) for name, task in tasks.items()], splits, policy)
    return Data(tasks, splits, policy, guidelines, whole, note)


def _find(data: str | os.PathLike[str], domain: Domain) -> dict[str, DataFile]:
    expected = f"tau2-bench's {domain.name} folder, with {DATABASE} and {TASKS}"
    names = (DATABASE, TASKS, SPLITS, POLICY, GUIDELINES)
    found = find_files(data, expected, lambda name: name.name in names)
    own = found[0]
    if isinstance(own.source, Path) and Path(data).expanduser().is_file():
        # One file names its folder. Under another name, it is that folder's list of tasks.
        beside = find_files(own.source.parent, expected, lambda name: str(name) in names)
        files = {file.name.name: file for file in beside}
        if own.name.name not in names:
            files[TASKS] = own
            files.pop(SPLITS, None)
    else:
        folder = _folder_of(found, domain, expected)
        files = {file.name.name: file for file in found if file.name.parent == folder}
        for file in found:
            if file.name.name == GUIDELINES:
                files.setdefault(GUIDELINES, file)
    if missing := [name for name in (DATABASE, TASKS) if name not in files]:
        raise InputError(f"{data} has no {missing[0]} for {domain.name}. Expected {expected}.")
    return files


def _folder_of(found: list[DataFile], domain: Domain, expected: str) -> PurePosixPath | None:
    folders = [file.name.parent for file in found if file.name.name == DATABASE]
    folders = [each for each in folders if each.name == domain.name] or folders
    if len(folders) > 1:
        listed = ", ".join(map(str, folders[:5]))
        raise InputError(f"Several folders hold a {DATABASE}: {listed}. Expected {expected}.")
    return folders[0] if folders else None


def _read_tables(file: DataFile, domain: Domain) -> Tables:
    """Read the records as upstream dumps them: with its order of fields, nulls and floats."""
    document = file.document(f"a {domain.name} database, with {', '.join(domain.file_forms)}")
    tables: dict[str, dict] = {}
    for table, form in domain.file_forms.items():
        tables[table], own_id = {}, id_field(table)
        for name, record in document.get(table, dict).items():
            try:
                tables[table][name] = form.model_validate(record).model_dump()
            except ValidationError as error:
                first = error.errors()[0]
                place = "/".join(map(str, (table, name, *first["loc"])))
                raise document.error(f"has a bad value at {place}: {first['msg']}") from None
            if tables[table][name][own_id] != name:
                raise document.error(f"has another `{own_id}` in {table}/{name} than its key")
    if not tables["users"]:
        raise document.error("has no users")
    return domain.from_file(tables)


def _read_task(record: Record, tables: Tables, domain: Domain) -> Task:
    if any(record.get("initial_state", dict, {}).values()):
        raise record.error("has an `initial_state`, which is not supported")
    criteria = record.within(record.get("evaluation_criteria", dict), "its criteria")
    basis = set(_texts(criteria, "reward_basis", ["DB", "COMMUNICATE"]))
    if others := sorted(basis - {"DB", "COMMUNICATE", "NL_ASSERTION"}):
        raise record.error(f"is rewarded by {others[0]}, which is not supported")
    actions = criteria.get("actions", list, None)
    if len(actions or ()) > MOST_CALLS:
        raise record.error(f"has more than {MOST_CALLS} reference calls")
    calls = []
    for action in (record.within(each, "a reference call") for each in actions or ()):
        calls.append(Exchange(action.get("name", str), action.get("arguments", dict, {})))
        if calls[-1].name not in domain.toolkit.entries:
            raise record.error(f"calls {calls[-1].name!r:.60}, which {domain.name} does not have")
    assertions = len(_texts(criteria, "nl_assertions", [])) if "NL_ASSERTION" in basis else 0
    # No model judges the assertions here, so the strings that must be said stand in for them.
    is_said = "COMMUNICATE" in basis or assertions > 0
    to_say = _texts(criteria, "communicate_info", []) if is_said else ()
    checks_database = "DB" in basis and actions is not None
    return Task(tables, _scenario(record), tuple(calls), to_say, checks_database, assertions)


def _texts(record: Record, name: str, default: list[str]) -> tuple[str, ...]:
    values = record.get(name, list, default)
    if not all(isinstance(value, str) for value in values):
        raise record.error(f"has something other than text in `{name}`")
    return tuple(values)


def _scenario(record: Record) -> str:
    scenario = record.within(record.get("user_scenario", dict), "its scenario")
    instructions = scenario.get("instructions", (str, dict))
    parts = {"Who you are": scenario.get("persona", str, "")}
    if isinstance(instructions, dict):
        inner = record.within(instructions, "its instructions")
        inner.get("reason_for_call", str)
        parts |= {title: inner.get(name, str, "") for name, title in _SCENARIO_PARTS.items()}
    lines = [f"{title}: {text.strip()}" for title, text in parts.items() if text.strip(". \n")]
    return "\n".join([*lines, instructions] if isinstance(instructions, str) else lines)


def _read_splits(file: DataFile, tasks: dict[str, Task]) -> dict[str, list[str]]:
    document = file.document("an object from each split's name to its task ids")
    splits = {}
    for split in document.fields:
        listed = dict.fromkeys(map(str, document.get(split, list)))
        splits[split.lower()] = [name for name in listed if name in tasks]
    # A task that was added to tasks.json alone must still be in `all`.
    if unlisted := tasks.keys() - set().union(*splits.values()):
        splits["unlisted"] = sorted(unlisted)
    return splits


def _prose(file: DataFile | None) -> str | None:
    if file is None:
        return None
    with file.open_text() as stream:
        text = stream.read(LONGEST_PROSE + 1)
    if len(text) > LONGEST_PROSE or not text.strip():
        raise InputError(f"{file.where} is {'longer than 1 MB' if text.strip() else 'empty'}.")
    return text.replace("\r\n", "\n").strip()
