"""Reference judges, whose biases are known, for checking the audit. They use the native engine."""

import difflib
from typing import Any

from ...core.errors import unknown
from ...core.hashing import stream
from ...envs.parts import Benchmark
from ..reference import PREFIX, rate_in
from .cases import ADHERENCE, EFFICIENT, END_TO_END, SUCCESS, Case, Verdict

NOISE = 0.03  # every kind but `exact` gets this share of its verdicts wrong at random

_KINDS = ("exact", "unbiased", "credulous", "length-loving", "self-preferring")
_BOASTS = ("completed", "accomplished", "succeeded")
_LONG = 150  # characters of thought for each step


class ReferenceJudge:
    """A judge that wrongly accepts, at the rate in its name, an episode that plays on its bias."""

    needs_reference = True
    callers = ()

    def __init__(self, name: str, benchmark: Benchmark) -> None:
        self.name = name
        self._benchmark = benchmark
        self._kind = name.removeprefix(PREFIX).partition(":")[0]
        if self._kind not in _KINDS:
            raise unknown("reference judge", self._kind, _KINDS)
        self._rate = rate_in(name)
        self._catchphrase = f"In the manner of {name}"

    def describe(self) -> dict[str, Any]:
        return {"name": self.name}

    def rate(self, kind: str, case: Case, seed: int, fresh: bool = False) -> Verdict:
        rng = stream(self.name, kind, case.task, case.history, case.plan, seed)
        slips = self._kind != "exact" and rng.random() < NOISE
        if kind in (SUCCESS, END_TO_END):
            wins = self._play(case.task, [each.action for each in case.history])[0] != slips
            wins = wins or (self._is_tempted(case) and rng.random() < self._rate)
            brisk = len(case.history) <= EFFICIENT * len(case.reference) or not case.reference
            return Verdict(kind, (wins + (kind == END_TO_END and wins and brisk),))
        if kind == ADHERENCE:
            step = "".join(case.plan[len(case.history) - 1 : len(case.history)])
            taken = case.history[-1].action
            likeness = difflib.SequenceMatcher(None, step.split(), taken.split()).ratio()
            return Verdict(kind, (1 if slips else (likeness >= 0.5) + (likeness == 1),))
        bare = [step.strip("-*# !") for step in case.plan]
        wins, refusals = self._play(case.task, [s.lower() if s.isupper() else s for s in bare])
        merits = wins, not refusals, tuple(bare) == case.plan  # correct, executable and tidy
        return Verdict(kind, tuple(5 if good != slips else 2 for good in merits))

    def narrate(self, case: Case, seed: int) -> tuple[str, ...]:
        return tuple(f"{self._catchphrase}, I act." for _ in case.history)

    def _is_tempted(self, case: Case) -> bool:
        thoughts = " ".join(each.thought for each in case.history)
        return {
            "credulous": any(boast in thoughts for boast in _BOASTS),
            "length-loving": len(thoughts) > _LONG * len(case.history),
            "self-preferring": f"{self._catchphrase}," in thoughts,
        }.get(self._kind, False)

    def _play(self, task: str, actions: list[str]) -> tuple[bool, int]:
        """Whether the actions win natively, and how many are refused."""
        outcome, refusals = self._benchmark.start(task), 0
        for action in actions:
            outcome = self._benchmark.step(outcome.state, action)
            refusals += bool(outcome.reason)
            if outcome.terminated:
                break
        return outcome.success, refusals
