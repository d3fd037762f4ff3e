"""A model's name, one role's settings for it, and which key goes to its address."""

import dataclasses
import json
import math
import os
import re
import urllib.parse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import InputError, refuse_unknown, whole_number
from ..core.secrets import bare_address, without_secrets
from .protocol import Model

OPENAI = "https://api.openai.com/v1"
PROVIDER_KEY = "OPENAI_API_KEY"
NAME_FORMS = "openai/NAME, openai/NAME@URL, vllm/NAME, vllm/NAME@URL, hf/ORG/NAME or a local folder"
_SERVER_SETTINGS = ("gpus", "tensor_parallel", "context_length", "memory_share", "server_options")
_OWN_SETTINGS = {
    "tensor_parallel_size": "tensor_parallel",
    "max_model_len": "context_length",
    "gpu_memory_utilization": "memory_share",
}
_RESERVED = ("model", "served_model_name", "host", "port", "uds", "api_key", "config")


class _Unstated(float):
    """A temperature of zero that the user did not choose."""


@dataclass(frozen=True)
class ModelConfig:
    """How one role, such as simulator or judge, calls its model.

    It can stand wherever a model's name can, as can a dictionary with the same keys. The last five
    settings are only for a server that `vllm/NAME` starts.

    Attributes:
        model: `openai/NAME`, `openai/NAME@URL`, `vllm/NAME`, `vllm/NAME@URL`, `hf/ORG/NAME`, a
            local folder, or an object that meets the `Model` protocol.
        temperature: Above zero, each call gets a seed from the run's seed, task, episode and step.
            By default it is 0, or 1 for the simulator of an environment with chance.
        max_tokens: The reply limit. If it is unset, the limit is 1,024, and a reply that is cut
            off is tried again at 4,096 and 16,384.
        key_variable: The environment variable whose key is sent to this role's address.
        timeout: The seconds that one attempt may take, to the end of its reply.
        concurrency: The most calls at once. By default there is no limit.
        extra: Further request fields. A value of None removes a field.
        gpus: The GPUs that the server runs on, such as `"2,3"`.
        tensor_parallel: How many GPUs share one copy of the model. By default all of `gpus` do.
        context_length: The most tokens in a prompt and its reply together.
        memory_share: The share of each GPU's memory that the server may take.
        server_options: Further options for vLLM, such as `{"dtype": "float16"}`.

    Example:
        ```python
        simulator = ModelConfig("openai/NAME", temperature=0.7, extra={"top_p": 0.9})
        check("Maze", simulator=simulator)
        ```
    """

    model: str | os.PathLike[str] | Model
    temperature: float = _Unstated()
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
                f"A model is named as {NAME_FORMS}, or is an object with `name` and `generate`. "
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
        gpus, share = gpu_ids(self.gpus), self.memory_share
        server_options(self.server_options)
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
        # Every call asks for this, and to test for a protocol is slow.
        if not isinstance(self.model, str) and isinstance(self.model, Model):
            return self.model.name
        return split_address(os.fspath(self.model))[0]

    @property
    def starts_server(self) -> bool:
        """Whether the name is `vllm/NAME`, with no address."""
        if isinstance(self.model, Model):
            return False
        return self.name == os.fspath(self.model) and bool(re.match(r"vllm/.", self.name))

    @property
    def has_temperature(self) -> bool:
        """Whether the user chose the temperature."""
        return not isinstance(self.temperature, _Unstated) or "temperature" in self.extra

    def describe(self) -> dict[str, Any]:
        """What decides this role's replies. Safe to store.

        Where a server runs does not, so a run may resume on other GPUs.
        """
        options = without_secrets(server_options(self.server_options))
        server = {"context_length": self.context_length, "server_options": options}
        return {
            "name": self.name,
            "temperature": float(self.temperature),
            "max_tokens": self.max_tokens,
            "extra": without_secrets(self.extra),
        } | {name: value for name, value in server.items() if value}


def is_sampled(temperature: float, extra: Mapping[str, Any]) -> bool:
    """Return whether replies vary. `extra` may replace the temperature, or leave it to a server."""
    return extra.get("temperature", temperature) != 0


def gpu_ids(gpus: object) -> tuple[str, ...]:
    """Return a `gpus` setting as CUDA_VISIBLE_DEVICES takes it: numbers or UUIDs."""
    if gpus is None:
        return ()
    each_gpu = str(gpus).split(",")
    if isinstance(gpus, Sequence) and not isinstance(gpus, str):
        each_gpu = [str(each) for each in gpus]
    ids = tuple(each.strip() for each in each_gpu)
    is_valid = all(re.fullmatch(r"0|[1-9][0-9]*|(GPU|MIG)-[\w-]+", each) for each in ids)
    if not ids or not is_valid or len(set(ids)) < len(ids):
        raise InputError(f"gpus lists each GPU once, by number, such as 2,3. Got {gpus!r}.")
    return ids


def visible_gpu_ids() -> list[str]:
    """Return the GPUs that this process was given, or none if it sees every GPU."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(",", " ").split()


def server_options(given: object) -> dict[str, Any]:
    """Check vLLM's options, and spell each one way: `--max-num-seqs` is `max_num_seqs`."""
    if not isinstance(given, Mapping):
        raise InputError('server_options must be a JSON object, such as {"dtype": "float16"}.')
    options = {str(key).lstrip("-").replace("-", "_").lower(): given[key] for key in given}
    for key, value in options.items():
        if key in _OWN_SETTINGS:
            raise InputError(f"Set {_OWN_SETTINGS[key]}, not the server option {key}.")
        if key == "hf_token":
            raise InputError("Set $HF_TOKEN. Other users of a machine can read a server's options.")
        if key in _RESERVED:
            raise InputError(
                f"The server option {key} cannot be set. "
                "For that, start the server yourself, and name it as vllm/NAME@URL."
            )
        if not re.fullmatch(r"[a-z][\w.]*", key):
            raise InputError(f"{key!r} is not the name of a server option, such as max_num_seqs.")
        try:
            json.dumps(value)
        except (TypeError, ValueError):
            raise InputError(f"The server option {key} must be a JSON value.") from None
    return options


def provider_address() -> str:
    """Return the address of the user's own provider, to which `$OPENAI_API_KEY` belongs."""
    return os.environ.get("OPENAI_BASE_URL") or OPENAI


def key_variable_for(address: str, named: str | None) -> str | None:
    """Return the variable whose key goes to `address`: the one `named`, or the provider's own."""
    return named or (PROVIDER_KEY if is_provider(address) else None)


def is_provider(address: str) -> bool:
    """Return whether `address` is the provider's. One host may serve several, so paths count."""
    try:
        return _place(address) == _place(provider_address())
    except ValueError:
        return False


def _place(address: str) -> tuple[object, ...]:
    parts = urllib.parse.urlsplit(address)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.scheme, parts.hostname, port, parts.path.rstrip("/")


def is_at_provider(name: str) -> bool:
    """Return whether a model's name chooses no address, folder or download: `openai/NAME`."""
    return name.startswith("openai/") and split_address(name)[1] is None


def address_of(name: str) -> str | None:
    """Return the address that a model's name is called at, without any secret; None if local."""
    address = split_address(name)[1] or (provider_address() if is_at_provider(name) else None)
    return bare_address(address) if address else None


def as_config(value: Any) -> ModelConfig:
    """Return the settings in a name, a model, a dictionary or a `ModelConfig`."""
    if isinstance(value, ModelConfig):
        return value
    if not isinstance(value, Mapping):
        return ModelConfig(value)
    names = [each.name for each in dataclasses.fields(ModelConfig)]
    refuse_unknown("model setting", value, names)
    return ModelConfig(**{"model": None, **value})


def split_address(text: str) -> tuple[str, str | None]:
    """Return the name and the address in `NAME@URL`. The address is None if there is none."""
    match = re.search(r"@(?=\w+://|[\w.-]+:\d)", text)
    return (text[: match.start()], text[match.end() :]) if match else (text, None)
