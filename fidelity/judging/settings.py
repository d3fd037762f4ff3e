"""The settings of a judge's audit."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveInt

from ...agents.options import AgentConfig, Agents
from ...agents.settings import TWIN_ONLY, SpreadConfig, SpreadKeywords
from ...core.config import COMMAS, Columns, Config, File, Roles, StrPath, Threshold, listed
from ...core.errors import InputError
from ...simulators.factory import JUDGE_SETTINGS
from ...simulators.judges.cases import OUTCOME_KINDS, SUCCESS

DEFAULT_TASKS = 100

Test = Literal["hard-negatives", "claims", "length", "self-preference", "repeat", "none"]


class _AuditConfig(Config):
    heading = "The audit"

    judge: Roles = None
    """The model to audit: openai/NAME, openai/NAME@URL, vllm/NAME, vllm/NAME@URL, hf/ORG/NAME or a
    folder. Give it twice to test self-preference."""
    log: File = None
    """Audit recorded verdicts, from JSON Lines, JSON, CSV, TSV, Parquet or Excel. With --judge, it
    is a file or a folder of transcripts, whose recorded rewards are the truth."""
    columns: Columns = Field(default_factory=dict)
    """Name the log's header for one of the columns. Repeat it for several. By default the columns
    are found by their usual names."""
    tasks: PositiveInt | None = None
    """Play a seeded sample of this many tasks. By default it has 100, or all of a transcript
    file's."""
    tests: Annotated[tuple[Test, ...], COMMAS] = get_args(Test)[:-1]
    """Run these tests of bias, or none."""
    threshold: Threshold = 0.1
    """The tests try to rule out a bias of this size, written as 0.1 or 10%."""


class JudgeAuditConfig(_AuditConfig, SpreadConfig):
    """The settings of `audit_judge`."""

    without_flags = ("progress", "simulator", *TWIN_ONLY)

    agent: Agents = None
    """The agent whose episodes are judged: react, adaplan, tools, expert, searching, noisy, random
    or module:function. NAME,KEY=VALUE gives it a setting of its own. Repeat it for several. By
    default the expert, a noisy expert and a random agent play."""

    @property
    def judge_kinds(self) -> tuple[str, ...]:
        kinds = super().judge_kinds
        return kinds if kinds[0] in OUTCOME_KINDS else (SUCCESS, *kinds)

    def refuse_conflicts(self) -> None:
        twins = ("simulator", *TWIN_ONLY)
        self.refuse_given(twins, "is for a twin. To judge one, use check or eval with --judge")
        judges = len(listed(self.judge))
        if self.log and judges:
            live = (*AgentConfig.model_fields, "judge_reference", "tests", "data", "split")
            self.refuse_given(live, "does not apply to transcripts, which cannot be played again")
            if self.env is not None or judges > 2:
                raise InputError(
                    "Transcripts are judged by one or two models, with no environment."
                )
        elif self.log:
            live = (*AgentConfig.model_fields, *JUDGE_SETTINGS, "tasks", "tests", "data", "split")
            self.refuse_given(live, "does not apply to a log, which is read whole, as it is")
        elif self.env is None or not judges:
            raise InputError("Name a benchmark and --judge MODEL, or give --log FILE.")
        elif judges > 2:
            raise InputError("An audit takes one judge, or two to test self-preference.")
        elif judges < 2 and "tests" in self.model_fields_set and "self-preference" in self.tests:
            raise InputError("Self-preference is tested between two models. Give --judge twice.")


class JudgeKeywords(SpreadKeywords, total=False):
    """The keywords of `audit_judge`. `JudgeAuditConfig` explains each."""

    log: StrPath | None
    columns: Mapping[str, str]
    tests: str | Sequence[Test]
    threshold: float
