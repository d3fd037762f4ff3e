"""The settings of a judge's audit. docs/how-to/audit-a-judge.md explains each."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from ...agents.options import AgentConfig, listed
from ...agents.settings import SpreadConfig, comma_list
from ...core.errors import InputError
from ...simulators.factory import JUDGE_SETTINGS, TWIN_SETTINGS
from ...simulators.judges.cases import OUTCOME_KINDS, SUCCESS

DEFAULT_TASKS = 100

Test = Literal["hard-negatives", "claims", "length", "self-preference", "repeat", "none"]


class JudgeAuditConfig(SpreadConfig):
    log: Path | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    tests: Annotated[tuple[Test, ...], BeforeValidator(comma_list)] = get_args(Test)[:-1]
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.1

    @property
    def judge_kinds(self) -> tuple[str, ...]:
        kinds = super().judge_kinds
        return kinds if kinds[0] in OUTCOME_KINDS else (SUCCESS, *kinds)

    def refuse_conflicts(self) -> None:
        twins = ("simulator", *(name for name in TWIN_SETTINGS if name != "cache"))
        self.refuse_given(twins, "is for a twin. To judge one, use check or eval with --judge")
        judges = len(listed(self.judge))
        if self.log:
            live = (*AgentConfig.model_fields, *JUDGE_SETTINGS, "tasks", "tests", "data", "split")
            self.refuse_given(live, "does not apply to a log, which is read whole, as it is")
        elif self.env is None or not judges:
            raise InputError("Name a benchmark and --judge MODEL, or give --log FILE.")
        elif judges > 2:
            raise InputError("An audit takes one judge, or two to test self-preference.")
        elif judges < 2 and "tests" in self.model_fields_set and "self-preference" in self.tests:
            raise InputError("Self-preference is tested between two models. Give --judge twice.")
