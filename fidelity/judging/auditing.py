"""`audit_judge`: a live audit on native episodes, or one of recorded verdicts."""

import contextlib
from collections.abc import Callable
from typing import Any, Unpack

from ...agents.env_pair import open_env_pair, seeded_tasks
from ...agents.factory import open_players
from ...agents.running import Planned, run_planned
from ...core.errors import InputError
from ...core.hashing import digest
from ...driver.executors import Work
from ...envs.policies import available_sources
from ...envs.transcripts.reading import is_transcript
from ...simulators.judges.cases import OUTCOME_KINDS
from .logs import read_verdicts
from .result import JudgeResult, write_reports
from .settings import DEFAULT_TASKS, JudgeAuditConfig, JudgeKeywords
from .transcripts import plan_transcripts
from .trials import AuditRecord, TaskAudit


def audit_judge(env: Any = None, **settings: Unpack[JudgeKeywords]) -> JudgeResult:
    """Measure how often a judge disagrees with the truth, and write a run folder.

    Args:
        env: A benchmark's name, or your own environment. A log needs none.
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
    return run_planned("judge", chosen, _plan, write_reports)


def _holds_verdicts(settings: JudgeAuditConfig) -> bool:
    assert settings.log
    with contextlib.suppress(InputError):
        return bool(read_verdicts(settings.log, settings.columns))
    return False


def _plan(settings: JudgeAuditConfig, resources: contextlib.ExitStack) -> Planned:
    if settings.log and settings.judge is not None:
        if not is_transcript(settings.log) and _holds_verdicts(settings):
            raise InputError(
                f"{settings.log} holds verdicts already. --judge is for transcripts, so omit it."
            )
        return plan_transcripts(settings, resources)
    if settings.log:
        if not settings.columns and is_transcript(settings.log):
            raise InputError(
                f"{settings.log} holds transcripts. Name the model that is to judge them with "
                "--judge MODEL."
            )
        records = read_verdicts(settings.log, settings.columns)
        judges = [{"name": "log", "hash": digest(records)}]
        config = {"env": None, "data": None, "judges": judges, "threshold": settings.threshold}
        return "log", Work(lambda record, _: record, config), [[record] for record in records]
    env_pair = open_env_pair(settings, resources)
    native = env_pair.native
    if len({judge.name for judge in env_pair.judges}) < len(env_pair.judges):
        raise InputError("The two judges have the same name. Give two different models.")
    defaults = tuple(source for source in available_sources(native) if source != "searching")
    players = open_players(settings.each_agent(defaults), settings.twin_settings.open_cache())
    plans = set(settings.judge_kinds) - set(OUTCOME_KINDS)
    if plans and not env_pair.parts.actions.expert_action:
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
        "threshold": settings.threshold,
    }

    def audit(task: str, on_step: Callable[[], None]) -> AuditRecord:
        return TaskAudit(env_pair, settings, task, on_step).run(players)

    callers = [caller for part in (env_pair, *players) for caller in part.callers]
    return env_pair.name, Work(audit, config, callers), [[task] for task in tasks]
