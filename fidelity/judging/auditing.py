"""`audit_judge`: a live audit on native episodes, or one of recorded verdicts."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from ...agents.env_pair import EnvPair, seeded_tasks
from ...agents.factory import open_players
from ...agents.origins import limits
from ...core.errors import InputError
from ...core.hashing import digest
from ...core.runs import default_folder
from ...driver.executors import Work
from ...driver.jobs import run_jobs
from ...driver.runs import open_run
from ...envs.policies import available_sources
from ...simulators.factory import open_native
from ...simulators.judges.cases import OUTCOME_KINDS
from .logs import read_verdicts
from .result import JudgeResult, write_reports
from .settings import DEFAULT_TASKS, JudgeAuditConfig, JudgeKeywords
from .trials import AuditRecord, TaskAudit


def audit_judge(env: Any = None, **settings: Unpack[JudgeKeywords]) -> JudgeResult:
    """Measure how often a judge disagrees with the truth, and write a run folder.

    Args:
        env: A benchmark's name, or your own environment. A log of verdicts needs none.
        **settings: The flags of `twingym judge`, with underscores for hyphens. `judge` may be a
            list of two.

    Returns:
        The judge's errors and biases. After a spent budget, an outage or Ctrl-C, its `complete`
        is false, and the same call resumes the run.

    Example:
        >>> audit_judge("Maze", judge="reference/exact", tasks=5).rates["false_accept"].value
        0.0
    """
    chosen = JudgeAuditConfig.read({"env": env, **settings})
    with contextlib.ExitStack() as resources:
        work, jobs = _plan(chosen, resources)
        config = work.identity | {"threshold": chosen.threshold}
        changeable = limits(chosen, work.callers)
        identity = config, changeable["addresses"]
        folder = chosen.out or default_folder("judge", config["env"] or "log", identity)
        with open_run(folder, "judge", config, changeable) as run:
            run_jobs(run, chosen, [[job] for job in jobs], work, _rebuild, chosen.executor)
            return dataclasses.replace(write_reports(run.folder, config), resumed=run.resumed)


def _plan(
    settings: JudgeAuditConfig, resources: contextlib.ExitStack
) -> tuple[Work, Sequence[Any]]:
    if settings.log:
        records = read_verdicts(settings.log, settings.columns)
        config = {"env": None, "data": None, "judges": [{"name": "log", "hash": digest(records)}]}
        return Work(lambda record, _: record, config), records
    native = open_native(settings.env, settings.native_settings, settings.rules)
    resources.callback(native.close)
    env_pair, sources = EnvPair(native, None, settings), available_sources(native)
    if len({judge.name for judge in env_pair.judges}) < len(env_pair.judges):
        raise InputError("The two judges have the same name. Give two different models.")
    defaults = tuple(source for source in sources if source != "searching")
    players = open_players(settings.each_agent(defaults), settings.twin_settings.open_cache())
    plans = set(settings.judge_kinds) - set(OUTCOME_KINDS)
    if plans and not native.benchmark.parts.actions.expert_action:
        raise InputError(f"{env_pair.name} has no expert to write the {min(plans)} judge's plans.")
    tasks = seeded_tasks(native.tasks, settings.seed, settings.tasks)
    tasks = tasks[: settings.tasks or DEFAULT_TASKS]
    for player in players:
        player.require_fit(native, tasks)
    config = env_pair.describe() | {
        "env": env_pair.name,
        "agents": {player.name: player.describe() for player in players},
        "order": [player.name for player in players],
        "judge_kinds": settings.judge_kinds,
        "tests": sorted(set(settings.tests)),
        "tasks": len(tasks),
        "seed": settings.seed,
    }

    def audit(task: str, on_step: Callable[[], None]) -> AuditRecord:
        return TaskAudit(env_pair, settings, task, on_step).run(players)

    callers = [caller for part in (env_pair, *players) for caller in part.callers]
    return Work(audit, config, callers), tasks


def _rebuild(settings: JudgeAuditConfig, resources: contextlib.ExitStack) -> Work:
    return _plan(settings, resources)[0]
