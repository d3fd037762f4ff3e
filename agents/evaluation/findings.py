"""An evaluation's sentences: what was found, and what to keep in mind."""

from collections import Counter
from typing import Any

from ...core.records import JsonObject
from ...core.report.numbers import percent, plural, with_interval
from ...models.config import is_sampled

FEWEST_NATIVE_TASKS = 30  # the corrected score's coverage was measured from here up


def headline(report: JsonObject) -> str:
    """Return the sentence that gives the best agent's score."""
    best = max(report["agents"], key=lambda agent: agent["rates"]["success"]["value"] or 0)
    rates, name = best["rates"], best["name"]
    tasks = plural(rates["success"]["tasks"], "task")
    if rates["success"]["value"] is None:
        benchmarks = best["benchmarks"].items()
        lacking = ", ".join(key for key, each in benchmarks if each["steps"]["value"] is None)
        return f"No native episode of {lacking} was finished, so there is no overall score."
    score = with_interval(rates["success"])
    if len(report["agents"]) > 1:
        line = f"The highest native score is {name}'s: {score} over {tasks}"
    else:
        line = f"{name} scores {score} natively over {tasks}"
    if idle := rates.get("do_nothing"):
        line += f", where doing nothing scores {percent(idle['value'])}"
    if twin := rates.get("twin_judged_success") or rates.get("twin_success"):
        line += f"; the twin would have reported {percent(twin['value'])}"
    if failed := sum(best["failures"].values()):
        return f"{line}. That leaves out {plural(failed, 'episode')} cut short by failed calls."
    return f"{line}."


def notes(report: JsonObject, config: dict[str, Any]) -> list[str]:
    """Return what a reader of the scores should keep in mind."""
    benchmarks, agents = config["benchmarks"], config["agents"].values()
    lines = [
        f"{name}'s tasks are the {each['data']['source']}."
        for name, each in benchmarks.items()
        if each["data"]["embedded"]
    ]
    if len(benchmarks) > 1:
        lines.append("In an average over benchmarks, each weighs the same.")
    models = [agent["model"] for agent in agents if "model" in agent]
    greedy = [m for m in models if not is_sampled(m["temperature"], m["extra"])]
    dropped = report["usage"].get("dropped", {})
    if greedy and config["rollouts"] > 1 and "temperature" not in dropped.get("agent", ()):
        lines.append(
            "At temperature 0 an agent repeats its first rollout, so Pass@k says nothing new. "
            "Set --model-temperature."
        )
    if config["rollouts"] > 1 and any(each["is_foreign"] for each in benchmarks.values()):
        lines.append(
            "A task fixes your environment's seed, so its rollouts share the environment's luck."
        )
    if config["simulator"]:
        lines.append(
            "Only the native score is the agent's. The replay sends the twin episode's actions to "
            "native unchanged."
        )
        if any(b["knowledge"] == "blind" or b["partly_informed"] for b in benchmarks.values()):
            lines.append(
                "A twin that is not told the whole hidden state makes up another world, so there a "
                "low replay score or a phantom win need not be its fault."
            )
        unlisted = not all(each["lists_admissible"] for each in benchmarks.values())
        if unlisted and any(agent.get("admissible") for agent in agents):
            lines.append(
                "The agent saw admissible actions natively but not in the twin. "
                "Add --simulate-admissible to compare like with like."
            )
    if (config["native_tasks"] or FEWEST_NATIVE_TASKS) < FEWEST_NATIVE_TASKS:
        lines.append(f"With under {FEWEST_NATIVE_TASKS} native tasks, a corrected score is rough.")
    if len(report["differences"]) > 1:
        lines.append("Each difference's interval holds by itself, not for all pairs at once.")
    failures = sum((Counter(agent["failures"]) for agent in report["agents"]), Counter())
    verdicts = sum((Counter(agent["verdicts"]) for agent in report["agents"]), Counter())
    if failures:
        kinds = ", ".join(f"{count} {kind}" for kind, count in failures.items())
        lines.append(
            f"Some episodes were cut short ({kinds}). They are neither wins nor losses, and widen "
            "the intervals."
        )
    if missing := verdicts.total() - verdicts["read"]:
        lines.append(
            f"Of {plural(verdicts.total(), 'verdict')} asked for, {missing} are missing "
            f"({verdicts['abstained']} unreadable). They count for neither side."
        )
    return lines
