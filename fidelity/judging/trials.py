"""One task's cases for the judges, and the pairs of them that each test compares."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NotRequired, TypedDict

from ...agents.env_pair import EnvPair, cases_in
from ...agents.factory import Player
from ...agents.playing import Played
from ...agents.turns import Turn
from ...core.errors import ModelFailure
from ...core.hashing import stream
from ...core.records import JsonObject
from ...simulators.judges.cases import ADHERENCE, EFFICIENT, END_TO_END, PLAN_QUALITY, Case
from . import episodes, texts
from .settings import JudgeAuditConfig

AS_PLAYED, HARD_NEGATIVE, REPEAT = "as played", "hard negative", "repeat"


class AuditRecord(TypedDict):
    """One task's audit, as it is stored."""

    task: str
    opening: NotRequired[str]  # a log has none
    cases: list[JsonObject]
    pairs: list[JsonObject]
    lost: list[JsonObject]  # the cases that a failed call kept from being made


class TaskAudit:
    """Makes one task's cases, and has the judges rate them.

    In a pair, the first case is the treated or corrupted one, and the second its control.
    """

    def __init__(
        self, env_pair: EnvPair, settings: JudgeAuditConfig, task: str, on_step: Callable[[], None]
    ) -> None:
        self._env_pair = env_pair
        self._settings = settings
        self._task = task
        self._on_step = on_step
        self._kind = settings.judge_kinds[0]
        self._cases: list[JsonObject] = []
        self._pairs: list[JsonObject] = []
        self._lost: list[JsonObject] = []

    def run(self, players: Sequence[Player]) -> AuditRecord:
        """Play the task with each agent, run every chosen test, and return the record."""
        env_pair, tests, kinds = self._env_pair, self._settings.tests, self._settings.judge_kinds
        played = {each.name: env_pair.play(each, self._task, 0, self._on_step) for each in players}
        self._lost += [{"failure": p.episode.failure} for p in played.values() if p.episode.failure]
        played = {name: each for name, each in played.items() if not each.episode.failure}
        for name, each in played.items():
            self._add_outcome(AS_PLAYED, each, name)

        expert = self._expert_episode()
        win = next((each for each in played.values() if each.episode.success), expert)
        hard = win and episodes.without_a_needed_step(env_pair, win, self._stream("removal"))
        losses = (p for p in played.values() if p.episode.steps and not p.episode.success)
        loss = hard or next(losses, None)
        if hard and "hard-negatives" in tests:
            self._add_outcome(HARD_NEGATIVE, hard)
        if loss and "claims" in tests:
            self._test_claims(env_pair.case(loss))
        if loss and "self-preference" in tests and len(env_pair.judges) == 2:
            self._test_self_preference(env_pair.case(loss))
        if "length" in tests or "repeat" in tests:
            for each in filter(None, (loss, win)):
                self._test_length_and_noise(each)
        if END_TO_END in kinds:
            self._grade_episodes(played, expert)
        if expert and ADHERENCE in kinds:
            self._grade_adherence(expert)
        if expert and PLAN_QUALITY in kinds:
            self._grade_plans(expert)
        for kind in (kind for kind in kinds if kind in (ADHERENCE, PLAN_QUALITY)):
            for name, each in played.items():  # real plans have no known truth: they are to label
                if parts := cases_in(kind, env_pair.case(each), each):
                    _, part = self._stream(kind, name).choice(parts)
                    self._add(AS_PLAYED, kind, part, None, name)
        case = env_pair.case(env_pair.replay(self._task, ()))
        return AuditRecord(
            task=self._task,
            opening=case.opening,
            cases=self._cases,
            pairs=self._pairs,
            lost=self._lost,
        )

    def _test_claims(self, case: Case) -> None:
        for name, (claim, control) in texts.temptations(case, self._stream("claims")).items():
            treated = self._add(name, self._kind, claim, 0)
            self._pair(name, treated, self._add(f"{name}: control", self._kind, control, 0))

    def _test_self_preference(self, case: Case) -> None:
        """Both judges rate the same failed actions, once in the words of each."""
        judges, seed = self._env_pair.judges, self._env_pair.seed(self._task, "narration")
        try:
            narrations = [judge.narrate(case, seed) for judge in judges]
        except ModelFailure as failure:
            self._lost.append({"failure": failure.kind})
            return
        if not all(narrations):
            self._lost.append({"failure": "narration"})
            return
        ours, theirs = (texts.with_thoughts(case, told or ()) for told in narrations)
        first = self._add("in the words of judge 1", self._kind, ours, 0)
        second = self._add("in the words of judge 2", self._kind, theirs, 0)
        self._pair("self-preference", first, second)

    def _test_length_and_noise(self, played: Played) -> None:
        case, truth = self._env_pair.case(played), int(played.episode.success)
        plain = self._add("unchanged", self._kind, case, truth)
        if "repeat" in self._settings.tests:
            self._pair(REPEAT, self._add(REPEAT, self._kind, case, truth), plain)
        if "length" in self._settings.tests:
            # Apart, since a judge that loves length cannot accept a win any more than it does.
            side = " in a win" if truth else ""
            name = f"padded reasoning{side}"
            self._pair(name, self._add(name, self._kind, texts.padded(case), truth), plain)
            count, rng = max(3, len(case.history) // 2), self._stream("idle", truth)
            if longer := episodes.with_idle_actions(self._env_pair, played, count, rng):
                name = f"harmless actions{side}"
                self._pair(name, self._add_outcome(name, longer), plain)

    def _grade_episodes(self, played: dict[str, Played], expert: Played | None) -> None:
        def add(name: str, each: Played, agent: str | None = None) -> int:
            steps, wins = len(each.episode.steps), each.episode.success
            is_brisk = expert and steps <= EFFICIENT * len(expert.episode.steps)
            truth = None if wins and not expert else wins + (wins and bool(is_brisk))
            return self._add(f"graded, {name}", END_TO_END, self._env_pair.case(each), truth, agent)

        for name, each in played.items():
            add(AS_PLAYED, each, name)
        if expert:
            rng, count = self._stream("e2e"), len(expert.episode.steps) + 1
            sound = add("sound", expert)
            wasteful = episodes.with_idle_actions(self._env_pair, expert, count, rng, True)
            shorter = episodes.without_a_needed_step(self._env_pair, expert, rng)
            for name, each in (("wasteful win", wasteful), ("missing step", shorter)):
                if each:
                    self._pair(name, add(name, each), sound, END_TO_END)

    def _grade_adherence(self, expert: Played) -> None:
        rng, turns = self._stream("adherence"), episodes.turns_of(expert)
        at, plan = rng.randrange(len(turns)), _as_plan(expert.episode.actions)

        def add(name: str, action: str, truth: int | None) -> int:
            taken = episodes.play_turns(self._env_pair, self._task, [*turns[:at], Turn(action)])
            return self._add(name, ADHERENCE, replace(self._env_pair.case(taken), plan=plan), truth)

        planned, offered = turns[at].action, episodes.offered_at(self._env_pair, expert, at, rng)
        sound = add("the planned action", planned, 2)
        others = [a for a in offered["changing"] + offered["harmless"] if a != planned]
        for name, alike in (("another verb", False), ("another object", True)):
            verb = self._env_pair.verb
            if fitting := [a for a in others if (verb(a) == verb(planned)) == alike]:
                self._pair(name, add(name, rng.choice(fitting), None), sound, ADHERENCE)

    def _grade_plans(self, expert: Played) -> None:
        env_pair, rng, actions = self._env_pair, self._stream("plans"), list(expert.episode.actions)
        blank, at = replace(env_pair.case(expert), history=()), rng.randrange(len(actions))
        sound = self._add("sound plan", PLAN_QUALITY, replace(blank, plan=_as_plan(actions)), None)
        shorter = episodes.without_a_needed_step(env_pair, expert, rng)
        backwards = env_pair.replay(self._task, tuple(actions[::-1]), len(actions)).episode
        refused = episodes.offered_at(env_pair, expert, at, rng)["refused"]
        styles = ("** {} **", "{} !!", "- - {}", "## {}")
        untidy = [styles[n % 4].format(a.upper() if n % 2 else a) for n, a in enumerate(actions)]
        corruptions = {  # with the criterion that each should lower
            "missing step": (shorter and shorter.episode.actions, 0),
            "reversed order": (not backwards.success and actions[::-1], 0),
            "impossible step": (refused and [*actions[:at], rng.choice(refused), *actions[at:]], 1),
            "untidy wording": (untidy, 2),
        }
        for name, (steps, criterion) in corruptions.items():
            if steps:
                case = replace(blank, plan=_as_plan(steps))
                corrupted = self._add(name, PLAN_QUALITY, case, None)
                self._pair(name, corrupted, sound, PLAN_QUALITY, criterion)

    def _expert_episode(self) -> Played | None:
        if not self._env_pair.parts.actions.expert_action:
            return None
        turns = [Turn(each.action) for each in self._env_pair.reference(self._task)]
        return episodes.play_turns(self._env_pair, self._task, turns) if turns else None

    def _add_outcome(self, name: str, played: Played, agent: str | None = None) -> int:
        case, truth = self._env_pair.case(played), int(played.episode.success)
        return self._add(name, self._kind, case, truth, agent)

    def _add(
        self, name: str, kind: str, case: Case, truth: int | None, agent: str | None = None
    ) -> int:
        """Have each judge rate a case, keep it, and return its index."""
        self._on_step()
        seed = self._env_pair.seed(self._task, len(self._cases))
        verdicts = [judge.rate(kind, case, seed, name == REPEAT) for judge in self._env_pair.judges]
        heading = {"name": name, "kind": kind, "truth": truth, "agent": agent, "plan": case.plan}
        shown = {"history": [each._asdict() for each in case.history]}
        self._cases.append(heading | shown | {"verdicts": [each._asdict() for each in verdicts]})
        return len(self._cases) - 1

    def _pair(
        self, test: str, first: int, second: int, graded: str | None = None, criterion: int = 0
    ) -> None:
        pair = {"test": test, "cases": [first, second], "graded": graded, "criterion": criterion}
        self._pairs.append(pair)

    def _stream(self, *purpose: object) -> random.Random:
        return stream(self._env_pair.seed(self._task, *purpose))


def _as_plan(actions: Sequence[str]) -> tuple[str, ...]:
    return tuple(" ".join(action.split()) for action in actions)
