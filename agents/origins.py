"""Where a run's replies come from: servers, the weights behind them, and the user's own code.

A run folder keeps these beside its configuration, so that it never answers for other ones.
"""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium

from ..core.errors import InputError
from ..core.own_code import code_digest
from ..core.secrets import bare_address
from ..envs.adapters.live import is_address
from ..models.caller import Caller
from ..models.config import ModelConfig
from ..models.protocol import Model
from .settings import CommandConfig

# The settings that can be, or can name, the user's code.
_CODE = (
    "env twin held_out simulator reply_format judge extractor agent model planner teacher"
).split()


def limits(settings: CommandConfig, callers: Sequence[Caller]) -> dict[str, Any]:
    """Return what a run keeps beside its configuration: its budgets, addresses and origins."""
    for first, second in itertools.combinations(callers, 2):
        model = first.config.model
        apart = isinstance(model, Model) and model is not second.config.model
        alike = first.role == second.role and first.config.name == second.config.name
        # A run's replies are stored by the model's name, so one would answer for the other.
        if alike and (apart or first.address != second.address):
            raise InputError(
                f"Two different {first.role} models are both called {first.config.name}. "
                "Serve or name them differently."
            )
    names = ("concurrency", "call_budget", "token_budget")
    addresses = {f"{caller.role} {caller.config.name}": caller.address for caller in callers}
    budgets = {name: getattr(settings, name) for name in names}
    return budgets | {"addresses": addresses} | origins(settings, callers)


def origins(settings: CommandConfig, callers: Sequence[Caller]) -> dict[str, dict[str, str]]:
    """Return a digest or an address for each of the `servers` and each part of the `code`."""
    servers = {f"the weights of {each.config.name}": each.weights for each in callers}
    for name, value in settings.env_options.items():
        if is_address(value):
            servers[f"the address of {name}"] = bare_address(value)
    code = {}
    for name in _CODE:
        found = filter(None, map(code_digest, _code_in(getattr(settings, name, None))))
        code[name] = " ".join(sorted(set(found)))
    return {"servers": _known(servers), "code": _known(code)}


def _known(values: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}


def _code_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield from _code_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _code_in(each)
    elif isinstance(value, ModelConfig):
        yield from _code_in(value.model)
    elif isinstance(value, str):
        yield from _code_named(value)
    elif isinstance(value, gymnasium.Wrapper):
        yield from (value, *_code_in(value.env))
    elif value is not None:
        yield value


def _code_named(text: str) -> Iterator[Any]:
    """Yield the code behind `module:name` or a Gymnasium id. It has been imported by now."""
    module, colon, name = text.removeprefix("tools:").rpartition(":")
    if colon and module in sys.modules:
        yield sys.modules[module]
    spec = gymnasium.registry.get(name)
    if spec is not None and not isinstance(spec.entry_point, str):
        yield spec.entry_point
    elif spec is not None and spec.entry_point != text:
        yield from _code_named(str(spec.entry_point))
