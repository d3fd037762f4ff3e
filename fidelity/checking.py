"""`check`: one plan for each simulator, the folder that they share, and what was required."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.runs import Run, default_folder, inner_folder, slug
from ..models.budget import Budget
from .config import CheckConfig
from .cost import Cost
from .plan import Plan
from .requirements import Gates, unmet_conditions
from .result import CheckResult, write_comparison
from .subject import Subject


def check(env: Any = None, **settings: Any) -> CheckResult:
    """Measure a twin against native, and write a run folder.

    See docs/how-to/check-a-twin.md for `settings`.

    A spent budget, an outage or Ctrl-C gives a result with `complete` false; the same call resumes.
    """
    chosen = CheckConfig.read({"env": env} | settings)
    with _prepare(chosen) as plans:
        if len(plans) == 1:
            folder = chosen.out or _default_folder(plans)
            report, _ = plans[0].carry_out(
                folder.expanduser(), Budget(chosen.call_budget, chosen.token_budget)
            )
        else:
            folder, report = _compare(chosen, plans)
    result = CheckResult.of(folder.expanduser(), report)
    gates = [Gates(plan.config["gates"], plan.unmeasured_gates) for plan in plans]
    unmet, resumed = unmet_conditions(chosen.require, report, gates), any(p.resumed for p in plans)
    return dataclasses.replace(result, unmet=tuple(unmet), why_unmet=unmet, resumed=resumed)


def estimate_check(env: Any = None, **settings: Any) -> Cost:
    """What `check` would spend with the same arguments. It calls no model and writes nothing."""
    with _prepare(CheckConfig.read({"env": env} | settings | {"cache": None})) as plans:
        costs = [plan.cost() for plan in plans]
    totals = {
        name: sum(getattr(cost, name) for cost in costs)
        for name in ("calls", "prompt_tokens", "completion_tokens")
    }
    return dataclasses.replace(costs[0], **totals)


@contextlib.contextmanager
def _prepare(settings: CheckConfig) -> Iterator[list[Plan]]:
    simulators = (
        settings.simulator if isinstance(settings.simulator, list | tuple) else [settings.simulator]
    )
    if not simulators:
        raise InputError("The list of simulators is empty.")
    with contextlib.ExitStack() as resources:
        plans: list[Plan] = []
        for simulator in simulators:
            update: dict[str, Any] = {"simulator": simulator}
            if len(simulators) > 1 and settings.tasks is None:
                # Pairing needs the same tasks for all, so there is no early stop.
                with contextlib.closing(Subject(settings.model_copy(update=update))) as subject:
                    update["tasks"] = len(subject.tasks)
            plan = Plan(settings.model_copy(update=update), resources)
            if plans:
                _require_paired(plans[0], plan)
            plans.append(plan)
        yield plans


def _require_paired(first: Plan, second: Plan) -> None:
    names = " and ".join(plan.config["simulator"]["name"] for plan in (first, second))
    if first.tasks != second.tasks:
        raise InputError(
            f"{names} would get different tasks, because a fitted twin leaves out those that it "
            "was fitted on. Choose another --split."
        )
    if first.config.get("actions") != second.config.get("actions"):
        raise InputError(
            f"{names} would get different actions, because only one is told the hidden state. "
            "Give both the same with --actions."
        )


def _compare(settings: CheckConfig, plans: list[Plan]) -> tuple[Path, dict[str, Any]]:
    folder = (settings.out or _default_folder(plans)).expanduser()
    names = [f"{n}-{slug(plan.config['simulator']['name'])}" for n, plan in enumerate(plans, 1)]
    config, runs = {"runs": names}, {}
    budget = Budget(settings.call_budget, settings.token_budget)
    origins = {
        kind: {
            f"{key} in {name}": value
            for name, plan in zip(names, plans, strict=True)
            for key, value in plan.limits[kind].items()
        }
        for kind in ("addresses", "servers", "code")
    }
    with Run(folder, "check", config, origins):
        for name, plan in zip(names, plans, strict=True):
            runs[name] = plan.carry_out(inner_folder(folder, name), budget, is_part=True)
            if runs[name][0]["stopped"]:
                break
        return folder, write_comparison(folder, config, runs)


def _default_folder(plans: list[Plan]) -> Path:
    identity = [(plan.config, [caller.address for caller in plan.callers]) for plan in plans]
    return default_folder("check", plans[0].config["env"] or "log", identity)
