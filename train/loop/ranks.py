"""Runs `train` on rank 0 and a worker on every other rank, and gives each the same result."""

import contextlib
import importlib.metadata
from collections.abc import Callable
from typing import Any

import pydantic

from ...core.errors import InputError
from ..distributed.team import Message, Team
from ..policy.devices import Device
from ..policy.launch import EndedByRankZero, ignoring_interrupts, shards
from ..reporting.result import TrainResult
from .build import obeying
from .resolving import Resolved

_RESULT = pydantic.TypeAdapter(TrainResult)
_PACKAGES = ("twingym", "torch", "transformers")


def run_together(
    resolve: Callable[[], Resolved], lead: Callable[[Resolved, Team], TrainResult]
) -> TrainResult:
    """Run `lead` on rank 0, and serve it on the others.

    Each rank reads its own settings, because a method is code and cannot be sent.
    """
    with contextlib.closing(Team()) as team:
        if team.rank:
            return _work(team, resolve)
        try:
            resolved = resolve()
            _refuse_differences(team, resolved)
            result = lead(resolved, team)
        except BaseException as error:
            team.finish({"error": str(error) or type(error).__name__})
            raise
        team.finish({"result": _RESULT.dump_python(result, mode="json")})
        return result


def _work(team: Team, resolve: Callable[[], Resolved]) -> TrainResult:
    obey = None

    def first_greet(command: Message) -> Message:
        nonlocal obey
        if obey:
            return obey(command)
        resolved = resolve()
        obey = obeying(team, resolved.settings, resolved.method)
        return Message("settings", _what_must_agree(resolved))

    with ignoring_interrupts():
        outcome = team.serve(first_greet)
    if "error" in outcome:
        raise EndedByRankZero(f"Rank 0 ended the run: {outcome['error']}")
    return _RESULT.validate_python(outcome["result"])


def _refuse_differences(team: Team, resolved: Resolved) -> None:
    """Each machine has its own command line, and another loss on one would go unnoticed."""
    own = _what_must_agree(resolved)
    replies = team.ask([Message("greet")] * team.size, lambda _: Message("settings", own))
    for rank, reply in enumerate(replies):
        for name in sorted(own.keys() | reply.data.keys()):
            if own.get(name) != reply.data.get(name):
                raise InputError(
                    f"{name} is {own.get(name)} on rank 0 and {reply.data.get(name)} on rank "
                    f"{rank}. Give every machine the same command and the same packages."
                )


def _what_must_agree(resolved: Resolved) -> dict[str, Any]:
    """Numbers and switches, but no path or address: those may differ, and may hold a secret."""
    settings, method, identity = resolved
    plain = {name: value for name, value in settings if isinstance(value, int | float)}
    plain |= {"sharding": "fsdp" if shards(settings.sharding) else "ddp"}
    plain |= {"precision": str(Device.choose(settings.precision).dtype)}
    plain |= {package: importlib.metadata.version(package) for package in _PACKAGES}
    options = method.options.model_dump(mode="json")
    return plain | identity | {f"options.{name}": value for name, value in options.items()}
