"""`train`: opens a run, trains in it, and writes its reports."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...agents.origins import limits
from ...agents.settings import CommandConfig
from ...core.errors import InputError, Stopped, require_extra
from ...core.own_code import code_digest
from ...core.own_work import remember
from ...core.runs import Run, default_folder
from ...models.budget import Budget
from ...models.call_log import CallLog
from ...models.config import as_config
from ..data.checkpoints import Checkpoints, remove
from ..loop.trackers import open_trackers, require_trackers
from ..policy import launch
from ..policy.source import TINY, Source, find_source, is_tiny
from ..reporting.result import TrainResult, write_reports
from ..rollouts.context import TrainContext
from ..settings import CHANGEABLE, TINY_ONLY, TrainConfig

if TYPE_CHECKING:
    from ..distributed.team import Team
    from ..loop.resolving import Resolved

INTERRUPTED = "It was interrupted."
_DESCRIBED_APART = "method options preset held_out skills teacher sampler".split()


def train(env: Any = None, **settings: Any) -> TrainResult:
    """Train a model on one benchmark or a list, and write a run folder. See docs/how-to/train.md.

    An outage, a spent budget, a loss that is not finite or Ctrl-C gives a result with `complete`
    false; the same call resumes. Under `accelerate launch`, call it on every rank: rank 0 does
    the run, the others help it, and all return its result. See docs/how-to/gpus.md.
    """
    require_extra("train", "Training", "torch", "transformers")
    launch.refuse_unsupported()
    from ..loop.resolving import resolve

    given = {"env": env} | settings
    if launch.process_count() == 1:
        return _lead(resolve(given), None)
    from ..loop.ranks import run_together

    return run_together(lambda: resolve(given), _lead)


def _lead(resolved: "Resolved", team: "Team | None") -> TrainResult:
    chosen, method = resolved.settings, resolved.method
    require_trackers(chosen.track)
    if chosen.lora_rank:
        require_extra("train", "LoRA", "peft")
    source = None if chosen.model == TINY else find_source(chosen.model)
    with contextlib.ExitStack() as resources:
        course = TrainContext(chosen, resources)
        method.prepare(course)
        config, changeable = describe(resolved, course, source), training_limits(resolved, course)
        label = "-".join([*course.trained, config["method"]])
        folder = chosen.out or default_folder("train", label, (config, changeable["addresses"]))
        folder = folder.expanduser()
        if (done := max(Checkpoints(folder).saved(), default=0)) > chosen.updates:
            raise InputError(f"{folder} has had {done} updates. Raise --updates, or change --out.")
        course.run = run = resources.enter_context(Run(folder, "train", config, changeable))
        remember("train", run.manifest["config"])
        try:
            scope = _attempt(resolved, course, source, resources, team)
        except InputError:
            if (
                not run.resumed
                and not any(run.journal("metrics"))
                and not any(run.journal("calls"))
            ):
                run.discard()  # so that the corrected command may use the same folder
                remove(folder / "start")
            raise
        run.journal("scope").append(scope | {"planned": chosen.updates})
        return dataclasses.replace(
            write_reports(folder, run.manifest["config"]), resumed=run.resumed
        )


def _attempt(
    resolved: "Resolved",
    course: TrainContext,
    source: Source | None,
    resources: contextlib.ExitStack,
    team: "Team | None",
) -> dict[str, Any]:
    from ..loop.build import Policy, open_learner
    from ..loop.loop import Loop
    from ..tiny.building import build_tiny

    settings, method, run = resolved.settings, resolved.method, course.run
    budget = Budget(settings.call_budget, settings.token_budget)
    log = CallLog(run.journal("calls"), run.journal("prompts"), budget)
    log.cancel = course.rounds.cancel
    for caller in course.callers:
        caller.log = log
    say = _speaker(settings.progress)
    trackers = resources.enter_context(
        open_trackers(settings.track, run.folder, run.manifest["config"])
    )
    chosen = stopped = None
    try:
        source = source or build_tiny(course, run.folder / "start", say)
        roles = [caller.config for caller in course.callers]
        learner = open_learner(settings, source, method, team, say, roles)
        if not learner.weights.device.is_gpu and not is_tiny(settings.model):
            say("There is no GPU, so this will be slow. --preset smoke tries it on a small scale.")
        policy = Policy(course, learner, resources)
        method.begin(course)
        chosen = Loop(course, method, policy, log, trackers, say).run()
    except (Stopped, KeyboardInterrupt) as stop:
        stopped = str(stop) or INTERRUPTED
    done = max(Checkpoints(run.folder).saved(), default=0)
    return {"updates": done, "chosen": chosen, "stopped": stopped}


def _speaker(shown: bool) -> Callable[[str], None]:
    return lambda line: print(line, file=sys.stderr, flush=True) if shown else None


def training_limits(resolved: "Resolved", course: TrainContext) -> dict[str, Any]:
    """Return what a training run keeps beside its configuration."""
    kept = limits(resolved.settings, course.callers)
    if code := code_digest(resolved.method):
        kept["code"]["method"] = code
    return kept | {name: getattr(resolved.settings, name) for name in CHANGEABLE}


def describe(resolved: "Resolved", course: TrainContext, source: Source | None) -> dict[str, Any]:
    settings, method, identity = resolved
    skipped = {*CommandConfig.model_fields, *CHANGEABLE, *_DESCRIBED_APART}
    skipped |= set(TINY_ONLY if source else ())
    own = [name for name in TrainConfig.model_fields if name not in skipped]
    first = course.env_pairs[course.trained[0]]
    agent = course.agent.own_settings | {"planner": course.planner and course.planner.describe()}
    return identity | {
        "options": method.options.model_dump(mode="json"),
        "method_inputs": method.describe(),
        "weight_meaning": method.weight_meaning,
        "model": {
            "name": source.name if source else TINY,
            "version": source and source.version,
            "is_tiny": is_tiny(settings.model),
        },
        "agent": {"agent": course.agent.agent} | agent,
        "benchmarks": {
            name: env_pair.describe()
            | {
                "held_out": name not in course.trained,
                "splits": {use: split.describe() for use, split in course.splits[name].items()},
            }
            for name, env_pair in course.env_pairs.items()
        },
        "order": list(course.env_pairs),
        "simulator": first.twin and first.twin.simulator.name,
        "judge": first.judges[0].name if first.judges else None,
        "judge_kinds": settings.judge_kinds if first.judges else (),
        "teacher": course.teacher.describe() if "teacher" in method.reads else None,
        "skills": course.skills.digest,
        "sampler": settings.sampler and as_config(settings.sampler).describe(),
        "settings": {name: getattr(settings, name) for name in ("seed", *own)},
    }
