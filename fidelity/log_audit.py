"""Scores a log. No simulator is called; with no native column, the actions are replayed."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ..core.errors import InputError
from ..core.executor import OrderedExecutor
from ..core.progress import Progress
from ..core.records import Episode, Start, Step
from ..envs.adapters.gym import GymAdapter
from ..envs.native import NativeEnv
from ..envs.rollout import following, rollout
from ..models.caller import Caller
from ..simulators.factory import open_native
from ..simulators.predictor import Prediction
from .config import CLOSED_LOOP, LOGGED, CheckConfig
from .labels import Reader
from .log_endings import Recorded
from .logs import LoggedStep, has_action, read_log, replayable_actions
from .protocols import Record, outcome_fields, outcomes
from .records import EpisodeStore, Scope
from .repeatable import require_repeatable
from .scoring import Scorer

_Steps = list[tuple[int, LoggedStep]]


class LogAudit:
    def __init__(self, settings: CheckConfig) -> None:
        assert settings.log
        self._settings = settings
        self._log = log = read_log(settings.log, settings.columns)
        if not log.has_native and settings.env is None:
            raise InputError(
                f"{settings.log} has no `native` column. Name the environment so that its actions "
                "can be replayed, or map the column with --column native=HEADER."
            )
        self.native: NativeEnv | None = None
        if settings.env is not None:
            self.native = open_native(settings.env, settings.native_settings, settings.rules)
        self.reader = Reader.of(self.native.benchmark) if self.native else Reader()
        is_whole = not self.native or self.native.benchmark.parts.briefing.tells_all
        self.partly_informed = settings.knowledge != "blind" and not is_whole
        self.blind = settings.knowledge == "blind" or not is_whole  # how the twin is judged
        self.protocol = CLOSED_LOOP if log.closed_loop else LOGGED
        self.has_pairs = log.has_native
        self.content = log.digest()
        self.episodes = len(log.episodes)
        self.callers: list[Caller] = []
        self.notes: list[str] = []

        steps = [step for episode in log.episodes.values() for step in episode.values()]

        def sides_with(what: str) -> int:
            native = any(getattr(step, f"native_{what}") is not None for step in steps)
            twin = any(getattr(step, f"twin_{what}") is not None for step in steps)
            return (native or not log.has_native) + twin

        rewards, endings = sides_with("reward"), sides_with("done")
        self._recorded = recorded = Recorded(rewards == 2, endings == 2)
        self.has_outcomes = recorded.rewards or recorded.endings or bool(log.endings)
        # Where one side alone records them, there are outcomes that were not compared.
        is_one_sided = (rewards == 1 and log.has_native) or (
            1 in (rewards, endings) and not self.has_outcomes
        )
        self.unmeasured_gates = (
            {"outcome_disagreement"} if is_one_sided and not self.blind else set()
        )

    def declare_gates(self) -> tuple[list[str], dict[str, str]]:
        left_out = {}
        outcome = "impossible_episodes" if self.blind else "outcome_disagreement"
        if not self.reader.facts:
            left_out["invalid_accepted"] = "with no fact parser, a refusal cannot be recognised"
        if self.blind and not (self.reader.ledger and self._log.closed_loop):
            left_out[outcome] = "it needs a test of what is possible, and the twin's own history"
        elif not self.blind and not self.has_outcomes:
            left_out[outcome] = "the log has no rewards or endings for both sides"
        gates = ("step_faults", "invalid_accepted", outcome)
        return [gate for gate in gates if gate not in left_out], left_out

    def run(self, store: EpisodeStore, scope: Scope, progress: Progress) -> None:
        log = self._log
        if zeroth := sum(0 in steps and has_action(steps[0]) for steps in log.episodes.values()):
            scope.notes.append(
                f"In {zeroth} episodes step 0 has an action. Step 0 is the reset and was not "
                "scored; number actions from 1."
            )
        progress.begin("log", self.episodes, "episodes")
        for done, _ in enumerate(self._score_all(store), 1):
            scope.counted[self.protocol] = done
            if done % 64 == 0 or done == self.episodes:
                progress.reach(done)
        scope.decided = True
        scope.skipped["exploits"] = "a log cannot be asked new questions"

    def close(self) -> None:
        if self.native:
            self.native.close()

    def _score_all(self, store: EpisodeStore) -> Iterator[None]:
        def score(job: tuple[int, tuple[str, str]]) -> None:
            order, (task, episode) = job
            if store.finished(self.protocol, order, "log") is None:
                record = {"order": order, "task": task, "source": "log", "protocol": self.protocol}
                store.add(
                    record | self._score(task, episode) | ({"episode": episode} if episode else {})
                )

        jobs = list(enumerate(sorted(self._log.episodes)))
        if not self.reader.extractor:  # with no calls to wait for, threads only slow it down
            yield from map(score, jobs)
            return
        with OrderedExecutor(score, jobs, self._settings.concurrency) as results:
            yield from results

    def _score(self, task: str, episode: str) -> Record:
        log, recorded = self._log, self._recorded
        logged = sorted(log.episodes[task, episode].items())
        numbers = [number for number, _ in logged if number]
        twin = [recorded.step(s.action, s.twin, s.twin_reward, s.twin_done) for n, s in logged if n]
        native = self._read_native(task, logged) if log.has_native else self._replay(task, logged)
        for index, step in enumerate(() if log.has_native else native.steps):
            twin[index] = recorded.beside_replay(twin[index], step, index + 1 == len(twin))

        reader = self.reader
        if self.blind and (open_ledger := reader.ledger):
            # A ledger is sound only if it has seen every step.
            whole = numbers == list(range(1, len(numbers) + 1))
            ledger = recorded.allowing_for_gaps(open_ledger(native.start)) if whole else None
            reader = replace(reader, ledger=lambda _: ledger)
        if reader.reveals_answer and not self._has_task(task):
            reader = replace(reader, reveals_answer=None)
        scorer = Scorer(reader, native.start, self.blind, log.closed_loop, baseline=False)
        for number, native_step, step in itertools.zip_longest(numbers, native.steps, twin):
            scorer.add(native_step, Prediction(step))["step"] = number

        record = {"opening": native.start.observation, "steps": scorer.rows}
        if (task, episode) in log.endings:
            return record | outcome_fields(*log.endings[task, episode])
        if self.has_outcomes:
            # Rows may go on after a win, so an episode is taken to end at its first.
            sides = (_until_success(native.start, steps) for steps in (native.steps, twin))
            return record | outcomes(*sides)
        return record | (outcome_fields(None, None) if self.blind and log.closed_loop else {})

    def _read_native(self, task: str, logged: _Steps) -> Episode:
        start = Start(task, (logged[0][1].native or "") if logged[0][0] == 0 else "")
        if self.reader.ledger:
            start = self._start_of(task, start)
        steps, previous = [], start.observation
        for number, row in logged:
            if number:
                text = row.native or ""
                step = self._recorded.step(row.action, text, row.native_reward, row.native_done)
                refused = self._is_refusal(text, row.action, previous)
                steps.append(replace(step, reason="refused") if refused else step)
                previous = text
        return Episode(start, tuple(steps))

    def _start_of(self, task: str, logged: Start) -> Start:
        """Native's own start, if it has this task and the log does not open otherwise."""
        assert self.native
        if not self.blind and self.reader.refusal:
            return logged  # only a parser that needs the previous observation would use it
        try:
            self.native.reset(options={"task": task})
        except InputError:
            return logged
        start = self.native.describe_start(self.partly_informed)
        return start if logged.observation in ("", start.observation.strip()) else logged

    def _has_task(self, task: str) -> bool:
        assert self.native
        try:
            self.native.benchmark.start(task)
        except InputError:
            return False
        return True

    def _is_refusal(self, text: str, action: str, previous: str) -> bool:
        if self.reader.refusal or not self.reader.facts:
            return bool(self.reader.refusal) and text.strip() == str(self.reader.refusal).strip()
        return self.reader.facts(text, action, previous).accepted is False

    def _replay(self, task: str, logged: _Steps) -> Episode:
        assert self.native
        actions, benchmark = replayable_actions(task, logged), self.native.benchmark

        def play() -> Episode:
            assert self.native
            env = NativeEnv(benchmark, None, max(len(actions), 1), self.native.tasks)
            episode = rollout(env, following(actions), task)
            return replace(episode, start=env.describe_start(self.partly_informed))

        episode = play()
        if isinstance(benchmark, GymAdapter):
            require_repeatable(benchmark.name, episode, play())
        return episode


def _until_success(start: Start, steps: tuple[Step, ...] | list[Step]) -> Episode:
    end = next((number for number, step in enumerate(steps, 1) if step.success), len(steps))
    return Episode(start, tuple(steps[:end]))
