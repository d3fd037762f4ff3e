"""The settings of a command that plays several benchmarks, with one simulator and one judge."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from ..core.config import Flag, listed
from ..core.errors import InputError
from ..envs.registry import registered_id
from .settings import TWIN_ONLY, CommandConfig

DataPaths = Annotated[Any, Flag("[ENV=]PATH", "paths", repeats=True)]
EnvOptions = Annotated[dict[str, Any], Flag("[ENV.]KEY=VALUE", "pairs", repeats=True, name="set")]


class SeveralBenchmarks(CommandConfig):
    """Settings for several benchmarks at once. `for_env` gives those of one."""

    env: Annotated[Any, Flag("ENV", repeats=True, positional=True)] = None
    """The environments, each a name from `twingym list`, a Gymnasium id as module:Name-v0, or an
    OpenEnv address."""
    data: DataPaths = None
    """Read a benchmark's official files, from a file, a folder or an archive. With several
    benchmarks, repeat it as ENV=PATH. By default the embedded tasks are used."""
    env_options: EnvOptions = Field(default_factory=dict)
    """Pass a setting to gym.make, for every benchmark or, as ENV.KEY=VALUE, for one. The value is
    read as JSON if it can be, and otherwise as text. Repeat it for several."""

    @property
    def envs(self) -> list[Any]:
        """Every benchmark that the run plays."""
        return listed(self.env)

    def for_env(self, env: Any) -> Self:
        """Return one benchmark's settings, with its own path of `data` and options `NAME.KEY`."""
        data = self.data
        if isinstance(data, Mapping):
            data = next((path for name, path in data.items() if _same(name, env)), None)
        if not isinstance(data, str | os.PathLike | None):
            raise InputError(f"data must be a path, not {data!r:.60}.")
        shared = {key: value for key, value in self.env_options.items() if "." not in key}
        own = {
            key.rpartition(".")[2]: value
            for key, value in self.env_options.items()
            if "." in key and _same(key.rpartition(".")[0], env)
        }
        path = own.pop("data", data)
        update = {
            "env": env,
            "data": Path(path) if path else None,
            "split": own.pop("split", self.split),
        }
        return self.model_copy(update=update | {"env_options": shared | own})

    def refuse_conflicts(self) -> None:
        if self.data is not None and len(self.envs) > 1 and not isinstance(self.data, Mapping):
            raise InputError("With several benchmarks, write --data BENCHMARK=PATH.")
        named = [key.rpartition(".")[0] for key in self.env_options if "." in key]
        if isinstance(self.data, Mapping):
            named += self.data.keys()
        for name in named:
            if not any(_same(name, env) for env in self.envs):
                raise InputError(f"There is a setting for {name}, which is not in this run.")
        for name in ("simulator", "judge"):
            if isinstance(getattr(self, name), list | tuple):
                raise InputError(f"This command takes one --{name}.")
        if self.simulator is None:
            self.refuse_given(TWIN_ONLY, "needs --simulator")


def _same(name: str, env: Any) -> bool:
    return name == env or (registered_id(name) or name) == registered_id(env)
