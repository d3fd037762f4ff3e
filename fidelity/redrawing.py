"""Writes the reports of a check, an evaluation or a judge's audit again."""

import os
from pathlib import Path

from ..agents.evaluation import evaluating
from ..core.errors import InputError
from ..core.runs import read_manifest
from .judging import result as judging
from .result import CheckResult, redraw_check

_WRITERS = {"check": redraw_check, "eval": evaluating.write_reports, "judge": judging.write_reports}


def redraw(
    folder: str | os.PathLike[str],
) -> CheckResult | evaluating.EvalResult | judging.JudgeResult:
    """Derive a run's reports from its records alone."""
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    if manifest["command"] not in _WRITERS:
        raise InputError(
            f"{folder} holds a {manifest['command']!r} run. twingym.train.redraw opens those of "
            "training. For any other, upgrade twingym."
        )
    return _WRITERS[manifest["command"]](folder, manifest["config"])
