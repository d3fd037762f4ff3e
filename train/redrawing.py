"""Writes any run's reports again."""

import os
from pathlib import Path
from typing import Any

from ..core.runs import read_manifest
from .fitting import command as fitting
from .grids.comparing import command as comparing
from .grids.transferring import command as transferring
from .reporting import result


def redraw(folder: str | os.PathLike[str]) -> Any:
    """Derive a run's reports from its records alone, and return its command's result."""
    from .. import fidelity
    from .diagnostics.replay_audit import auditing
    from .diagnostics.rescoring import running

    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    own = {
        "train": result,
        "fit": fitting,
        "compare": comparing,
        "transfer": transferring,
        "replay-audit": auditing,
        "rescore": running,
    }.get(manifest["command"])
    return own.write_reports(folder, manifest["config"]) if own else fidelity.redraw(folder)
