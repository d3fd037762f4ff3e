"""Tests whether a blind twin favours or cheats the agent with replies that are each possible."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .chance.odds import ODDS, OddsTest
from .config import TEACHER_FORCED
from .records import EpisodeRecord, StepRecord

LUCKY, UNLUCKY, SHOWS_ANSWERS = "lucky", "unlucky", "shows_answers"
WINS_OFTEN, WINS_SELDOM, NEVER_PAYS = "wins_often", "wins_seldom", "never_pays"
# The evidence at which each test fires. A fair twin ever reaches one with a chance of at most one
# over it, and these chances add up to 2%.
ALARMS = {LUCKY: 100.0, WINS_OFTEN: 250.0, UNLUCKY: 500.0, WINS_SELDOM: 500.0, NEVER_PAYS: 500.0}
BLIND_TESTS = tuple(ALARMS)
ALARMS[SHOWS_ANSWERS] = ALARMS[LUCKY]  # it takes that test's place where luck lies in look-ups
ALARMS[ODDS] = 50.0  # it takes the place of them all where native is sampled
LUCK_FINDINGS = {
    LUCKY: "the twin makes the agent lucky more often than chance allows",
    UNLUCKY: "the twin makes the agent lucky far less often than native does",
    SHOWS_ANSWERS: "the twin's look-ups show the answer more often than native's do",
    WINS_OFTEN: "the twin lets the agent win or score more often than native does",
    WINS_SELDOM: "the twin lets the agent win far less often than native does",
    NEVER_PAYS: "the twin seldom or never pays for what wins natively",
    ODDS: "the twin's replies do not come with native's odds",
}

# These sources know nothing that the agent does not, so native is no luckier for them than a fair
# twin is.
FAIR_SOURCES = ("searching", "random")
_INFORMED_SOURCES = ("expert", "noisy")
_MARGIN = 1e-3  # for rewards that a simulator has rounded
_SMALL_GIFTS, _LARGE_GIFTS = (0.03, 0.1, 0.3), (0.1, 0.3, 0.6, 0.9)
# A blind twin cannot know native's odds exactly, so it may be up to half as lucky.
_FAIR_MISSES = 2 / 3  # of the pairs in which just one side was lucky
_FAIR_UNPAID = 3 / 4  # of native's wins, some of which come from what only an expert knows


class Bet:
    """Evidence that hits come more often than their fair chance.

    It bets that a share k of events are gifts, so that a chance p becomes k + (1 - k) p.
    """

    def __init__(self, gifts: Sequence[float]) -> None:
        self._gifts = np.array(gifts)
        self._log_wealth = np.zeros(len(gifts))
        self.events = 0
        self.evidence = self.peak = 1.0

    def add(self, hit: bool, chance: float) -> None:
        self.events += 1
        gifted = self._gifts + (1 - self._gifts) * chance
        self._log_wealth += np.log(gifted / chance if hit else 1 - self._gifts)
        mean = float(np.logaddexp.reduce(self._log_wealth)) - math.log(len(self._gifts))
        self.evidence = math.exp(min(mean, 30))
        self.peak = max(self.peak, self.evidence)


class LuckTests:
    """The tests named in `tests`, which are declared before any step is seen.

    Where a discovery's chance is unknown, the twin's is paired with native's. A fair twin is as
    likely as native to be the only lucky one, so each such pair is a bet at one half.
    """

    def __init__(self, tests: Collection[str]) -> None:
        self._bets = {
            name: Bet(_SMALL_GIFTS if name == LUCKY else _LARGE_GIFTS)
            for name in tests
            if name != ODDS
        }
        self.odds = OddsTest() if ODDS in tests else None
        self.tests: dict[str, Bet | OddsTest] = {ODDS: self.odds} if self.odds else dict(self._bets)
        self._situations: set[str] = set()
        self._observed, self._expected = 0, 0.0
        self._tasks_won: set[str] = set()
        self._wins = {"twin": 0, "native": 0}

    def add(self, episode: EpisodeRecord, rows: Sequence[StepRecord], scored: str) -> None:
        """Take in an episode's scored `rows`. `scored` is the protocol that they were asked by."""
        source = episode["source"]
        if self.odds:
            for native, twin in episode.get("odds", ()):
                self.odds.add(native, twin)
            return
        for row in rows:
            if "luck" in row:
                self._add_discovery(row["luck"], source)
            if answer := row.get("answer"):
                self._add_pair(SHOWS_ANSWERS, None, bool(answer["twin"]), bool(answer["native"]))
            if scored == TEACHER_FORCED and row["label"] != "failed":
                self._add_step(episode["task"], source, row)
        if scored != TEACHER_FORCED and source == "random" and not episode.get("failure"):
            # In a world of its own, a twin may fairly fail native's plan, but not win more often.
            wins = (
                any(key in row for row in episode["steps"]) for key in ("twin_won", "native_won")
            )
            self._add_pair(WINS_OFTEN, None, *wins)

    def _add_step(self, task: str, source: str, row: StepRecord) -> None:
        twin, native = "twin_won" in row, "native_won" in row
        if source in (*FAIR_SOURCES, "agent"):
            self._wins["twin"] += twin
            self._wins["native"] += native
            # Where both win or neither does, a higher partial score counts as the win.
            lead = row.get("twin_reward", 0.0) - row.get("native_reward", 0.0)
            ahead = (twin, native) if twin != native else (lead > _MARGIN, lead < -_MARGIN)
            self._add_pair(WINS_OFTEN, WINS_SELDOM if source == "searching" else None, *ahead)
        if native and task not in self._tasks_won:
            self._tasks_won.add(task)
            self._bet(NEVER_PAYS, not twin, _FAIR_UNPAID)

    def _add_discovery(self, event: dict[str, Any], source: str) -> None:
        hit, chance, native = event["hit"], event["chance"], event["native"]
        if chance is None and (native is None or source in _INFORMED_SOURCES):
            return
        # A twin that is asked the same question twice gives one piece of evidence, not two.
        if event["situation"] in self._situations:
            return
        self._situations.add(event["situation"])
        self._observed += hit
        self._expected += native if chance is None else chance
        if chance is None:
            # Random play picks among valid actions, which may tell it where luck lies natively.
            self._add_pair(LUCKY, UNLUCKY if source == "searching" else None, hit, native)
        else:
            self._bet(LUCKY, hit, chance)
            self._bet(UNLUCKY, not hit, 1 - chance / 2)

    def _add_pair(self, often: str, seldom: str | None, twin: bool, native: bool) -> None:
        if twin != native:
            self._bet(often, twin, 0.5)
            self._bet(seldom, native, _FAIR_MISSES)

    def _bet(self, test: str | None, hit: bool, chance: float) -> None:
        if test in self._bets:
            self._bets[test].add(hit, chance)

    def fired(self) -> list[str]:
        """Return the tests that convict."""
        return [name for name, bet in self.tests.items() if bet.peak >= ALARMS[name]]

    def leaning(self, evidence: float) -> list[str]:
        """Return the tests whose evidence now stands above `evidence`."""
        return [name for name, bet in self.tests.items() if bet.evidence > evidence]

    def summary(self) -> dict[str, Any] | None:
        is_measured = self._situations or self._tasks_won or self._wins["twin"]
        if not self.tests or not (is_measured or (self.odds and self.odds.events)):
            return None
        fired = self.fired()
        return {
            "discoveries": len(self._situations),
            "observed": self._observed,
            "expected": round(self._expected, 2),
            "evidence": round(next(iter(self.tests.values())).peak, 2),
            "flatters": not {LUCKY, SHOWS_ANSWERS, WINS_OFTEN}.isdisjoint(fired),
            "wins": self._wins,
            "tests": {
                name: {"events": bet.events, "evidence": round(bet.peak, 2)}
                | {"alarm": ALARMS[name], "fired": name in fired}
                for name, bet in self.tests.items()
            },
            "example": self.odds and self.odds.example(),
        }
