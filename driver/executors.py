"""Where a command's jobs run: on threads of this process, or on a Ray cluster."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..core.errors import require_extra, unknown
from ..core.plugins import load_plugin
from ..models.caller import Caller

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


def ray_address(executor: object) -> str | None:
    """None for threads, and empty for whichever cluster Ray finds."""
    name, at, address = str(executor).strip().partition("@")
    if name.lower() == THREADS and not at:
        return None
    if name.lower() != "ray" or (at and not address):
        raise unknown("executor", executor, (THREADS, "ray", "ray@HOST:PORT"))
    require_extra("ray", "--executor ray", "ray")
    return address


@contextlib.contextmanager
def executing(executor: str, settings: Any, work: Work, rebuild: Rebuild | None) -> Iterator[Do]:
    """Yield `work.do`, or its like on a cluster, where each worker calls `rebuild` once."""
    address = ray_address(executor)
    if address is None or rebuild is None:
        yield work.do
        return
    with contextlib.closing(load_plugin("ray pool")(address, settings, work, rebuild)) as pool:
        yield pool.do
