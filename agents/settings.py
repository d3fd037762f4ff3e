"""The settings that every command which plays episodes has."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from ..core.config import Config, File, Flag, Folder, StrPath, listed
from ..core.errors import InputError
from ..core.secrets import without_secrets
from ..core.validation import validated
from ..driver.executors import THREADS, ray_address
from ..envs.adapters.gym import FRESH
from ..envs.registry import registered_id
from ..simulators.config import AnySimulator, JudgeConfig, SimulationKeywords, TwinConfig
from ..simulators.factory import JUDGE_SETTINGS, OURS_ONLY, TWIN_SETTINGS, TwinOptions
from ..simulators.options import CodeTwin
from .options import AgentConfig, AgentKeywords, AnyAgent

# A run's cache also serves its agent and its judge.
TWIN_ONLY = tuple(name for name in TWIN_SETTINGS if name != "cache")

Concurrency = Annotated[int, Field(ge=1, le=4096)]


class EnvConfig(Config):
    """The native environment, and which of its tasks are played."""

    heading = "The environment"

    env: Annotated[Any, Flag("ENV", positional=True)] = None
    """The environment: a name from `twingym list`, a Gymnasium id as module:Name-v0,
    tools:module:factory, mcp:FILE.json or an OpenEnv address."""
    data: Path | None = None
    """Read the benchmark's official files, from a file, a folder or an archive. By default its
    embedded tasks are used."""
    split: str | None = None
    """Take tasks from this split. By default they come from the test split."""
    env_options: Annotated[dict[str, Any], Flag("KEY=VALUE", "pairs", repeats=True, name="set")] = (
        Field(default_factory=dict)
    )
    """Pass a setting to gym.make. The value is read as JSON if it can be, and otherwise as text.
    Repeat it for several."""
    rules: File = None
    """Read your own environment's rules, in prose, from this file."""

    @property
    def native_settings(self) -> dict[str, Any]:
        """The arguments of `gym.make`."""
        settings = dict(self.env_options)
        if self.data:
            settings["data"] = str(self.data.expanduser())
        if self.split:
            settings["split"] = self.split
        return settings

    @property
    def stored_options(self) -> dict[str, Any]:
        """`env_options` without secrets, or a server's address, which may change on resuming."""
        return {
            name: "<a server>" if str(value).startswith(("http://", "https://")) else value
            for name, value in without_secrets(self.env_options).items()
        }


class ReplayedEnvConfig(EnvConfig):
    """An environment whose episodes are replayed, so that fresh values need stand-ins."""

    heading = EnvConfig.heading

    fresh: Annotated[tuple[str, ...], BeforeValidator(listed), Flag("FIELD", repeats=True)] = ()
    """Treat this field of your own environment's replies as new in each run, like the ids and times
    that twingym finds by itself. It also takes uuid, hash, time or none. Repeat it for several."""

    @property
    def native_settings(self) -> dict[str, Any]:
        # A log's replies hold the real values, so those that are set beside them must too.
        names = [name.strip() for each in self.fresh for name in each.split(",")]
        return super().native_settings | ({} if getattr(self, "log", None) else {FRESH: names})


class RunConfig(Config):
    """How large a run is, where it is kept, and what it may spend."""

    heading = "The run"

    tasks: PositiveInt | None = None
    """Play a seeded sample of this many tasks from each benchmark. By default all are played."""
    seed: int = 0
    """The seed decides the order of the tasks, the scripted actions and all sampling."""
    out: Folder = None
    """Write the run to this folder. The same command with the same folder resumes the run. By
    default the folder is under runs/, and is named after the settings."""
    cache: Folder = None
    """Keep model replies in this folder, to share them between runs."""
    concurrency: Concurrency = 12
    """Play this many episodes at once."""
    call_budget: NonNegativeInt | None = None
    """Stop at this many model calls. A larger budget resumes the run."""
    token_budget: NonNegativeInt | None = None
    """Stop before using this many tokens. A larger budget resumes the run."""
    progress: bool = False
    """Show progress on standard error."""


class CommandConfig(RunConfig, JudgeConfig, TwinConfig, ReplayedEnvConfig, AgentConfig):
    """The settings of a command that plays episodes. Each command adds its own, and its rules."""

    @classmethod
    def read(cls, given: dict[str, Any]) -> Self:
        """Validate a function's keywords. One that is None counts as left out."""
        given = {name: value for name, value in given.items() if value is not None}
        # `--set` takes whatever `gym.make` takes, and that includes these.
        options = dict(given.get("env_options") or {})
        ours = {*TWIN_SETTINGS, *JUDGE_SETTINGS, "simulator", "data", "split"}
        if not all(map(registered_id, listed(given.get("env")))):
            ours -= set(OURS_ONLY)
        for name in ours & options.keys():
            value = options.pop(name)
            if given.setdefault(name, value) != value:
                raise InputError(f"{name} is set twice, to {given[name]!r} and to {value!r}.")
        settings = validated(cls, given | {"env_options": options})
        if settings.judge is None:
            settings.refuse_given(JUDGE_SETTINGS, "needs --judge")
        settings.refuse_conflicts()
        return settings

    @property
    def twin_settings(self) -> TwinOptions:
        """The settings that a twin is built with."""
        return TwinOptions(**{name: getattr(self, name) for name in TWIN_SETTINGS})

    def refuse_conflicts(self) -> None:
        """Raise if settings that are each valid do not go together in this command."""


class CodeTwinConfig(CommandConfig):
    """The settings of a command in which a second Gymnasium environment may be the simulator."""

    heading = TwinConfig.heading

    twin: Annotated[Any, Flag("ENV_ID")] = None
    """Use a second Gymnasium environment as the twin, in place of --simulator."""
    twin_options: Annotated[
        dict[str, Any], Flag("KEY=VALUE", "pairs", repeats=True, name="twin_set")
    ] = Field(default_factory=dict)
    """Pass a setting to gym.make for --twin. Repeat it for several."""

    @classmethod
    def read(cls, given: dict[str, Any]) -> Self:
        given = twin_as_simulator(given)
        if isinstance(twin := given.get("simulator"), CodeTwin):
            # An engine lists its own actions.
            given |= {"twin": twin.env, "twin_options": twin.options, "simulate_admissible": True}
        return super().read(given)


def twin_as_simulator(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return keywords with `twin` and `twin_options` as the `simulator`, which is all they are."""
    rest = dict(given)
    twin, options = rest.pop("twin", None), rest.pop("twin_options", None) or {}
    if not isinstance(options, Mapping):
        raise InputError(f"twin_options must be a dictionary, not {options!r:.60}.")
    if twin is None:
        if options:
            raise InputError("--twin-set needs --twin.")
        return rest
    if rest.get("simulator") is not None:
        raise InputError("Give one of --simulator and --twin, not both.")
    return rest | {"simulator": CodeTwin(twin, dict(options))}


class SpreadConfig(CommandConfig):
    """The settings of a command whose jobs can run elsewhere."""

    heading = RunConfig.heading

    executor: str = THREADS
    """Run the episodes on threads of this process, on ray, or on the cluster at ray@HOST:PORT."""
    workers: PositiveInt | None = None
    """Use this many Ray workers. By default there is one for each CPU."""

    @classmethod
    def read(cls, given: dict[str, Any]) -> Self:
        settings = super().read(given)
        if ray_address(settings.executor) is None:
            settings.refuse_given(("workers",), "needs --executor ray")
        elif getattr(settings, "log", None):
            raise InputError("A log is read where the command runs, so it takes no --executor.")
        return settings


class CommandKeywords(AgentKeywords, SimulationKeywords, total=False):
    """The fields of `CommandConfig` but for `env`, which every function takes first."""

    agent: AnyAgent | Sequence[AnyAgent] | None
    data: StrPath | Mapping[str, StrPath] | None
    split: str | None
    env_options: Mapping[str, Any]
    rules: StrPath | None
    fresh: str | Sequence[str]
    simulator: AnySimulator | Sequence[AnySimulator] | None
    tasks: int | None
    seed: int
    out: StrPath | None
    concurrency: int
    call_budget: int | None
    token_budget: int | None
    progress: bool


class SpreadKeywords(CommandKeywords, total=False):
    """The fields of `SpreadConfig` but for `env`."""

    executor: str
    workers: int | None
