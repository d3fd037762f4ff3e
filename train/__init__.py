"""Trains agents, natively or in a twin, and evaluates them natively."""

import importlib
from typing import TYPE_CHECKING, Any

from ..driver.reports import redraw
from .commands.fit.command import FitResult, fit
from .commands.grids.comparing.command import CompareResult, compare
from .commands.grids.transferring.command import TransferResult, transfer
from .commands.train import train
from .data.rows import Rollout, Row
from .reporting.result import TrainResult
from .teachers.context import Context

if TYPE_CHECKING:
    from .data.batch import Batch, Tokens
    from .methods.base import Method

__all__ = [
    "Batch",
    "CompareResult",
    "Context",
    "FitResult",
    "Method",
    "Rollout",
    "Row",
    "Tokens",
    "TrainResult",
    "TransferResult",
    "compare",
    "fit",
    "redraw",
    "train",
    "transfer",
]

_WITH_TORCH = {"Batch": ".data.batch", "Tokens": ".data.batch", "Method": ".methods.base"}


def __getattr__(name: str) -> Any:
    if name not in _WITH_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_WITH_TORCH[name], __name__), name)
