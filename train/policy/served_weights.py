"""Gives a vLLM server all of the trainer's weights: over NCCL where it can, or else as files."""

import itertools
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from ...core.errors import InputError
from ...models.endpoint import Endpoint
from ...models.refusals import Retry
from .devices import Device
from .served_broadcast import Broadcast, FullWeights, sender_version
from .tensor_files import write_shards
from .weights import Weights

_NO_DEV_MODE = "To train all weights, start the server with VLLM_SERVER_DEV_MODE=1."


def can_use_nccl(device: Device) -> bool:
    """The sender is vLLM's own, so this process needs the package too."""
    return device.is_gpu and sender_version() is not None


class FullTransfer:
    """`has_nccl` says whether the server was started for NCCL. With None, the server is asked."""

    def __init__(self, endpoint: Endpoint, weights: Weights, has_nccl: bool | None) -> None:
        self._endpoint = endpoint
        self._weights = weights
        self._has_nccl = has_nccl if can_use_nccl(weights.device) else False
        self._has_route = False
        # On a CPU, vLLM keeps a packed copy of a tied head, and renews it only if it is named.
        self._tied = [] if weights.device.is_gpu else _tied_names(weights.model)
        self._broadcast: Broadcast | None = None

    @property
    def uses_nccl(self) -> bool:
        return self._broadcast is not None

    def send(self, full_weights: FullWeights, folder: Path) -> None:
        """`folder` is for the files, if there are any. The caller removes it."""
        if not self._has_route and self._takes_nccl():
            self._broadcast = Broadcast(self._endpoint, self._weights.device.where)
        self._has_route = True
        # After a failure it stays paused, rather than answer with half of the weights.
        if self._broadcast:
            self._ask("/pause")
            self._broadcast.send(lambda: self._as_checkpoint(full_weights))
        else:
            write_shards(self._as_checkpoint(full_weights), folder)
            self._ask("/pause")
            call = {"method": "reload_weights", "kwargs": {"weights_path": str(folder)}}
            self._ask("/collective_rpc", call)
        self._endpoint.persist(self._reset_cache)
        self._ask("/resume")

    def close(self) -> None:
        if self._broadcast:
            self._broadcast.close()

    def _as_checkpoint(self, full_weights: FullWeights) -> Iterator[tuple[str, Tensor]]:
        """vLLM reads a checkpoint's names and shapes. transformers changes some as it loads, as
        when it fuses experts. That is undone a layer at a time."""
        model, dtype = self._weights.model, self._weights.device.dtype
        for _, layer in itertools.groupby(full_weights(), lambda pair: _layer_of(pair[0])):
            # Matrices are rounded as the trainer rounds them. Some vectors must stay exact.
            rounded = {name: each.to(dtype) if each.dim() > 1 else each for name, each in layer}
            rounded |= {alias: rounded[name] for alias, name in self._tied if name in rounded}
            yield from revert_weight_conversion(model, rounded).items()

    def _takes_nccl(self) -> bool:
        if not (self._asks_for_nccl() if self._has_nccl is None else self._has_nccl):
            return False
        # Two versions may disagree on what is sent, and then both wait for ever.
        served = str(self._endpoint.ask("/version", method="get").get("version")).partition("+")[0]
        if served != (own := sender_version()):
            _announce_files(f"the server has vLLM {served}, and the trainer {own}")
        return served == own

    def _asks_for_nccl(self) -> bool:
        try:
            info = json.loads(self._endpoint.send("/server_info?config_format=json", method="get"))
            return info["vllm_config"]["weight_transfer_config"]["backend"] == "nccl"
        except Retry:
            _announce_files("the server cannot list its settings, for which it needs pip or uv")
        except (InputError, ValueError, LookupError, TypeError):
            pass
        return False

    def _reset_cache(self) -> None:
        """Cached prefixes hold what the former weights computed."""
        if self._ask("/reset_prefix_cache").get("success") is not True:
            raise Retry("outage", "it would not reset its prefix cache")

    def _ask(self, path: str, body: Any = None) -> dict[str, Any]:
        return self._endpoint.ask(path, body, on_404=_NO_DEV_MODE)


def _announce_files(reason: str) -> None:
    print(f"Sending weights as files, not over NCCL: {reason}.", file=sys.stderr)


def _tied_names(model: Any) -> list[tuple[str, str]]:
    """Each further name of a weight, with its first."""
    first = {id(each): name for name, each in model.named_parameters()}
    every = model.named_parameters(remove_duplicate=False)
    return [(name, first[id(each)]) for name, each in every if name != first[id(each)]]


def _layer_of(name: str) -> str:
    return found[0] if (found := re.match(r".*?\.\d+\.", name)) else name
