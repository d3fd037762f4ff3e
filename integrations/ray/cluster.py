"""The connection to a cluster, and what a worker must share with the command's process."""

import contextlib
import io
import logging
import os
import socket
import sys
import urllib.parse
from typing import Any, NamedTuple

import ray
import ray.cloudpickle
import ray.exceptions
from ray.cloudpickle.cloudpickle import CloudPickler

from ...core.errors import InputError
from ...models.caller import StandIn
from ...models.protocol import Model

TRIES = 4  # of a job whose worker is lost
PATIENCE = 600.0  # seconds for a cluster to make room for a first worker

_joined: set[str] = set()


def connect(address: str) -> None:
    """Join the cluster at `address`.

    The connection stays open, as Ray's does: threads may outlive an interrupted command.
    """
    if ray.is_initialized():
        if address and address not in {*_joined, ray.get_runtime_context().gcs_address}:
            raise InputError(
                f"This process is connected to another Ray cluster than {address}. "
                "Call ray.shutdown() first, or use --executor ray."
            )
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    _require_listening(address or os.environ.get("RAY_ADDRESS", ""))
    try:
        ray.init(address or None, include_dashboard=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster: {error}") from None
    _joined.clear()
    _joined.add(address)


def _require_listening(address: str) -> None:
    """Raise `InputError` unless something listens there.

    Ray itself would try a wrong address for minutes.
    """
    if address in ("", "auto", "local"):
        return
    try:
        parts = urllib.parse.urlsplit(address if "//" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("it is not HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), timeout=8).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Ray cluster at {address} ({error}). "
            "Give the address that `ray start --head` printed."
        ) from None


class Parcel(NamedTuple):
    """A value, with the folder and import path in which its names and paths make sense."""

    pickled: bytes
    folder: str
    import_path: list[str]

    @classmethod
    def of(cls, value: Any, with_models: bool) -> "Parcel":
        file = io.BytesIO()
        try:
            (CloudPickler if with_models else _WithoutModels)(file).dump(value)
        except Exception as error:  # whatever an object's own __reduce__ raises
            raise InputError(
                f"A setting cannot be sent to Ray's workers ({error}). Name it instead, as in "
                "module:Name-v0 or module:function."
            ) from None
        return cls(file.getvalue(), os.getcwd(), [os.path.abspath(path) for path in sys.path])

    def open(self) -> Any:
        with contextlib.suppress(OSError):  # a run with no files of its own needs no shared disk
            os.chdir(self.folder)
        sys.path += [path for path in self.import_path if path not in sys.path]
        try:
            return ray.cloudpickle.loads(self.pickled)
        except (ImportError, AttributeError) as error:
            raise InputError(f"{error}. Install it on every node.") from None


class _WithoutModels(CloudPickler):
    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, type) and hasattr(obj, "generate") and isinstance(obj, Model):
            return StandIn, (obj.name,)
        return super().reducer_override(obj)


def on_this_node(problem: object) -> str:
    return f"On the Ray node {socket.gethostname()}: {problem}"
