"""A model's name and one role's settings for it."""

import dataclasses
import functools
import math
import os
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, require_extra, unknown, whole_number
from ..core.secrets import bare_address, secret_fields, without_secrets
from .keys import provider_address
from .protocol import Model
from .tiny import TinyModel, is_tiny_twin
from .vllm import launch

if TYPE_CHECKING:
    from .endpoint import Endpoint

_FORMS = "openai/NAME, openai/NAME@URL, vllm/NAME, vllm/NAME@URL, hf/ORG/NAME or a local folder"
_SERVER_SETTINGS = ("gpus", "tensor_parallel", "context_length", "memory_share", "server_options")


@dataclass(frozen=True)
class ModelConfig:
    """How one role, such as simulator or judge, calls its model. See docs/reference/models.md."""

    model: str | os.PathLike[str] | Model
    temperature: float = 0.0
    max_tokens: int | None = None
    key_variable: str | None = None
    timeout: float = 300.0
    concurrency: int | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    gpus: str | int | Sequence[int | str] | None = None
    tensor_parallel: int | None = None
    context_length: int | None = None
    memory_share: float | None = None
    server_options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | os.PathLike | Model):
            raise InputError(
                f"A model is named as {_FORMS}, or is an object with `name` and `generate`. "
                f"Got a {type(self.model).__name__}."
            )
        for name, value in (("temperature", self.temperature), ("timeout", self.timeout)):
            if not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise InputError(f"{name} must be a number of at least 0, not {value!r}.")
        for name in ("max_tokens", "concurrency", "tensor_parallel", "context_length"):
            if (count := getattr(self, name)) is not None:
                whole_number(name, count, 1)
        if not isinstance(self.extra, Mapping):
            raise InputError('extra must be a JSON object, such as {"top_p": 0.9}.')
        if self.key_variable is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.key_variable):
            # Not echoed, because the usual mistake is to pass the key itself.
            raise InputError("key_variable is the name of an environment variable, not the key.")
        self._check_server_settings()

    def _check_server_settings(self) -> None:
        gpus, share = launch.gpu_ids(self.gpus), self.memory_share
        launch.server_options(self.server_options)
        if share is not None and (not isinstance(share, int | float) or not 0 < share <= 1):
            raise InputError(f"memory_share must be above 0 and at most 1, not {share!r}.")
        if len(gpus) % (self.tensor_parallel or 1):
            raise InputError(
                f"tensor_parallel is {self.tensor_parallel}, so gpus must list a multiple of that "
                f"many, not {len(gpus)}."
            )
        for name in _SERVER_SETTINGS:
            if getattr(self, name) not in (None, {}) and not self.starts_server:
                raise InputError(
                    f"{name} is for a server that vllm/NAME starts, and {self.name} starts none."
                )

    def __deepcopy__(self, _memo: object) -> "ModelConfig":
        return self  # Gymnasium copies arguments, and a live model cannot be copied

    @property
    def name(self) -> str:
        """The model without its server address, which may change when a run resumes."""
        if isinstance(self.model, Model):
            return self.model.name
        return _split_address(os.fspath(self.model))[0]

    @property
    def starts_server(self) -> bool:
        if isinstance(self.model, Model):
            return False
        return self.name == os.fspath(self.model) and bool(re.match(r"vllm/.", self.name))

    def describe(self) -> dict[str, Any]:
        """What decides this role's replies. Safe to store.

        Where a server runs does not, so a run may resume on other GPUs.
        """
        options = without_secrets(launch.server_options(self.server_options))
        server = {"context_length": self.context_length, "server_options": options}
        return {
            "name": self.name,
            "temperature": float(self.temperature),
            "max_tokens": self.max_tokens,
            "extra": without_secrets(self.extra),
        } | {name: value for name, value in server.items() if value}


def is_sampled(temperature: float, extra: Mapping[str, Any]) -> bool:
    """`extra` may override the temperature, or remove it and leave the server to sample."""
    return extra.get("temperature", temperature) != 0


def is_at_provider(name: str) -> bool:
    """Return whether a model's name chooses no address, folder or download: `openai/NAME`."""
    return name.startswith("openai/") and _split_address(name)[1] is None


def address_of(name: str) -> str | None:
    """Return the address that a model's name is called at, without any secret; None if local."""
    address = _split_address(name)[1] or (provider_address() if is_at_provider(name) else None)
    return address and bare_address(address)


def as_config(value: Any) -> ModelConfig:
    """From a name, a model, a dictionary of settings or a `ModelConfig`."""
    if isinstance(value, ModelConfig):
        return value
    if not isinstance(value, Mapping):
        return ModelConfig(value)
    names = [each.name for each in dataclasses.fields(ModelConfig)]
    for key in value.keys() - set(names):
        raise unknown("model setting", key, names)
    return ModelConfig(**{"model": None, **value})


def open_model(config: ModelConfig) -> Model:
    """The back end for `config`. It connects, starts its server or loads at its first call."""
    if isinstance(config.model, Model):
        return config.model
    name, address = _split_address(os.fspath(config.model))
    scheme, _, rest = name.partition("/")
    folder = Path(name).expanduser()
    if config.starts_server:
        return _started_model(config)
    if rest and scheme in ("openai", "vllm"):
        from .endpoint_chat import EndpointModel

        return EndpointModel(open_endpoint(config))
    if address or not ((rest and scheme == "hf") or (name and folder.is_dir())):
        raise InputError(f"Cannot tell what model {name!r} is. Name it as {_FORMS}.")
    if scheme != "hf" and is_tiny_twin(folder):
        return TinyModel(name, folder)
    require_extra("local", f"Running {name} in process", "torch", "transformers")
    with _OPENING:
        return _local_model(name, rest if scheme == "hf" else str(folder.resolve()))


def open_endpoint(config: ModelConfig) -> "Endpoint":
    """The connection to a server that is already running."""
    from .endpoint import Endpoint

    address = _split_address(str(config.model))[1]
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


def _split_address(text: str) -> tuple[str, str | None]:
    match = re.search(r"@(?=\w+://|[\w.-]+:\d)", text)
    return (text[: match.start()], text[match.end() :]) if match else (text, None)
