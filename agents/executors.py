"""Where a command's jobs run: on threads of this process, or on a Ray cluster."""

import contextlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Self

from pydantic import PositiveInt

from ..core.errors import InputError, require_extra, unknown
from ..models.caller import Caller
from .settings import RunSettings

THREADS = "threads"

# A job's result, given the job and what to call before each step. Jobs and results are plain data.
Do = Callable[[Any, Callable[[], None]], Any]


class Work(NamedTuple):
    """`identity` is all that decides the results, so a worker's must equal the command's."""

    do: Do
    identity: Any
    callers: Sequence[Caller] = ()


# From a command's settings. It must be picklable.
Rebuild = Callable[[Any, contextlib.ExitStack], Work]


class SpreadSettings(RunSettings):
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


def ray_address(executor: object) -> str | None:
    """None for threads, and empty for whichever cluster Ray finds."""
    name, at, address = str(executor).strip().partition("@")
    if name.lower() == THREADS and not at:
        return None
    if name.lower() != "ray" or (at and not address):
        raise unknown("executor", executor, (THREADS, "ray", "ray@HOST:PORT"))
    require_extra("ray", "--executor ray", "ray")
    return address


def ray_part(name: str) -> ModuleType:
    """By its name, because integrations are built on the commands and not the other way round."""
    return importlib.import_module(f"twingym.integrations.ray.{name}")


@contextlib.contextmanager
def executing(settings: RunSettings, work: Work, rebuild: Rebuild | None) -> Iterator[Do]:
    """`work.do`, or its like on the cluster, where each worker calls `rebuild` once."""
    address = ray_address(settings.executor) if isinstance(settings, SpreadSettings) else None
    if address is None or rebuild is None:
        yield work.do
        return
    with contextlib.closing(ray_part("pool").Pool(address, settings, work, rebuild)) as pool:
        yield pool.do
