"""The settings that every command which plays episodes has."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from ..core.errors import InputError
from ..core.secrets import without_secrets
from ..core.validation import validated
from ..driver.executors import THREADS, ray_address
from ..envs.registry import registered_id
from ..simulators.factory import (
    JUDGE_SETTINGS,
    OURS_ONLY,
    TWIN_SETTINGS,
    TwinOptions,
)
from ..simulators.judges.cases import OUTCOME_KINDS, SCALES, SUCCESS, judge_kind
from .options import AgentConfig, listed


def comma_list(value: Any) -> Any:
    return [word.strip().lower() for word in value.split(",")] if isinstance(value, str) else value


class CommandConfig(AgentConfig):
    env: Any = None
    data: Path | None = None
    split: str | None = None
    env_options: dict[str, Any] = Field(default_factory=dict)
    rules: Path | None = None

    simulator: Any = None
    knowledge: Literal["informed", "blind"] | None = None
    examples: NonNegativeInt = 0
    prompt: Any = None
    reply_format: Any = "text"
    simulate_admissible: bool = False
    mode: str | None = None
    noise: Annotated[float, Field(strict=True)] | None = None

    judge: Any = None
    judge_kind: Annotated[tuple[str, ...], BeforeValidator(comma_list)] = (SUCCESS,)
    judge_prompt: Any = None
    judge_reference: bool = False

    tasks: PositiveInt | None = None
    seed: int = 0
    out: Path | None = None
    cache: Path | None = None
    concurrency: Annotated[int, Field(ge=1, le=4096)] = 12
    call_budget: NonNegativeInt | None = None
    token_budget: NonNegativeInt | None = None
    progress: bool = False

    @classmethod
    def read(cls, given: dict[str, Any]) -> Self:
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
        return TwinOptions(**{name: getattr(self, name) for name in TWIN_SETTINGS})

    @property
    def native_settings(self) -> dict[str, Any]:
        named = {"data": self.data and str(self.data.expanduser()), "split": self.split}
        return self.env_options | {name: value for name, value in named.items() if value}

    @property
    def stored_options(self) -> dict[str, Any]:
        """Without secrets, and without a server's address, which may change when a run resumes."""
        return {
            name: "<a server>" if str(value).startswith(("http://", "https://")) else value
            for name, value in without_secrets(self.env_options).items()
        }

    @property
    def judge_kinds(self) -> tuple[str, ...]:
        """Those that decide success come first."""
        given = SCALES if "all" in self.judge_kind else self.judge_kind or [SUCCESS]
        kinds = dict.fromkeys(map(judge_kind, given))
        return tuple(sorted(kinds, key=lambda kind: kind not in OUTCOME_KINDS))

    def refuse_given(self, names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if name in self.model_fields_set:
                raise InputError(f"--{name.replace('_', '-')} {reason}.")

    def refuse_conflicts(self) -> None:
        """Each command's own rules."""


class SpreadConfig(CommandConfig):
    """The settings of a command whose jobs can run elsewhere."""

    executor: str = THREADS
    workers: PositiveInt | None = None

    @classmethod
    def read(cls, given: dict[str, Any]) -> Self:
        settings = super().read(given)
        if ray_address(settings.executor) is None:
            settings.refuse_given(("workers",), "needs --executor ray")
        elif getattr(settings, "log", None):
            raise InputError("A log is read where the command runs, so it takes no --executor.")
        return settings
