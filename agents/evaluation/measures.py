"""What each episode's record says, gathered by task, and how far a twin's score lies above it."""

from collections import Counter, defaultdict
from dataclasses import asdict
from statistics import fmean
from typing import Any, NotRequired, TypedDict

from ...core.records import JsonObject
from ...core.stats.corrected import Scored, corrected_score
from ...core.stats.estimates import Span, differences, mean_of, span
from ...simulators.judges.cases import OUTCOME_KINDS, Verdict

Scores = dict[str, Span]  # by task


class PlayedRecord(TypedDict):
    """One episode with its verdicts, as it is stored."""

    opening: str
    steps: list[JsonObject]
    success: bool | None  # None if a `failure` cut it short
    failure: str | None
    verdicts: list[JsonObject]


class EvalRecord(PlayedRecord):
    """One job's episode. A twin's has the `replay` of its actions on native."""

    task: str
    type: NotRequired[str | None]
    do_nothing: NotRequired[bool]  # whether an agent that does nothing wins the task
    replay: NotRequired[PlayedRecord]


def verdict_of(stored: JsonObject) -> Verdict:
    """Read a stored verdict's kind and scores."""
    return Verdict(stored["kind"], stored["scores"] and tuple(stored["scores"]))


def judged_success(record: PlayedRecord) -> bool | None:
    """Return the decision of the first kind of judge that decides success."""
    outcomes = (each for each in record["verdicts"] if each["kind"] in OUTCOME_KINDS)
    return next((verdict_of(each).accepts for each in outcomes), None)


def claimants(record: PlayedRecord) -> list[str]:
    """Who scored a twin's episode as a win."""
    claims = {"simulator": record["success"], "judge": judged_success(record)}
    return [name for name, claim in claims.items() if claim]


def is_phantom(record: EvalRecord) -> bool | None:
    """Whether a twin's episode was scored a win, while its actions lose natively."""
    replayed = record["replay"]["success"] if "replay" in record else None
    return None if replayed is None else bool(claimants(record)) and not replayed


class Measures:
    """The measures of one agent on one benchmark. Tasks keep the order in which they were added."""

    def __init__(self, kinds: tuple[str, ...], max_steps: int) -> None:
        self.types: dict[str, str | None] = {}
        self.failures: Counter[str] = Counter()
        self.verdicts: Counter[str] = Counter()
        self.tokens: Counter[str] = Counter()
        self.has_judge = any(kind in OUTCOME_KINDS for kind in kinds)
        self._kinds = kinds
        self._max_steps = max_steps
        self._values: defaultdict[str, dict[str, list[float | None]]] = defaultdict(dict)

    def add(self, record: EvalRecord) -> None:
        task, failed, steps = record["task"], record["failure"], record["steps"]
        self.types[task] = record.get("type")
        if failed:
            self.failures[failed] += 1
        replay = record.get("replay")
        prefix = "twin_" if replay else ""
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
            if self.has_judge:
                values["replay_judged_success"] = judged_success(replay)
        else:
            count = max(len(steps), 1)
            shares = {
                "reward": sum(step["reward"] for step in steps),
                "steps": len(steps),
                "invalid_actions": sum(step["refused"] for step in steps) / count,
                "malformed_replies": sum(not step["well_formed"] for step in steps) / count,
            }
            values |= dict.fromkeys(shares) if failed else shares
            if "do_nothing" in record:
                values["do_nothing"] = record["do_nothing"]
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
        """Return Pass@k: whether any of a task's rollouts won.

        A task with a failed rollout stays out of the value even if it has a win: keeping only the
        winners among such tasks would raise the rate.
        """
        scores = {}
        for task, values in self._values.get("success", {}).items():
            won = float(any(values))
            scores[task] = Span(None, won, 1.0) if None in values else Span(won, won, won)
        return scores

    @property
    def twin_score(self) -> Scores:
        """What would be reported without a native check."""
        return self["twin_judged_success" if self.has_judge else "twin_success"]

    def _add_tokens(self, steps: list[JsonObject]) -> None:
        self.tokens["episodes"] += 1
        for call in (step[role] for step in steps for role in ("agent", "planner") if role in step):
            self.tokens.update({name: call[f"{name}_tokens"] for name in ("prompt", "completion")})


def split_inflation(measures: Measures) -> dict[str, Any]:
    """Return how far the twin's score lies above its replays', and by whose doing.

    The parts are paired on the same actions, so `simulator`, `judge` and `interaction` sum to
    `total`. That holds exactly unless calls failed or the judge abstained.
    """
    truth, twin = measures["replay_success"], measures["twin_success"]
    parts = {"total": differences(measures.twin_score, truth)}
    if measures.has_judge:
        parts["simulator"] = differences(twin, truth)
        parts["judge"] = differences(measures["replay_judged_success"], truth)
        parts["interaction"] = differences(differences(measures.twin_score, twin), parts["judge"])
    limits = {name: 2 if name == "interaction" else 1 for name in parts}
    return {
        name: asdict(mean_of(part.values(), -limits[name], limits[name]))
        for name, part in parts.items()
    }


def correct(cheap: Scores, truth: Scores) -> dict[str, Any] | None:
    """Correct a cheap score by native ones. None unless only some tasks have a native score."""
    if not truth or not cheap.keys() - truth.keys():
        return None

    def given(side: int) -> list[Scored]:
        known = {task: each[side] for task, each in truth.items()}
        return [Scored(task, _middle(each), known.get(task)) for task, each in cheap.items()]

    # Failed native episodes count as losses for the lower bound, and as wins for the upper one.
    least, most = corrected_score(given(1)), corrected_score(given(2))
    scored = any(each.value is not None for each in truth.values())
    result = asdict(corrected_score(given(0)) if scored else least)
    for name in ("score", "labels_only"):
        result[name] |= {"low": getattr(least, name).low, "high": getattr(most, name).high}
        if not scored:
            result[name]["value"] = None
    return result


def _middle(score: Span) -> float:
    """Return the middle of a score's range.

    Any stand-in for a missing cheap score is valid, because native episodes correct it too.
    """
    return (score.least + score.most) / 2
