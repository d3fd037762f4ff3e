"""What MENTOR and its SFT baseline share: the teacher's traces, and the measures of tool use."""

import functools
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import pydantic
from pydantic import Field

from ...core.errors import InputError
from ...core.hashing import digest
from ...envs.toolmath.benchmark import ToolMath
from ...models.config import is_sampled
from ..context import TrainContext
from ..rollouts.authors import ModelAuthor
from ..rows import Rollout
from ..teachers.references import require_some
from ..teachers.tool_use import ToolUse, similarity, tool_use
from ..teachers.traces import Trace, Traces, read_traces
from .base import Method


class TraceOptions(pydantic.BaseModel):
    model_config = Method.Options.model_config

    traces: Path | None = None
    attempts: int = Field(1, ge=1, le=64)
    keep_wrong: bool = False


class Traced(Method):
    """It trains on the tasks in `kept`. Traces of test tasks serve the report and nothing else."""

    defaults: ClassVar[Mapping[str, Any]] = {
        "agent": "tools",
        "held_out": ("ToolCall", "SearchQA"),
        "select": "best",
    }
    tiny_defaults: ClassVar[Mapping[str, Any]] = {"updates": 15, "validate_every": 5}
    reads = ("teacher",)

    @functools.cached_property
    def given(self) -> dict[str, Trace]:
        return read_traces(self.options.traces) if self.options.traces else {}

    def describe(self) -> dict[str, Any]:
        described: dict[str, Any] = {}
        if self.given:
            teachers = sorted({each.teacher for each in self.given.values()})
            described |= {"traces": digest(self.given), "traces_by": teachers}
        return described | self._disclosing("the teacher's traces")

    def prepare(self, course: TrainContext) -> None:
        benchmarks = [course.env_pairs[name].native.benchmark for name in course.trained]
        if not all(isinstance(each, ToolMath) for each in benchmarks):
            raise InputError(
                "MENTOR trains on ToolMath, which takes your own problems as --data. "
                "Test on other benchmarks with --held-out."
            )
        if course.agent.agent != "tools":
            raise InputError("MENTOR trains the tool-calling agent. Use --agent tools.")
        course.teacher.require_fit([course.env_pairs[ToolMath.name]])
        config = course.teacher.caller.config if isinstance(course.teacher, ModelAuthor) else None
        if self.options.attempts > 1 and not (
            config and is_sampled(config.temperature, config.extra)
        ):
            raise InputError(
                "Every attempt would be the same. Name a --teacher model with a "
                "--teacher-temperature above 0, or leave the option attempts out."
            )
        splits = course.splits[ToolMath.name]
        self._tasks = (*splits["train"].tasks, *splits["test"].tasks)
        asks = not self.given or self.settings.teacher is not None
        self._traces = Traces(course, self.given, asks, self.options.attempts)
        if self.given:
            require_some(self.given, splits["train"].tasks, self.options.traces)
            self._traces.require_fit(self._tasks, self.options.traces)

    def begin(self, course: TrainContext) -> None:
        self._say(f"Collecting the teacher's traces of {len(self._tasks):,} tasks.")
        found, tasks = self._traces.collect(self._tasks), course.pools[ToolMath.name]
        fates = {task: self.fate(trace) for task, trace in found.items()}
        self.kept = {task: found[task] for task in found if fates[task] == "kept"}
        self.fates = Counter(fates.get(task, "missing") for task in tasks)
        course.pools[ToolMath.name] = tuple(task for task in tasks if task in self.kept)
        tally = ", ".join(f"{n:,} {fate.replace('_', ' ')}" for fate, n in self.fates.items())
        if not self.fates["kept"]:
            raise InputError(
                f"No training task has a correct trace that calls a tool ({tally}). "
                "Name a stronger --teacher model."
            )
        self._say(f"Traces of the training tasks: {tally}.")

    def fate(self, trace: Trace) -> str:
        if trace.failure:
            return "failed"
        if not trace.correct and not self.options.keep_wrong:
            return "wrong"
        return "kept" if trace.tools else "without_a_call"

    def measure(self, course: TrainContext, rollout: Rollout) -> dict[str, float]:
        return self.measures_of(rollout, self.use(course, rollout))

    def measures_of(self, rollout: Rollout, use: ToolUse) -> dict[str, float]:
        measures = {"called_a_tool": float(bool(use.calls))}
        if use.calls:
            measures["invalid_calls"] = use.invalid / use.calls
        if trace := self.trace_of(rollout):
            measures["same_tools_as_teacher"] = float(use.tools.keys() == trace.tools.keys())
            measures["similarity_to_teacher"] = similarity(use.tools, trace.tools)
        return measures

    def trace_of(self, rollout: Rollout) -> Trace | None:
        return self.kept.get(rollout.task) if rollout.benchmark == ToolMath.name else None

    def use(self, course: TrainContext, rollout: Rollout) -> ToolUse:
        return tool_use(course.env_pairs[rollout.benchmark].native, rollout.played)

    def trace_counts(self, update: int) -> dict[str, float]:
        """Logged once, because the report adds counts up over updates."""
        counts: dict[str, float] = {}
        for fate, count in sorted(self.fates.items()) if update == 1 else ():
            counts |= counted(f"traces_{fate}", count, self.fates.total())
        return counts

    def _say(self, line: str) -> None:
        if self.settings.progress:
            print(line, file=sys.stderr, flush=True)


def counted(name: str, hits: int, trials: int) -> dict[str, float]:
    """In the form that the report pools into a share."""
    return {f"{name}/hits": hits, f"{name}/trials": trials}
