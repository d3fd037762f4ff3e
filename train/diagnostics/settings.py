"""The settings of `audit_references` and `rescore`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt
from typing_extensions import TypedDict

from ...agents.options import Agents
from ...agents.settings import TWIN_ONLY, CommandConfig, CommandKeywords
from ...agents.several import DataPaths, EnvOptions
from ...core.config import Config, File, Flag, Folder, StrPath
from ...core.errors import InputError
from ...simulators.factory import JUDGE_SETTINGS
from ..settings import Precision


class ReplayAuditConfig(CommandConfig):
    """The settings of `audit_references`."""

    heading = "The audit"
    without_flags = ("progress", *JUDGE_SETTINGS)

    agent: Agents = None
    """The one agent that plays: react, adaplan, tools, expert, searching, noisy, random or
    module:function. By default a noisy expert plays, which needs no model."""
    references: File = None
    """Match the turns against the reference episodes in this file. By default the references are
    the expert's."""
    rollouts: PositiveInt = 1
    """Play each task this many times."""

    def refuse_conflicts(self) -> None:
        if self.env is None or isinstance(self.env, list | tuple):
            raise InputError("Name one benchmark, such as ALFWorld.")
        if isinstance(self.simulator, list | tuple):
            raise InputError("A replay audit takes one --simulator.")
        self.refuse_given(("judge",), "has no use here, since native scores every replay")
        if self.simulator is None:
            self.refuse_given(TWIN_ONLY, "needs --simulator")


class ReplayAuditKeywords(CommandKeywords, total=False):
    """The keywords of `audit_references`. `ReplayAuditConfig` explains each."""

    references: StrPath | None
    rollouts: int


class RescoreConfig(Config):
    """The settings of `rescore`."""

    heading = "The rescoring"

    checkpoint: Annotated[Path, Flag("NAME")] = Path("model")
    """Score with these weights: model, start, a checkpoint such as update-000010, or a folder."""
    data: DataPaths = None
    """Name again the official files that the run had. With several benchmarks, repeat it as
    ENV=PATH."""
    env_options: EnvOptions = Field(default_factory=dict)
    """Pass a setting to gym.make, for every benchmark or, as ENV.KEY=VALUE, for one. Repeat it for
    several. By default the run's settings are used."""
    references: File = None
    """Match the turns against the reference episodes in this file. By default the references are
    the run's."""
    skills: File = None
    """Name again the file of skills that the run had."""
    tasks: PositiveInt | None = None
    """Score a seeded sample of this many tasks. By default all with saved turns are scored."""
    seed: int = 0
    """The seed decides the sample of tasks."""
    precision: Precision = "auto"
    """Compute in this precision. With auto it is bfloat16 on a GPU that has it, else float32."""
    out: Folder = None
    """Write the run to this folder. The same command with the same folder resumes the run. By
    default the folder is under runs/, and is named after the settings."""
    progress: bool = False
    """Show progress on standard error."""


class RescoreKeywords(TypedDict, total=False):
    """The keywords of `rescore`. `RescoreConfig` explains each."""

    checkpoint: StrPath
    data: StrPath | Mapping[str, StrPath] | None
    env_options: Mapping[str, Any]
    references: StrPath | None
    skills: StrPath | None
    tasks: int | None
    seed: int
    precision: Precision
    out: StrPath | None
    progress: bool
