"""Native episodes with side branches, which are all that a twin is fitted on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...core.records import Start, Step

Record = dict[str, Any]


class Transition(NamedTuple):
    start: Start
    path: tuple[Step, ...]
    depth: int
    step: Step

    @property
    def history(self) -> tuple[Step, ...]:
        return self.path[: self.depth]


@dataclass(frozen=True, slots=True)
class Trace:
    """Each branch is a step taken after that many of `path`'s. Unless `teaches_path`, the path is
    only their history."""

    start: Start
    path: tuple[Step, ...]
    branches: tuple[tuple[int, Step], ...] = ()
    teaches_path: bool = True

    def __len__(self) -> int:
        return len(self.path) * self.teaches_path + len(self.branches)

    def transitions(self) -> list[Transition]:
        steps = [*(enumerate(self.path) if self.teaches_path else ()), *self.branches]
        ordered = sorted(steps, key=lambda each: each[0])
        return [Transition(self.start, self.path, depth, step) for depth, step in ordered]


def dump(trace: Trace, rules_before: str | None) -> Record:
    """The rules are written only where they differ from those of the record before."""
    start = trace.start
    return {
        "task": start.task,
        "observation": start.observation,
        "hidden": start.hidden,
        **({"rules": start.rules} if start.rules != rules_before else {}),
        "path": [_dump_step(step) for step in trace.path],
        "branches": [{"after": depth} | _dump_step(step) for depth, step in trace.branches],
        "teaches_path": trace.teaches_path,
    }


def load(records: Iterable[Record]) -> Iterator[Trace]:
    rules = ""
    for record in records:
        rules = record.get("rules", rules)
        yield Trace(
            Start(record["task"], record["observation"], (), rules, record["hidden"]),
            tuple(map(_load_step, record["path"])),
            tuple((each.pop("after"), _load_step(each)) for each in record["branches"]),
            record["teaches_path"],
        )


def _dump_step(step: Step) -> Record:
    values = {name: getattr(step, name) for name in Step.__slots__}
    needed = ("action", "observation", "changed")
    return {name: value for name, value in values.items() if value or name in needed}


def _load_step(record: Record) -> Step:
    step = Step(**record)
    return replace(step, admissible=tuple(step.admissible)) if step.admissible else step
