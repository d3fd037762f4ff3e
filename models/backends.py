"""Opens the back end that a model's name stands for. Heavy ones are imported when used."""

import functools
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError, require_extra
from ..core.secrets import secret_fields
from .config import NAME_FORMS, ModelConfig, split_address
from .local import LocalModel, weights_version
from .protocol import Model, Reply, Request
from .tiny import TinyModel, is_tiny_twin
from .vllm import launch

if TYPE_CHECKING:
    from .endpoint import Endpoint

_OPENING = threading.Lock()


class OpenedModel:
    """Any model, with the members that the `Model` protocol leaves optional filled in.

    `address` is its server's, without any secret. `served_weights()` gives a digest of what that
    server says of its weights. Both give None for a model that has no server.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.address: str | None = getattr(model, "address", None)
        self.served_weights = getattr(model, "served_weights", lambda: None)

    @property
    def version(self) -> str | None:
        """The version of the model's weights now, which training may change between calls."""
        return getattr(self.model, "version", None)

    def generate(self, request: Request) -> Reply:
        """Return the model's reply, or raise if it returns anything but a `Reply`."""
        reply = self.model.generate(request)
        if not isinstance(reply, Reply):
            raise InputError(f"{self.model.name}.generate must return a twingym.models.Reply.")
        return reply


def open_model(config: ModelConfig) -> Model:
    """Return the back end for `config`. It connects, starts or loads at its first call."""
    if isinstance(config.model, Model):
        return config.model
    name, address = split_address(os.fspath(config.model))
    scheme, _, rest = name.partition("/")
    folder = Path(name).expanduser()
    if config.starts_server:
        return _started_model(config)
    if rest and scheme in ("openai", "vllm"):
        from .endpoint_chat import EndpointModel

        return EndpointModel(open_endpoint(config))
    if address or not ((rest and scheme == "hf") or (name and folder.is_dir())):
        raise InputError(f"Cannot tell what model {name!r} is. Name it as {NAME_FORMS}.")
    if scheme != "hf" and is_tiny_twin(folder):
        return TinyModel(name, folder)
    require_extra("local", f"Running {name} in process", "torch", "transformers")
    source = rest if scheme == "hf" else str(folder.resolve())
    with _OPENING:
        return _shared_local_model(name, source, weights_version(source))


def open_endpoint(config: ModelConfig) -> "Endpoint":
    """Return the connection to a server that is already running."""
    from .endpoint import Endpoint

    address = split_address(str(config.model))[1]
    secrets = secret_fields(config.extra)
    return Endpoint(config.name, address, config.key_variable, config.timeout, secrets)


def _started_model(config: ModelConfig) -> Model:
    from .endpoint_chat import EndpointModel
    from .vllm.server import StartedEndpoint, shared_server

    planned = launch.plan_launch(config)
    source = launch.model_source(planned.model)
    version = weights_version(source) if os.path.isdir(source) else None
    server = shared_server(planned, version)
    return EndpointModel(StartedEndpoint(config.name, server, config.timeout), version)


@functools.lru_cache(maxsize=4)
def _shared_local_model(name: str, source: str, version: str) -> Model:
    """Roles and environments that name the same weights share one copy, and one batch."""
    return LocalModel(name, source, version)
