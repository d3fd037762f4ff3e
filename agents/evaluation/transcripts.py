"""Stored episodes and verdicts, as the episode browser shows them."""

import itertools
from typing import Any

from ...core.records import JsonObject
from .measures import EvalRecord, is_phantom


def verdict_view(verdict: JsonObject, judge: str = "") -> dict[str, Any]:
    """Return a stored verdict as one of the browser's model calls."""
    scores = ", ".join(map(str, verdict["scores"] or ())) or verdict["failure"]
    at = f" at step {verdict['step']}" if verdict.get("step") else ""
    label = f"{judge} {verdict['kind']}{at}: {scores}".strip()
    return {"label": label, "prompt": verdict["prompt"], "reply": verdict["reply"]}


def episode_view(record: EvalRecord) -> dict[str, Any]:
    """Return a stored episode for the browser, with its native replay beside it."""
    replay = record.get("replay")
    outcome = record["failure"] or ("win" if record["success"] else "loss")
    tags = {name: record.get(name) for name in ("benchmark", "agent", "mode", "type")}
    steps = [_step_view(step) for step in record["steps"]]
    verdicts = [verdict_view(verdict, "judge,") for verdict in record["verdicts"]]
    if replay:
        outcome = "phantom win" if is_phantom(record) else outcome
        verdicts += [verdict_view(each, "judge of the replay,") for each in replay["verdicts"]]
        for view, native in itertools.zip_longest(steps, replay["steps"][: len(steps)]):
            view["beside"] = native["observation"] if native else "(the episode had ended)"
    return {
        "task": record["task"],
        "tags": {name: tag for name, tag in tags.items() if tag} | {"outcome": outcome},
        "opening": record["opening"],
        "steps": steps,
        "calls": verdicts,
    }


def _step_view(step: JsonObject) -> dict[str, Any]:
    flags = {
        "refused": step["refused"],
        "malformed reply": not step["well_formed"],
        f"reward {step['reward']:g}": step["reward"],
    }
    calls = [
        {"label": role, "prompt": call["prompt"], "reply": _with_reasoning(call)}
        for role in ("planner", "agent", "simulator")
        if (call := step.get(role))
    ]
    view = {"action": step["action"], "observation": step["observation"], "calls": calls}
    return view | {"notes": [name for name, holds in flags.items() if holds]}


def _with_reasoning(call: JsonObject) -> str:
    reasoning = f"<think>{call['reasoning']}</think>\n" if call.get("reasoning") else ""
    return reasoning + call["reply"]
