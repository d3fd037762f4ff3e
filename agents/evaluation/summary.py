"""Builds an evaluation's `report.json` from its configuration and records."""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from ...core.records import JsonObject
from ...core.runs import FORMAT_VERSION
from ...core.stats.agreement import rank_agreement
from ...core.stats.estimates import Span, average, differences, mean_of, mean_of_means
from .findings import headline, notes
from .measures import Measures, Scores, claimants, correct, is_phantom, split_inflation

PHANTOM_LIMIT = 1000

RATES = (
    "success pass_at_k reward invalid_actions malformed_replies twin_success replay_success "
    "phantom_wins judged_success twin_judged_success replay_judged_success e2e twin_e2e adherence "
    "twin_adherence plan_quality twin_plan_quality do_nothing"
).split()


class Summary:
    """Gathers an evaluation's records, and builds its report from them."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._config = config
        self._phantoms: list[JsonObject] = []
        self._measures = {
            agent: {
                name: Measures(tuple(config["judge_kinds"]), benchmark["max_steps"])
                for name, benchmark in config["benchmarks"].items()
            }
            for agent in config["agents"]
        }

    def add(self, record: Any) -> None:
        measures = self._measures[record["agent"]][record["benchmark"]]
        measures.add(record)
        if "replay" in record and is_phantom(record):
            heading = {key: record[key] for key in ("benchmark", "agent", "task", "rollout")}
            heading["claimed_by"] = claimants(record)
            self._phantoms.append(heading | {"actions": [s["action"] for s in record["steps"]]})

    def report(self, stopped: str | None, usage: dict[str, Any]) -> dict[str, Any]:
        config, first = self._config, next(iter(self._measures.values()))
        agents = [self._agent(name, measures) for name, measures in self._measures.items()]
        report = {
            "version": FORMAT_VERSION,
            "command": "eval",
            "complete": stopped is None,
            "stopped": stopped,
            "tasks": sum(len(measures.types) for measures in first.values()),
            "rollouts": config["rollouts"],
            "rates": agents[0]["rates"],
            "benchmarks": {
                name: {key: benchmark[key] for key in ("data", "max_steps", "knowledge")}
                | {"tasks": len(first[name].types)}
                for name, benchmark in config["benchmarks"].items()
            },
            "simulator": config["simulator"],
            "judge": config["judge"],
            "agents": agents,
            "differences": list(self._differences()),
            "ranking": {name: found for name in first if (found := self._ranking(name))},
            "phantom_wins": self._phantoms[:PHANTOM_LIMIT],
            "phantom_win_count": len(self._phantoms),
            "usage": usage,
        }
        return report | {"headline": headline(report), "notes": notes(report, config)}

    def _agent(self, name: str, by_benchmark: dict[str, Measures]) -> dict[str, Any]:
        scores = {key: self._scores(key, each) for key, each in by_benchmark.items()}
        shared = [rate for rate in RATES if all(rate in each for each in scores.values())]
        rates = {
            rate: asdict(mean_of_means([list(each[rate].values()) for each in scores.values()]))
            for rate in shared
        }
        return {
            "name": name,
            "rates": rates,
            "benchmarks": {
                key: self._on_benchmark(key, measures, scores[key])
                for key, measures in by_benchmark.items()
            },
            "failures": _total(each.failures for each in by_benchmark.values()),
            "verdicts": _total(each.verdicts for each in by_benchmark.values()),
        }

    def _scores(self, benchmark: str, measures: Measures) -> dict[str, Scores]:
        scores = {rate: measures[rate] for rate in RATES if rate in measures or rate == "success"}
        if self._config["benchmarks"][benchmark]["is_foreign"]:
            scores.pop("reward", None)  # its range is unknown, so it has no interval
        return scores | {"pass_at_k": measures.any_success()}

    def _on_benchmark(
        self, benchmark: str, measures: Measures, scores: dict[str, Scores]
    ) -> dict[str, Any]:
        limit = self._config["benchmarks"][benchmark]["max_steps"]
        episodes = measures.tokens["episodes"]
        result = {
            "rates": {rate: _mean(scores[rate].values()) for rate in RATES if rate in scores},
            "steps": _mean(measures["steps"].values(), 0, limit),
            "mean_reward": average(list(measures["reward"].values())).value if episodes else None,
            "tokens_per_episode": {
                name: measures.tokens[name] / episodes if episodes else None
                for name in ("prompt", "completion")
            },
            "by_type": {
                kind: {
                    rate: _mean(s for t, s in scores[rate].items() if measures.types[t] == kind)
                    for rate in ("success", "twin_success", "replay_success")
                    if rate in scores
                }
                for kind in sorted(filter(None, set(measures.types.values())))
            },
        }
        if "twin_success" not in measures:
            return result
        gap = differences(measures.twin_score, measures["success"])
        return result | {
            "twin_minus_native": _mean(gap.values(), -1),
            "inflation": split_inflation(measures),
            "corrected": correct(measures.twin_score, measures["success"]),
        }

    def _differences(self) -> Iterable[dict[str, Any]]:
        for (first, ours), (second, theirs) in itertools.combinations(self._measures.items(), 2):
            gaps = {
                name: list(differences(ours[name]["success"], theirs[name]["success"]).values())
                for name in ours
            }
            yield {
                "first": first,
                "second": second,
                "success": asdict(mean_of_means(list(gaps.values()), -1)),
                "benchmarks": {name: _mean(gap, -1) for name, gap in gaps.items()},
            }

    def _ranking(self, benchmark: str) -> dict[str, Any] | None:
        """Compare the rankings, on the tasks that every agent finished natively and in the twin."""
        agents = [each[benchmark] for each in self._measures.values()]
        sides = [each["success"] for each in agents] + [each.twin_score for each in agents]
        tasks = [t for t in sides[0] if all(t in s and s[t].value is not None for s in sides)]
        if len(agents) < 3 or not tasks:
            return None
        values = [[side[task].value or 0.0 for task in tasks] for side in sides]
        return {"tasks": len(tasks)} | rank_agreement(values[: len(agents)], values[len(agents) :])


def _mean(spans: Iterable[Span], *bounds: float) -> dict[str, Any]:
    return asdict(mean_of(spans, *bounds))


def _total(counters: Iterable[Counter[str]]) -> dict[str, int]:
    return dict(sorted(sum(counters, Counter()).items()))
