"""Trains agents, natively or in a twin, and evaluates them natively."""

import importlib
from typing import TYPE_CHECKING, Any

from ..driver.reports import redraw
from .fitting.command import FitResult, fit
from .grids.comparing.command import CompareResult, compare
from .grids.transferring.command import TransferResult, transfer
from .reporting.result import TrainResult
from .rows import Rollout, Row
from .teachers.context import Context
from .training import train

if TYPE_CHECKING:
    from .batch import Batch, Tokens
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

_WITH_TORCH = {"Batch": ".batch", "Tokens": ".batch", "Method": ".methods.base"}


def __getattr__(name: str) -> Any:
    if name not in _WITH_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_WITH_TORCH[name], __name__), name)
