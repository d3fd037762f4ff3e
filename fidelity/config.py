"""The settings of a check, validated once. docs/how-to/check-a-twin.md explains each."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from ..agents.settings import SpreadConfig, comma_list
from ..core.errors import InputError
from ..simulators.judges.cases import OUTCOME_KINDS

TEACHER_FORCED, FREE_RUNNING, CLOSED_LOOP = "teacher-forced", "free-running", "closed-loop"
PROBE, LOGGED, JUDGED = "probe", "logged", "judged"

_Protocol = Literal["teacher-forced", "free-running", "closed-loop"]
_Source = Literal["expert", "noisy", "random", "searching"]
_Condition = Literal["faithful", "consistent", "no-exploits", "fair-luck"]


class CheckConfig(SpreadConfig):
    twin: Any = None
    twin_options: dict[str, Any] = Field(default_factory=dict)
    log: Path | None = None
    columns: dict[str, str] = Field(default_factory=dict)

    extractor: Any = None
    actions: Annotated[tuple[_Source, ...] | None, BeforeValidator(comma_list)] = None
    actions_from: Path | None = None
    protocols: Annotated[tuple[_Protocol, ...] | None, BeforeValidator(comma_list)] = None
    probes: NonNegativeInt = 4
    exploit_budget: NonNegativeInt | None = None
    require: Annotated[tuple[_Condition, ...], BeforeValidator(comma_list)] = ()

    max_tasks: PositiveInt = 100
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.1

    def refuse_conflicts(self) -> None:
        given = self.model_fields_set
        subjects = [name for name in ("simulator", "twin", "log") if name in given]
        if len(subjects) > 1:
            raise InputError(
                f"Give one of --simulator, --twin and --log, not {' and '.join(subjects)}."
            )
        if self.env is None and not self.log:
            raise InputError("Name an environment to check, such as ALFWorld, or give --log FILE.")
        live = (
            "tasks",
            "max_tasks",
            "agent",
            "model",
            "judge",
            "actions",
            "actions_from",
            "protocols",
            "exploit_budget",
            "mode",
            "noise",
        )
        for name in given & set(live) if self.log else ():
            raise InputError(
                f"A log is read whole, as it is, so --{name.replace('_', '-')} does not apply."
            )
        if len(self.each_agent()) > 1 or isinstance(self.judge, list | tuple):
            raise InputError("A check takes one agent and one judge. To compare them, use eval.")
        if not set(self.judge_kinds) <= set(OUTCOME_KINDS):
            raise InputError("A check's judge decides success, so its kind is success or e2e.")
        if self.protocols is not None and CLOSED_LOOP in self.protocols and not self.each_agent():
            raise InputError("Closed-loop needs an agent. Add --agent react --model MODEL.")
        if self.protocols is not None and not {TEACHER_FORCED, FREE_RUNNING} & set(self.protocols):
            raise InputError("protocols must include teacher-forced or free-running.")
        if "no-exploits" in self.require and (self.log or self.exploit_budget == 0):
            raise InputError("--require no-exploits needs a live twin and an exploit budget.")
        if self.twin_options and self.twin is None:
            raise InputError("--twin-set needs --twin.")
