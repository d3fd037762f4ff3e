"""`audit_references`: plays the episodes, replays their turns, and writes the reports."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from ....agents.env_pair import EnvPair, seeded_tasks
from ....agents.factory import Player, open_players
from ....agents.origins import limits
from ....agents.playing import play_with
from ....core.errors import InputError
from ....core.hashing import digest
from ....core.records import JsonObject
from ....core.report.page import write_html
from ....core.runs import default_folder
from ....core.stats.estimates import Estimate
from ....driver.executors import Work
from ....driver.jobs import run_jobs, summarised
from ....driver.runs import open_run
from ....simulators.factory import build_twin, open_native
from ....simulators.twin_env import TwinEnv
from ...teachers.paths import Paths
from ...teachers.references import read_references, require_some
from ..settings import ReplayAuditConfig, ReplayAuditKeywords
from . import tables
from .replays import audit_turns
from .summary import COMMAND, Summary, episode_view


@dataclass(frozen=True)
class ReplayAuditResult:
    """What `audit_references` returns.

    Attributes:
        tasks: How many tasks were played.
        passed: How many of the replays won natively.
        replays: How many replays began at a turn that the state matcher had matched.
        rates: The means over tasks: `matched`, `passed`, `passed_without_limit` and `reward`.
        complete: False if the run stopped early. The same call resumes it.
        folder: The run folder.
        report: The content of `report.json`.
        resumed: Whether the folder held an earlier attempt.

    Example:
        >>> result = audit_references("Maze", tasks=3)
        >>> result.passed <= result.replays
        True
    """

    tasks: int
    passed: int
    replays: int
    rates: dict[str, Estimate]
    complete: bool
    folder: Path
    report: dict[str, Any] = dataclasses.field(repr=False)
    resumed: bool = False


def audit_references(env: Any = None, **settings: Unpack[ReplayAuditKeywords]) -> ReplayAuditResult:
    """Test SMRC-SD's matcher: from each matched turn, play the rest of the reference natively.

    A spent budget, an outage or Ctrl-C gives a result with `complete` false, and the same
    call resumes.

    Args:
        env: One benchmark that has a state signature.
        **settings: The flags of `twingym replay-audit`, with underscores.

    Returns:
        How many of those replays won.

    Raises:
        InputError: If a setting is wrong, or the benchmark has no signature or references.

    Example:
        >>> audit_references("Maze", tasks=3).tasks
        3
    """
    chosen = ReplayAuditConfig.read({"env": env} | settings)
    player, *others = open_players(chosen.each_agent(("noisy",)), chosen.twin_settings.open_cache())
    if others:
        raise InputError("A replay audit takes one agent and one model.")
    own = read_references(chosen.references) if chosen.references else None
    native = open_native(chosen.env, chosen.native_settings, chosen.rules)
    with contextlib.closing(native):
        paths, tasks = Paths(native, own), seeded_tasks(native.tasks, chosen.seed, chosen.tasks)
        paths.require_signature()
        paths.references.require_source()
        if own and chosen.references:
            require_some(own, tasks, chosen.references)
        player.require_fit(native, tasks)
        simulator = chosen.simulator
        twin = None if simulator is None else build_twin(native, simulator, chosen.twin_settings)
        env_pair = EnvPair(native, twin, chosen)
        config = {
            "benchmark": {"name": env_pair.name, "tasks": len(tasks)} | env_pair.describe(),
            "agent": {"name": player.name} | player.describe(),
            "simulator": twin.simulator.name if twin else None,
            "references": digest(own) if own else None,
            "rollouts": chosen.rollouts,
            "seed": chosen.seed,
        }
        callers = [*player.callers, *env_pair.callers]
        changeable = limits(chosen, callers)
        identity = config, changeable["addresses"]
        folder = chosen.out or default_folder(COMMAND, env_pair.name, identity)
        jobs = [[(task, number) for number in range(chosen.rollouts)] for task in tasks]
        work = functools.partial(_audit_episode, env_pair, player, paths)
        with open_run(folder, COMMAND, config, changeable) as run:
            run_jobs(run, chosen, jobs, Work(work, config, callers))
            return dataclasses.replace(write_reports(run.folder, config), resumed=run.resumed)


def _audit_episode(
    pair: EnvPair, player: Player, paths: Paths, job: tuple[str, int], on_step: Callable[[], None]
) -> JsonObject:
    task, number = job
    env, twin = pair.native.fresh(), pair.twin
    if twin:
        env = TwinEnv(env, twin.simulator, twin.informed, twin.lists_admissible)
    played = play_with(player, pair.native, env, task, pair.seed(task, number), on_step)
    reference, episode = paths.references.get(task), played.episode
    return played.as_record() | {
        "task": task,
        "rollout": number,
        "reference": reference.actions if reference else None,
        "reference_fault": paths.references.fault(task),
        "turns": [] if episode.failure else audit_turns(pair.native, paths, episode),
    }


def write_reports(folder: Path, config: dict[str, Any]) -> ReplayAuditResult:
    """Write the run's reports from its records, and return its result."""
    report, data = summarised(folder, Summary(config), episode_view)
    template = Path(__file__).parents[1] / "diagnostic.jinja"
    write_html(folder / "report.html", template, data, report=report, tables=tables, browses=True)
    rates = {name: Estimate(**rate) for name, rate in report["rates"].items()}
    tasks, own, complete = report["tasks"], report["replays"]["state"], report["complete"]
    return ReplayAuditResult(tasks, own["passed"], own["total"], rates, complete, folder, report)
