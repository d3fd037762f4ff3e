"""Writes any command's reports again from its records."""

import os
import pkgutil
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.plugins import REPORT_WRITERS
from ..core.runs import read_manifest


def redraw(folder: str | os.PathLike[str]) -> Any:
    """Write a run's reports again, from its records alone. No model is called.

    Args:
        folder: The run folder of any command.

    Returns:
        What that command returned, such as a `CheckResult` or a `TrainResult`.

    Example:
        >>> result = check("Maze", simulator="native", tasks=2, out="run")
        >>> redraw("run").verdict == result.verdict
        True
    """
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    command = str(manifest["command"])
    if command not in REPORT_WRITERS:
        raise InputError(f"{folder} holds a {command!r} run. Upgrade twingym to open it.")
    return pkgutil.resolve_name(REPORT_WRITERS[command])(folder, manifest["config"])
