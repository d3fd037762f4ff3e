"""`check`, and its dry run."""

import contextlib
from typing import Any, Unpack

from .build import open_setups
from .config import CheckConfig, CheckKeywords
from .cost import Cost, estimate_cost
from .reporting.result import CheckResult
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
