"""A role's server settings, as vLLM's arguments and environment."""

import importlib.util
import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import InputError, MissingExtra
from ..config import ModelConfig, gpu_ids, server_options

PYTHON_VARIABLE = "TWINGYM_VLLM_PYTHON"
LOOPBACK = "127.0.0.1"

# `vllm serve` starts an API process for each copy of the model, and only one would get an adapter.
_MODULE = "vllm.entrypoints.launchers.api_server.entry"
# With these, vLLM's workers would try to join the trainer's process group.
_LAUNCHERS = re.compile(
    r"(LOCAL_|GROUP_|ROLE_|NODE_)?(RANK|WORLD_SIZE)|ROLE_NAME|MASTER_(ADDR|PORT)"
    r"|(TORCHELASTIC|ACCELERATE|FSDP)_\w+"
)


class Launch(NamedTuple):
    """What decides a server, apart from its port. Roles with equal launches share one."""

    python: str
    model: str
    arguments: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]

    def command(self, port: int) -> list[str]:
        where = [f"--host={LOOPBACK}", f"--port={port}"]
        return [self.python, "-m", _MODULE, *self.arguments, *where]

    def environment(self, key: str) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if not _LAUNCHERS.fullmatch(name)}
        return kept | {
            # vLLM compiles kernels with tools that lie beside its Python.
            "PATH": os.pathsep.join([os.path.dirname(self.python), *os.get_exec_path()]),
            "PYTHONSAFEPATH": "1",
            "PYTHONUNBUFFERED": "1",
            "VLLM_API_KEY": key,
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_DO_NOT_TRACK": "1",
            "VLLM_HOST_IP": LOOPBACK,
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            # By default it drops an idle connection just when the client would reuse it.
            "VLLM_HTTP_TIMEOUT_KEEP_ALIVE": "60",
            **dict(self.variables),
        }


def plan_launch(
    config: ModelConfig,
    options: Mapping[str, Any] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Launch:
    """Plan a role's server. `options` say what to load and how, unless its own override them."""
    name, gpus = config.name.partition("/")[2], gpu_ids(config.gpus)
    parallel = config.tensor_parallel or len(gpus) or 1
    chosen = {
        "generation_config": "vllm",  # or else the model's own top-p and penalties apply unseen
        "disable_uvicorn_access_log": True,
        "data_parallel_size": len(gpus) // parallel if len(gpus) > parallel else None,
        **(options or {"model": model_source(name)}),
        **server_options(config.server_options),
        "served_model_name": name,
        "tensor_parallel_size": parallel,
        "max_model_len": config.context_length,
        "gpu_memory_utilization": config.memory_share,
    }
    arguments = tuple(part for key in sorted(chosen) for part in _as_arguments(key, chosen[key]))
    devices = {"CUDA_VISIBLE_DEVICES": ",".join(gpus)} if gpus else {}
    return Launch(
        _python(), name, arguments, tuple(sorted({**(variables or {}), **devices}.items()))
    )


def model_source(name: str) -> str:
    """A folder's full path, or else the name on Hugging Face."""
    folder = Path(os.path.expanduser(name))
    if folder.is_dir():
        return str(folder.resolve())
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.:-]*)?", name):
        raise InputError(f"{name} is neither a folder nor a Hugging Face name such as ORG/NAME.")
    return name


def _as_arguments(key: str, value: Any) -> list[str]:
    name, dot, inner = key.partition(".")
    flag = name.replace("_", "-") + dot + inner
    if value is None:
        return []
    if isinstance(value, bool) and not dot:
        return [f"--{'' if value else 'no-'}{flag}"]
    values = value if isinstance(value, list | tuple) else [value]
    return [f"--{flag}", *(each if isinstance(each, str) else json.dumps(each) for each in values)]


def _python() -> str:
    if os.name != "posix":
        raise InputError("vLLM does not run on Windows. Name a server as vllm/NAME@URL.")
    if named := os.environ.get(PYTHON_VARIABLE, "").strip():
        if found := shutil.which(os.path.expanduser(named)):
            return os.path.abspath(found)  # not resolved: a link would lead out of its environment
        raise InputError(f"${PYTHON_VARIABLE} is {named}, which is not a program. Name a Python.")
    if importlib.util.find_spec("vllm") is None:
        raise MissingExtra(
            "vllm/NAME starts a server, which needs the package vllm. Run `pip install vllm`, or "
            f"set ${PYTHON_VARIABLE} to a Python that has it. To use one that `vllm serve` "
            "started, name it as vllm/NAME@URL."
        )
    return sys.executable
