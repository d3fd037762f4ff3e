"""A log of the twin's replies beside native's. With no native column, its actions are replayed."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...core.errors import InputError
from ...core.records import Episode, Start, Step
from ...envs.contract import Constraints
from ...envs.native import NativeEnv
from ...envs.parts import Reader
from ...envs.refusals import is_error_reply
from ...simulators.factory import open_native
from ...simulators.recorded import RecordedSimulator
from ..comparators.chain import ComparatorChain
from ..comparators.habits import MOST_STEPS
from ..config import CLOSED_LOOP, LOGGED, CheckConfig
from ..records import Outcomes, compare_outcomes, outcomes
from .contract import Branching, EpisodeSource, Gap, Recording, SourcedEpisode, describe_native
from .log_files import LoggedStep, has_action, read_log, replayable_actions

_Steps = list[tuple[int, LoggedStep]]
_SAMPLED_EPISODES = 20  # where each must be replayed, or a parser leaves little to learn


class PairLogSource(EpisodeSource):
    """Gives each logged episode with the twin's side of it, so no model is called.

    A task appears in `tasks` once for each of its episodes.
    """

    def __init__(self, config: CheckConfig, resources: contextlib.ExitStack) -> None:
        assert config.log
        self._log = log = read_log(config.log, config.columns)
        if not log.has_native and config.env is None:
            raise InputError(
                f"{config.log} has no `native` column. Name the environment so that its actions "
                "can be replayed, or map the column with --column native=HEADER."
            )
        self._native, self.chain = None, ComparatorChain()
        if config.env is not None:
            self._native = open_native(config.env, config.native_settings, config.rules)
            resources.callback(self._native.close)
            self.chain = ComparatorChain.of(self._native.benchmark)
            self.tells_all = self._native.benchmark.parts.briefing.tells_all
        self._is_partly_informed = config.knowledge != "blind" and not self.tells_all
        self._is_blind = config.knowledge == "blind" or not self.tells_all  # how it is judged
        self._keys, self._hash = sorted(log.episodes), log.digest()
        self.tasks = [task for task, _ in self._keys]
        self.protocol = CLOSED_LOOP if log.closed_loop else LOGGED
        self.simulator = RecordedSimulator(self._hash)
        if zeroth := sum(0 in steps and has_action(steps[0]) for steps in log.episodes.values()):
            self.notes = [
                f"In {zeroth} episodes step 0 has an action. Step 0 is the reset and was not "
                "scored; number actions from 1."
            ]
        self._find_gaps()
        self.chain = replace(self.chain, one_run=log.has_native).learn(self._sample())

    def _sample(self) -> Iterator[Episode]:
        """Native's side of a bounded number of episodes, from all over the log."""
        log = self._log
        steps = sum(map(len, log.episodes.values()))
        keys = self._keys[:: max(1, steps // MOST_STEPS)]
        if self.chain.reader.facts or not log.has_native:
            keys = keys[:: max(1, len(keys) // _SAMPLED_EPISODES)]
        for key in keys:
            logged = sorted(log.episodes[key].items())
            if log.has_native:
                yield self._read_native(key[0], logged[:MOST_STEPS])
            else:
                yield self._replay(key[0], logged)

    def _find_gaps(self) -> None:
        log = self._log
        steps = [step for episode in log.episodes.values() for step in episode.values()]

        def sides_with(what: str) -> int:
            native = any(getattr(step, f"native_{what}") is not None for step in steps)
            twin = any(getattr(step, f"twin_{what}") is not None for step in steps)
            return (native or not log.has_native) + twin

        rewards, endings = sides_with("reward"), sides_with("done")
        self._recorded = recorded = Recorded(rewards == 2, endings == 2)
        self._has_outcomes = recorded.rewards or recorded.endings or bool(log.endings)
        # Where one side alone records them, there are outcomes that were not compared.
        is_one_sided = (rewards == 1 and log.has_native) or (
            1 in (rewards, endings) and not self._has_outcomes
        )
        self.partial_gates = {"outcome_disagreement"} if is_one_sided else set()
        self.gaps = gaps = {}
        if not self._has_outcomes:
            gaps["outcome_disagreement"] = Gap("the log has no rewards or endings for both sides")
        if not (self.chain.reader.constraints and log.closed_loop):
            reason = "it needs a test of what is possible, and the twin's own history"
            gaps["impossible_episodes"] = Gap(reason)

    def describe(self) -> dict[str, Any]:
        if self._native is None:
            return super().describe()
        # Logged pairs use the environment's parser, but not its tasks.
        return describe_native(self._native) | ({"data": None} if self._log.has_native else {})

    def episode(self, order: int, policy: str) -> SourcedEpisode:
        task, name = key = self._keys[order]
        logged, recorded = sorted(self._log.episodes[key].items()), self._recorded
        numbers = [number for number, _ in logged if number]
        twin = [recorded.step(s.action, s.twin, s.twin_reward, s.twin_done) for n, s in logged if n]
        if self._log.has_native:
            native = self._read_native(task, logged)
        else:
            native = self._replay(task, logged)
            for index, step in enumerate(native.steps):
                twin[index] = recorded.beside_replay(twin[index], step, index + 1 == len(twin))
        fields: dict[str, Any] = {**self._outcomes(key, native, twin)}
        if name:
            fields["episode"] = name
        simulator, reader = RecordedSimulator(self._hash, twin), self._reader(task, numbers)
        return SourcedEpisode(native, Recording(simulator, numbers, reader, fields))

    def _reader(self, task: str, numbers: list[int]) -> Reader:
        reader = self.chain.reader
        if self._is_blind and (constraints := reader.constraints):
            # Constraints are sound only if they have seen every step.
            is_whole = numbers == list(range(1, len(numbers) + 1))
            allowing = self._recorded.allowing_for_gaps
            lenient = (lambda start: allowing(constraints(start))) if is_whole else None
            reader = replace(reader, constraints=lenient)
        if reader.reveals_answer and not self._has_task(task):
            reader = replace(reader, reveals_answer=None)
        return reader

    def _outcomes(self, key: tuple[str, str], native: Episode, twin: list[Step]) -> Outcomes:
        if key in self._log.endings:
            return outcomes(*self._log.endings[key])
        if self._has_outcomes:
            sides = (_until_success(native.start, steps) for steps in (native.steps, twin))
            return compare_outcomes(*sides)
        return outcomes(None, None) if self._is_blind and self._log.closed_loop else {}

    def _read_native(self, task: str, logged: _Steps) -> Episode:
        start = Start(task, (logged[0][1].native or "") if logged[0][0] == 0 else "")
        if self.chain.reader.constraints:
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
        assert self._native
        if not self._is_blind and self.chain.refusal:
            return logged  # only a parser that needs the previous observation would use it
        try:
            self._native.reset(options={"task": task})
        except InputError:
            return logged
        start = self._native.describe_start(self._is_partly_informed)
        return start if logged.observation in ("", start.observation.strip()) else logged

    def _has_task(self, task: str) -> bool:
        assert self._native
        try:
            self._native.benchmark.start(task)
        except InputError:
            return False
        return True

    def _is_refusal(self, text: str, action: str, previous: str) -> bool:
        refusal, facts = self.chain.refusal, self.chain.reader.facts
        if refusal:
            return text.strip() == refusal.strip()
        if facts is None:
            return is_error_reply(text)
        return facts(text, action, previous).accepted is False

    def _replay(self, task: str, logged: _Steps) -> Episode:
        assert self._native
        actions, benchmark = replayable_actions(task, logged), self._native.benchmark
        env = NativeEnv(benchmark, None, max(len(actions), 1), self._native.tasks)
        branching = Branching(env, self._is_partly_informed)
        episode = branching.replay(task, actions)
        if not benchmark.parts.engine.is_vetted:
            branching.require_repeatable(episode)
        return episode


def _until_success(start: Start, steps: Sequence[Step]) -> Episode:
    """Rows may go on after a win, so an episode is taken to end at its first."""
    end = next((number for number, step in enumerate(steps, 1) if step.success), len(steps))
    return Episode(start, tuple(steps[:end]))


_USUAL_ENDINGS = ((0.0, False, False), (1.0, True, True), (0.0, True, False))
_ENDING_FAULTS = ("false_success", "missed_success", "wrong_reward", "wrong_termination")


@dataclass(frozen=True)
class Recorded:
    """What the log records for both sides. Whatever it does not is never held against the twin."""

    rewards: bool
    endings: bool

    def step(self, action: str, text: str, reward: float | None, done: bool | None) -> Step:
        """An empty cell is no reward, or no ending. With only one column, it decides success."""
        amount = reward if reward and self.rewards else 0.0
        ends = bool(done) and self.endings
        wins = amount >= 1 and (ends or not self.endings) if self.rewards else ends
        return Step(action, text, amount, ends, wins)

    def beside_replay(self, twin: Step, native: Step, is_last: bool) -> Step:
        """A replay knows more than the log does, so the twin's gaps are filled to agree with it."""
        if self.rewards and self.endings:
            # Most harnesses also log `done` when they give up at their step limit.
            gave_up = is_last and twin.terminated and not twin.success
            return replace(twin, terminated=native.terminated) if gave_up else twin
        if self.rewards and twin.success == native.success:
            return replace(twin, terminated=native.terminated)
        if self.rewards or (self.endings and twin.terminated != native.terminated):
            return twin
        return replace(
            twin, reward=native.reward, terminated=native.terminated, success=native.success
        )

    def allowing_for_gaps(self, constraints: Constraints | None) -> Constraints | None:
        whole = self.rewards and self.endings
        return constraints if whole or constraints is None else _GapConstraints(constraints, self)


class _GapConstraints(Constraints):
    """Objects to a step only if it would object however the unrecorded columns had read."""

    def __init__(self, constraints: Constraints, recorded: Recorded) -> None:
        self._constraints = constraints
        self._recorded = recorded

    def violation(self, step: Step) -> str | None:
        rewards, endings = self._recorded.rewards, self._recorded.endings
        readings = [
            replace(step, reward=reward, terminated=ends, success=wins)
            for reward, ends, wins in _USUAL_ENDINGS
            if (not rewards or reward == step.reward) and (not endings or ends == step.terminated)
        ]
        labels = [self._constraints.violation(reading) for reading in readings or [step]]
        return None if None in labels else min(labels, key=lambda label: label in _ENDING_FAULTS)

    def record(self, step: Step) -> None:
        self._constraints.record(step)
