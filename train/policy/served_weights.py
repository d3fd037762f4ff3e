"""Gives a vLLM server all of the trainer's weights: by its own NCCL sender, or else as files."""

import importlib
import importlib.metadata
import itertools
import json
import re
import socket
import sys
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from ...core.errors import InputError, Stopped
from ...models.endpoint import Endpoint
from ...models.refusals import Retry
from ...models.vllm.server import free_port
from .devices import Device
from .tensor_files import write_shards
from .weights import Weights

FullWeights = Callable[[], Iterable[tuple[str, Tensor]]]

_USE_FILES = "To send files instead, start the server without weight_transfer_config."


def sender_version() -> str | None:
    """Of the vLLM in this environment, without its build."""
    try:
        return importlib.metadata.version("vllm").partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return None


class Broadcast:
    """Sends weights through vLLM's weight-transfer API.

    To the sender, this object is both the module that has the weights and the server's client.

    The client's calls are never repeated, because each is one half of a collective. `where` must be
    the current device.
    """

    def __init__(self, endpoint: Endpoint, where: torch.device) -> None:
        self._endpoint = endpoint
        self._where = where
        self._weights: FullWeights = tuple
        self._engine: Any = None
        self._failure: Exception | None = None

    def send(self, weights: FullWeights) -> None:
        self._weights, self._failure = weights, None
        try:
            self._engine = self._engine or self._join()
            self._engine.send_weights()
        except BaseException as error:
            self._leave()
            cause = self._failure or error
            if isinstance(cause, RuntimeError | Retry):
                self._endpoint.check_alive()
                said = cause.detail if isinstance(cause, Retry) else cause
                raise Stopped(
                    f"Cannot give the weights to {self._endpoint.label} over NCCL ({said}). "
                    f"{_USE_FILES}"
                ) from None
            raise cause from None

    def close(self) -> None:
        if self._engine:
            self._leave()
            self._endpoint.send("/shutdown_weight_transfer_engine")

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        return ((name, tensor.to(self._where)) for name, tensor in self._weights())

    def init_weight_transfer_engine(self, init_info: dict[str, Any]) -> None:
        self._post("/init_weight_transfer_engine", {"init_info": init_info})

    def start_weight_update(self) -> None:
        self._post("/start_weight_update")

    def update_weights(self, update_info: dict[str, Any]) -> None:
        self._post("/update_weights", {"update_info": update_info})

    def finish_weight_update(self) -> None:
        self._post("/finish_weight_update")

    def _join(self) -> Any:
        api: Any = importlib.import_module("vllm.distributed.weight_transfer")
        nccl: Any = importlib.import_module("vllm.distributed.weight_transfer.nccl_engine")
        workers = self._endpoint.ask("/get_world_size", method="get")["world_size"]
        host = _own_address(self._endpoint.url)
        # The group is this process and the server's workers, whatever the trainer's other ranks.
        meeting = nccl.NCCLTrainerInitInfo(
            master_address=host,
            master_port=free_port(host),
            world_size=workers + 1,
            rank=0,
            packed=False,  # packing takes gigabytes on each side, which the server does not spare
        )
        # vLLM's own source, because what the sender asks of one differs between versions.
        source = api.ModuleSource(self)
        return api.WeightTransferTrainerFactory.trainer_init(meeting, client=self, source=source)

    def _post(self, path: str, body: Any = None) -> None:
        """It may run on a second thread, while the first waits in NCCL for this very server."""
        try:
            self._endpoint.send(path, body)
        except Exception as failure:
            self._failure = failure
            self._leave()
            raise

    def _leave(self) -> None:
        """Aborts any broadcast that is under way, which would block the GPU for ever."""
        engine, self._engine = self._engine, None
        if engine:
            engine.shutdown()


def _own_address(url: str) -> str:
    """This machine's address on the route to the server. No packet is sent."""
    parts = urllib.parse.urlsplit(url)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((parts.hostname, parts.port or 80))
        return probe.getsockname()[0]


_NO_DEV_MODE = "To train all weights, start the server with VLLM_SERVER_DEV_MODE=1."


def can_use_nccl(device: Device) -> bool:
    """Return whether this process can send weights over NCCL.

    The sender is vLLM's own, so this process needs the package too.
    """
    return device.is_gpu and sender_version() is not None


class FullTransfer:
    """Sends all of a model's weights to a server.

    `has_nccl` says whether the server was started for NCCL. With None, the server is asked.
    """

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
        """Replace the server's weights.

        `folder` is for the files, if there are any. The caller removes it.
        """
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
