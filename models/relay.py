"""For a worker process, whose model calls are made by the command's own process.

The keys, the budget, the cache and the log of calls then stay in one place.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .protocol import Reply, Request


class Relay(NamedTuple):
    """Both go by `Caller.key`. `call` takes the arguments of `Caller.call`."""

    versions: Mapping[str, str | None]
    call: Callable[[str, tuple[Any, ...]], Any]


@dataclass(frozen=True)
class StandIn:
    """Keeps the place of a model that is not in this process."""

    name: str
    version: str | None = None

    def generate(self, request: Request) -> Reply:
        raise AssertionError(f"A call to {self.name} was not relayed.")
