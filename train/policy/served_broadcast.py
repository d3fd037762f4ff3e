"""Sends weights through vLLM's weight-transfer API, with vLLM's own NCCL sender."""

import importlib
import importlib.metadata
import socket
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from ...core.errors import Stopped
from ...models.endpoint import Endpoint
from ...models.refusals import Retry
from ...models.vllm.server import free_port

FullWeights = Callable[[], Iterable[tuple[str, Tensor]]]

_USE_FILES = "To send files instead, start the server without weight_transfer_config."


def sender_version() -> str | None:
    """Of the vLLM in this environment, without its build."""
    try:
        return importlib.metadata.version("vllm").partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return None


class Broadcast:
    """To the sender, this object is both the module that has the weights and the server's client.

    The client's calls are never repeated, because each is one half of a collective. `where` must
    be the current device.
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
