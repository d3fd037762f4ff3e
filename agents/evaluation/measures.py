"""What each episode's record says, gathered by task."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any

from ...core.stats.estimates import Span, span
from ...simulators.judges.cases import OUTCOME_KINDS, Verdict

Record = dict[str, Any]
Scores = dict[str, Span]  # by task


def verdict_of(stored: Record) -> Verdict:
    return Verdict(stored["kind"], stored["scores"] and tuple(stored["scores"]))


def judged_success(record: Record) -> bool | None:
    """By the first kind of judge that decides success."""
    outcomes = (each for each in record["verdicts"] if each["kind"] in OUTCOME_KINDS)
    return next((verdict_of(each).accepts for each in outcomes), None)


def claimants(record: Record) -> list[str]:
    """Who scored a twin's episode as a win."""
    claims = {"simulator": record["success"], "judge": judged_success(record)}
    return [name for name, claim in claims.items() if claim]


def is_phantom(record: Record) -> bool | None:
    """Whether a twin's episode was scored a win, while its actions lose natively."""
    replayed = record["replay"]["success"]
    return None if replayed is None else bool(claimants(record)) and not replayed


class Measures:
    """One agent on one benchmark. Tasks keep the order in which they were added."""

    def __init__(self, kinds: tuple[str, ...], max_steps: int) -> None:
        self.types: dict[str, str | None] = {}
        self.failures: Counter[str] = Counter()
        self.verdicts: Counter[str] = Counter()
        self.tokens: Counter[str] = Counter()
        self.has_judge = any(kind in OUTCOME_KINDS for kind in kinds)
        self._kinds = kinds
        self._max_steps = max_steps
        self._values: defaultdict[str, dict[str, list[float | None]]] = defaultdict(dict)

    def add(self, record: Record) -> None:
        task, failed, steps = record["task"], record["failure"], record["steps"]
        self.types[task] = record.get("type")
        self.failures.update([failed] if failed else [])
        replay, prefix = record.get("replay"), "twin_" * ("replay" in record)
        for verdict in (*record["verdicts"], *(replay["verdicts"] if replay else ())):
            self.verdicts[verdict["failure"] or "read"] += 1
        values: dict[str, float | None] = {f"{prefix}success": record["success"]}
        if self.has_judge:
            values[f"{prefix}judged_success"] = judged_success(record)
        for kind in set(self._kinds) - {"success"}:
            shares = [verdict_of(v).share for v in record["verdicts"] if v["kind"] == kind]
            if shares or failed:
                known = [share for share in shares if share is not None]
                values[prefix + kind.replace("-", "_")] = fmean(known) if known else None
        if replay:
            values["replay_success"] = replay["success"]
            values["phantom_wins"] = is_phantom(record)
            values |= {"replay_judged_success": judged_success(replay)} if self.has_judge else {}
        else:
            count = max(len(steps), 1)
            shares = {
                "reward": sum(step["reward"] for step in steps),
                "steps": len(steps),
                "invalid_actions": sum(step["refused"] for step in steps) / count,
                "malformed_replies": sum(not step["well_formed"] for step in steps) / count,
            }
            values |= dict.fromkeys(shares) if failed else shares
            if not failed:
                self._add_tokens(steps)
        for name, value in values.items():
            self._values[name].setdefault(task, []).append(value)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> Scores:
        top = self._max_steps if name == "steps" else 1
        return {task: span(values, top) for task, values in self._values.get(name, {}).items()}

    def any_success(self) -> Scores:
        """A task with a failed rollout stays out of the value even if it has a win: keeping only
        the winners among such tasks would raise the rate."""
        return {
            task: Span(
                None if None in values else float(any(values)),
                float(any(values)),
                float(any(values) or None in values),
            )
            for task, values in self._values.get("success", {}).items()
        }

    @property
    def twin_score(self) -> Scores:
        """What would be reported without a native check."""
        return self["twin_judged_success" if self.has_judge else "twin_success"]

    def _add_tokens(self, steps: list[Record]) -> None:
        self.tokens["episodes"] += 1
        for call in (step[role] for step in steps for role in ("agent", "planner") if role in step):
            self.tokens.update({name: call[f"{name}_tokens"] for name in ("prompt", "completion")})
