"""How far a twin's score lies above the truth, whose doing that is, and the corrected score."""

from dataclasses import asdict
from typing import Any

from ...core.stats.corrected import Scored, corrected_score
from ...core.stats.estimates import Span, differences, mean_of
from .measures import Measures, Scores


def split_inflation(measures: Measures) -> dict[str, Any]:
    """Paired on the same actions, so that `simulator`, `judge` and `interaction` sum to `total`.

    That holds exactly unless calls failed or the judge abstained.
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
    """None unless some tasks have a native score and some do not."""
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
        result[name] |= {} if scored else {"value": None}
    return result


def _middle(score: Span) -> float:
    """Any stand-in for a missing cheap score is valid, because native episodes correct it too."""
    return (score.least + score.most) / 2
