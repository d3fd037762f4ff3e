"""Writes a training run's reports from its records alone."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.records import JsonObject
from ...core.runs import FORMAT_VERSION, write_report
from ...core.stats.estimates import Estimate
from ...models.call_log import total_usage
from .divergence import warnings_by_kind
from .findings import headline, notes
from .guards import summarise_guard
from .page import write_page
from .records import Records, total, totals
from .scores import MEASURE, Evaluations, Point, as_estimate

PHANTOM_LIMIT = 200


@dataclass(frozen=True)
class TrainResult:
    """What `train` returns. Each score is success on the test tasks, or None if not measured.

    Attributes:
        before: The native score before training, but after any warm start.
        after: The native score of the chosen checkpoint.
        twin: That checkpoint's score in the twin.
        updates: How many updates have been done and saved.
        model: The folder of the chosen weights, or None if the run did not finish.
        complete: False if the run stopped early. The same call resumes it.
        folder: The run folder.
        report: The content of `report.json`.
        resumed: Whether the folder held an earlier attempt.

    Example:
        >>> result = train("Maze", model="tiny", updates=2, tasks=4)
        >>> result.after.tasks
        4
    """

    before: Estimate | None
    after: Estimate | None
    twin: Estimate | None
    updates: int
    complete: bool
    model: Path | None
    folder: Path
    report: dict[str, Any] = dataclasses.field(repr=False)
    resumed: bool = False


def write_reports(folder: Path, config: dict[str, Any]) -> TrainResult:
    """Write the run's reports from its records, and return its result."""
    records = Records(folder)
    report = Summary(config, records).report()
    write_report(folder, report)
    write_page(report, records)
    native, model = report["native"], folder / "model"
    # After an extension that stopped early, model/ is still the earlier choice.
    has_model = report["chosen"] is not None and model.is_dir()
    return TrainResult(
        before=as_estimate(native["before"]),
        after=as_estimate(native["after"]),
        twin=as_estimate((report["twin"] or {}).get("after")),
        updates=report["updates"],
        complete=report["complete"],
        model=model if has_model else None,
        folder=folder,
        report=report,
    )


class Summary:
    """Builds `report.json` from a training run's configuration and records."""

    def __init__(self, config: dict[str, Any], records: Records) -> None:
        self._config = config
        self._records = records
        self._evaluations = Evaluations(records.counted("evaluations"))
        # With no chosen update, `_after` and `_twin` name no evaluation.
        self._before = Point("test", "native", 0)
        self._after = Point("test", "native", records.scope["chosen"])
        self._twin = self._after._replace(mode="twin")

    def report(self) -> JsonObject:
        config, records, scope = self._config, self._records, self._records.scope
        benchmarks = config["benchmarks"]
        held_out = [name for name, each in benchmarks.items() if each["held_out"]]
        trained = [name for name in benchmarks if name not in held_out]
        apart = {name: self._results([name]) for name in benchmarks}
        overall = apart[trained[0]] if len(trained) == 1 else self._results(trained)
        native, twin = overall["native"], overall["twin"] or {}
        rates = {"success": native["after"], "twin_success": twin.get("after")}
        report = {
            "version": FORMAT_VERSION,
            "command": "train",
            "complete": scope["stopped"] is None,
            "stopped": scope["stopped"],
            "tasks": (native["after"] or native["before"] or {"tasks": 0})["tasks"],
            "rates": {name: rate for name, rate in rates.items() if rate},
            **{name: config[name] for name in ("method", "simulator", "judge", "weight_meaning")},
            "model": config["model"]["name"],
            **{name: scope[name] for name in ("updates", "planned", "chosen")},
            **overall,
            "benchmarks": {
                name: {key: each[key] for key in ("held_out", "splits")} | apart[name]
                for name, each in benchmarks.items()
            },
            "held_out": self._results(held_out) if held_out else None,
            "evaluation": self._mishaps(),
            "reward_sources": config.get("method_inputs", {}).get("reward_sources", {}),
            "training": totals(records.metrics),
            **self._phantoms(),
            **({"guard": guard} if (guard := summarise_guard(config, records)) else {}),
            "warnings": list(warnings_by_kind(records.metrics, self._evaluations).values()),
            "usage": total_usage(records.journal("calls")),
        }
        return report | {
            "headline": headline(report),
            "notes": notes(report, config, records.earlier_ends),
        }

    def _results(self, benchmarks: Sequence[str]) -> JsonObject:
        evaluations = self._evaluations
        twin = {
            "after": evaluations.mean(self._twin, benchmarks),
            "gap": evaluations.mean_gap(self._twin, self._after, benchmarks),
        }
        judged = self._compared(benchmarks, "judged")
        measures = {
            name.removeprefix(MEASURE): self._compared(benchmarks, name)
            for name in sorted({name for each in self._tested(benchmarks) for name in each})
            if name.startswith(MEASURE)
        }
        idle = evaluations.mean(self._after, benchmarks, "do_nothing")
        idle = idle or evaluations.mean(self._before, benchmarks, "do_nothing")
        curve = [self._validation(update, benchmarks) for update in evaluations.validated()]
        return {
            "native": self._compared(benchmarks) | ({"do_nothing": idle} if idle else {}),
            "twin": twin if self._config["simulator"] else None,
            "judged": judged if any(judged.values()) else None,
            "graded": self._compared(benchmarks, "reward") if self._is_graded(benchmarks) else None,
            "measures": {name: each for name, each in measures.items() if any(each.values())},
            "validation": [point for point in curve if point["native"]],
        }

    def _compared(self, benchmarks: Sequence[str], name: str = "success") -> JsonObject:
        return {
            "before": self._evaluations.mean(self._before, benchmarks, name),
            "after": self._evaluations.mean(self._after, benchmarks, name),
            "change": self._evaluations.mean_gap(self._after, self._before, benchmarks, name),
        }

    def _validation(self, update: int, benchmarks: Sequence[str]) -> JsonObject:
        native, twin = (Point("validation", mode, update) for mode in ("native", "twin"))
        return {
            "update": update,
            "native": self._evaluations.mean(native, benchmarks),
            "judged": self._evaluations.mean(native, benchmarks, "judged"),
            "twin": self._evaluations.mean(twin, benchmarks),
            "gap": self._evaluations.mean_gap(twin, native, benchmarks),
        }

    def _tested(self, benchmarks: Sequence[str]) -> list[dict[str, dict[str, list[float | None]]]]:
        points = map(self._evaluations.at, (self._before, self._after))
        return [point[name].values for point in points for name in benchmarks if name in point]

    def _is_graded(self, benchmarks: Sequence[str]) -> bool:
        """Whether rewards say more than success does, on a scale that has an interval."""
        tested = self._tested(benchmarks)
        rewards = (r for each in tested for task in each["reward"].values() for r in task)
        return (
            not any(self._config["benchmarks"][name].get("is_foreign") for name in benchmarks)
            and all(0 <= (reward or 0) <= 1 for reward in rewards)
            and any(each["reward"] != each["success"] for each in tested)
        )

    def _mishaps(self) -> JsonObject:
        evaluations = self._evaluations
        points = {"test": {self._before, self._after, self._twin}}
        points["validation"] = {
            Point("validation", mode, update)
            for mode in ("native", "twin")
            for update in evaluations.validated(mode)
        }
        result = {}
        for split, each in points.items():
            found = [one for point in each for one in evaluations.at(point).values()]
            failures = sum((one.failures for one in found), Counter[str]())
            cut_off = sum(one.cut_off for one in found)
            result[split] = {"failures": dict(sorted(failures.items())), "cut_off": cut_off}
        return result

    def _phantoms(self) -> JsonObject:
        """One case for each distinct list of actions on a task. The earliest are kept."""
        cases: dict[object, JsonObject] = {}
        for case in self._records.counted("phantoms"):
            actions = [step["action"] for step in case["steps"]]
            key = case["benchmark"], case["task"], *actions
            cases.setdefault(key, case | {"actions": actions})
            if len(cases) == PHANTOM_LIMIT:
                break
        return {
            "replayed_win_count": total(self._records.metrics, "replayed_wins"),
            "phantom_win_count": total(self._records.metrics, "phantom_wins"),
            "phantom_wins": list(cases.values()),
        }
