"""Copies of a run's metrics for TensorBoard and Weights & Biases. metrics.jsonl is the record."""

import contextlib
import importlib
import importlib.util
import logging
import math
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...core.errors import InputError, MissingExtra, unknown
from ...core.files import parse_json, write_json

_log = logging.getLogger(__name__)


class _TensorBoard:
    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        self._folder = folder / "tensorboard"
        self._open = importlib.import_module("torch.utils.tensorboard").SummaryWriter
        self._writer: Any = None

    def log(self, update: int, numbers: Mapping[str, float]) -> None:
        # Readers drop what an earlier attempt wrote from `purge_step` on.
        self._writer = self._writer or self._open(str(self._folder), purge_step=update)
        for name, number in numbers.items():
            self._writer.add_scalar(name, number, update)
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class _WandB:
    """W&B cannot forget a step, so updates that an earlier attempt sent are not sent again."""

    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        wandb = importlib.import_module("wandb")
        self._path = folder / "wandb.json"
        self._state = {"id": uuid.uuid4().hex[:12], "sent": -1}
        if self._path.exists():
            self._state = parse_json(self._path.read_text("utf-8"), str(self._path))
        self._pending: int | None = None
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "twingym"),
            name=os.environ.get("WANDB_NAME", folder.resolve().name),
            id=self._state["id"],
            resume="allow",
            reinit="create_new",  # the caller may have a run of its own
            dir=folder,
            config=dict(config),
            settings=wandb.Settings(console="off"),
        )
        write_json(self._path, self._state)

    def log(self, update: int, numbers: Mapping[str, float]) -> None:
        if update > self._state["sent"]:
            # W&B holds a step back until a later one comes, since more may be logged for it.
            self._run.log(dict(numbers), step=update)
            if update != self._pending:
                self._mark_sent()
            self._pending = update

    def close(self) -> None:
        self._run.finish()
        self._mark_sent()

    def _mark_sent(self) -> None:
        if self._pending is not None:
            self._state["sent"] = self._pending
            write_json(self._path, self._state)


_KINDS = {"tensorboard": _TensorBoard, "wandb": _WandB}


class Trackers:
    """The trackers that still work."""

    def __init__(self, trackers: Mapping[str, _TensorBoard | _WandB]) -> None:
        self._working = dict(trackers)

    def log(self, update: int, numbers: Mapping[str, Any]) -> None:
        """Updates must not decrease. Whatever is not a finite number is left out."""
        kept = {
            name: float(value)
            for name, value in numbers.items()
            if isinstance(value, int | float) and math.isfinite(value)
        }
        for name, tracker in list(self._working.items()):
            try:
                tracker.log(update, kept)
            except Exception as error:
                _log.warning("%s failed, and training goes on without it: %s", name, _told(error))
                del self._working[name]


@contextlib.contextmanager
def open_trackers(
    names: Iterable[str], folder: Path, config: Mapping[str, Any]
) -> Iterator[Trackers]:
    """Start the named trackers.

    One that cannot start is refused. One that fails later is dropped, with a warning.
    """
    with contextlib.ExitStack() as resources:
        trackers = {}
        for name in require_trackers(names):
            try:
                trackers[name] = _KINDS[name](folder, config)
            except Exception as error:
                raise InputError(
                    f"Cannot start {name}. Set it up, or train without it. It said: {_told(error)}"
                ) from None
            resources.callback(_close, name, trackers[name])
        yield Trackers(trackers)


def require_trackers(names: Iterable[str]) -> list[str]:
    """The distinct names, if each is known and installed. Imports nothing, so call it early."""
    distinct = list(dict.fromkeys(name.lower() for name in names))
    for name in distinct:
        if name not in _KINDS:
            raise unknown("tracker", name, _KINDS)
        # A folder of logs called wandb/ would be found too, but has no origin.
        if not (found := importlib.util.find_spec(name)) or not found.origin:
            raise MissingExtra(f"Tracking needs the package {name}. Run: pip install {name}")
    return distinct


def _close(name: str, tracker: _TensorBoard | _WandB) -> None:
    try:
        tracker.close()
    except Exception as error:
        _log.warning("%s may lack the last updates: %s", name, _told(error))


def _told(error: Exception) -> str:
    key = os.environ.get("WANDB_API_KEY")
    return str(error).replace(key, "[key]") if key else str(error)
