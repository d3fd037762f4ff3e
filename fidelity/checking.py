"""`check`, its dry run, and the reading of its sheet."""

import contextlib
import os
from pathlib import Path
from typing import Any, Unpack

from ..core.errors import InputError
from ..core.runs import read_manifest
from .build import open_setups
from .config import CheckConfig, CheckKeywords
from .cost import Cost, estimate_cost
from .reporting.result import CheckResult, write_reports
from .runner import CheckRunner


def check(env: Any = None, **settings: Unpack[CheckKeywords]) -> CheckResult:
    """Measure how far a twin disagrees with its native environment, and write a run folder.

    Args:
        env: A benchmark's name, a Gymnasium id, a function that makes an environment, or an
            instance. A log with a `native` column needs none.
        **settings: The flags of `twingym check`, with underscores for hyphens. `simulator` may be
            a list, to compare several. `progress=True` shows a progress bar.

    Returns:
        The verdict, rates and exploits. After a spent budget, an outage or Ctrl-C, its `complete`
        is false, and the same call resumes the run.

    Example:
        >>> check("Maze", simulator="reference/mixed:0.5").verdict
        'unfaithful'
    """
    with contextlib.ExitStack() as resources:
        config = CheckConfig.read({"env": env, **settings})
        return CheckRunner(open_setups(config, resources)).run()


def estimate_check(env: Any = None, **settings: Unpack[CheckKeywords]) -> Cost:
    """Estimate what a check would spend. It calls no model and writes nothing.

    Args:
        env: As for `check`.
        **settings: As for `check`.

    Returns:
        The calls and tokens of all the simulators together, if the check ran to its last task.

    Example:
        >>> estimate_check("Maze", simulator="native", tasks=5).calls
        0
    """
    with contextlib.ExitStack() as resources:
        config = CheckConfig.read({"env": env, **settings, "cache": None})
        return estimate_cost(open_setups(config, resources))


def label_check(
    sheet: str | os.PathLike[str], folder: str | os.PathLike[str] | None = None
) -> CheckResult:
    """Add a filled-in sheet to its check, and give the verdict again. It calls no model.

    Args:
        sheet: The check's `sheet.csv`, or a copy of it, with yes or no in its `same` column.
        folder: The check's run folder. By default it is the folder that holds the sheet.

    Returns:
        The check's result, with the rates and the verdict that the labels give.

    Example:
        >>> label_check("labelled.csv", "runs/my-check").verdict
    """
    path = Path(sheet).expanduser()
    run = Path(folder).expanduser() if folder else path.parent
    manifest = read_manifest(run) if (run / "run.json").exists() else {}
    if manifest.get("command") != "check" or "runs" in manifest["config"]:
        raise InputError(f"{run} holds no check of one twin. Name the sheet's run with --out.")
    return CheckResult.of(run, write_reports(run, manifest["config"], sheet=path).report)
