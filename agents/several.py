"""The settings of a command that plays several benchmarks, with one simulator and one judge."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ..core.errors import InputError
from ..envs.registry import registered_id
from ..simulators.factory import TWIN_SETTINGS
from .options import listed
from .settings import CommandConfig


class SeveralBenchmarks(CommandConfig):
    data: Any = None

    @property
    def envs(self) -> list[Any]:
        return listed(self.env)

    def for_env(self, env: Any) -> Self:
        """`data` may map benchmarks to paths, and an option `NAME.KEY` is for one benchmark."""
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
        update = {"env": env, "data": path and Path(path), "split": own.pop("split", self.split)}
        return self.model_copy(update=update | {"env_options": shared | own})

    def refuse_conflicts(self) -> None:
        if self.data is not None and len(self.envs) > 1 and not isinstance(self.data, Mapping):
            raise InputError("With several benchmarks, write --data BENCHMARK=PATH.")
        named = [key.rpartition(".")[0] for key in self.env_options if "." in key]
        for name in [*named, *(self.data if isinstance(self.data, Mapping) else ())]:
            if not any(_same(name, env) for env in self.envs):
                raise InputError(f"There is a setting for {name}, which is not in this run.")
        for name in ("simulator", "judge"):
            if isinstance(getattr(self, name), list | tuple):
                raise InputError(f"This command takes one --{name}.")
        if self.simulator is None:
            twins_only = tuple(name for name in TWIN_SETTINGS if name != "cache")
            self.refuse_given(twins_only, "needs --simulator")


def _same(name: str, env: Any) -> bool:
    return name == env or (registered_id(name) or name) == registered_id(env)
