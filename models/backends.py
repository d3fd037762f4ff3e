"""Opens the back end that a model's name stands for. Each is imported only when it is used."""

import functools
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError, require_extra
from ..core.secrets import secret_fields
from .config import NAME_FORMS, ModelConfig, split_address
from .protocol import Model
from .tiny import TinyModel, is_tiny_twin
from .vllm import launch

if TYPE_CHECKING:
    from .endpoint import Endpoint


def open_model(config: ModelConfig) -> Model:
    """The back end for `config`. It connects, starts its server or loads at its first call."""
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
    with _OPENING:
        return _local_model(name, rest if scheme == "hf" else str(folder.resolve()))


def open_endpoint(config: ModelConfig) -> "Endpoint":
    """The connection to a server that is already running."""
    from .endpoint import Endpoint

    address = split_address(str(config.model))[1]
    return Endpoint(
        config.name, address, config.key_variable, config.timeout, secret_fields(config.extra)
    )


def _started_model(config: ModelConfig) -> Model:
    from .endpoint_chat import EndpointModel
    from .local import weights_version
    from .vllm.server import StartedEndpoint, shared_server

    planned = launch.plan_launch(config)
    source = launch.model_source(planned.model)
    version = weights_version(source) if os.path.isdir(source) else None
    server = shared_server(planned, version)
    return EndpointModel(StartedEndpoint(config.name, server, config.timeout), version)


_OPENING = threading.Lock()


def _local_model(name: str, source: str) -> Model:
    from .local import weights_version

    return _shared_local_model(name, source, weights_version(source))


@functools.lru_cache(maxsize=4)
def _shared_local_model(name: str, source: str, version: str) -> Model:
    """Roles and environments that name the same weights share one copy, and one batch."""
    from .local import LocalModel

    return LocalModel(name, source, version)
