"""One benchmark made ready for a run: its tasks, its twin and its judges."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace

from ..core.config import listed
from ..core.errors import InputError
from ..core.hashing import derive_seed, stream
from ..core.records import JsonObject
from ..envs.native import NativeEnv
from ..envs.rollout import following, rollout
from ..models.caller import Caller
from ..simulators.factory import build_twin, open_native
from ..simulators.gym_twin import GymSimulator
from ..simulators.judges import cases
from ..simulators.judges.factory import AnyJudge, open_judge
from ..simulators.options import CodeTwin, TrainingOptions
from ..simulators.recorded import Recorder
from ..simulators.safeguards import safeguarded
from ..simulators.twin_env import TwinEnv
from .factory import Player
from .playing import Played, play_with
from .settings import CommandConfig
from .turns import brief


def seeded_tasks(tasks: tuple[str, ...], seed: int, count: int | None) -> tuple[str, ...]:
    """Return the first `count` tasks of an order that depends only on the seed. None takes all."""
    order = list(tasks)
    stream("task order", seed).shuffle(order)
    if count and count > len(order):
        raise InputError(
            f"--tasks is {count}, but there are only {len(order)}. "
            "Lower it, or choose another split."
        )
    return tuple(order[:count])


class EnvPair:
    """A native environment with its twin and judges. Threads may share it."""

    def __init__(self, native: NativeEnv, twin: TwinEnv | None, settings: CommandConfig) -> None:
        self.native = native
        self.name = native.benchmark.name
        self.parts = native.benchmark.parts
        self.twin = twin
        self._settings = settings
        for caller in self.parts.engine.callers:
            caller.use_cache(settings.twin_settings.open_cache())
        self.judges: list[AnyJudge] = [
            open_judge(
                judge,
                native.benchmark,
                settings.judge_kinds,
                settings.judge_prompt,
                settings.judge_reference,
                settings.twin_settings.open_cache(),
            )
            for judge in listed(settings.judge)
        ]
        has_expert = self.parts.actions.expert_action is not None
        self._refers = settings.judge_reference or (
            has_expert and any(judge.needs_reference for judge in self.judges)
        )
        if settings.judge_reference and not has_expert:
            raise InputError(f"{self.name} has no expert to give a judge its reference.")
        self._briefing = functools.lru_cache(4096)(functools.partial(brief, native))
        self.reference = functools.lru_cache(4096)(functools.partial(cases.reference_for, native))

    @property
    def callers(self) -> list[Caller]:
        own = self.twin.simulator.callers if self.twin else ()
        return [*own, *self.parts.engine.callers, *self.judge_callers]

    @property
    def judge_callers(self) -> list[Caller]:
        return [caller for judge in self.judges for caller in judge.callers]

    def describe(self) -> JsonObject:
        """Return all that decides its results, for a run's configuration."""
        native, twin = self.native, self.twin
        return {
            "data": native.benchmark.provenance(native.split)._asdict(),
            "env_options": self._settings.stored_options,
            "max_steps": native.max_steps,
            "is_foreign": not self.parts.engine.is_vetted,
            "simulator": twin.simulator.describe() if twin else None,
            "knowledge": twin and ("informed" if twin.informed else "blind"),
            "partly_informed": bool(twin and twin.informed) and not self.parts.briefing.tells_all,
            "lists_admissible": bool(twin and twin.lists_admissible),
            "judges": [judge.describe() for judge in self.judges],
        }

    def seed(self, *purpose: object) -> int:
        """Derive a seed from the run's, for this benchmark and one purpose."""
        return derive_seed(self._settings.seed, self.name, *purpose)

    def task_type(self, task: str) -> str | None:
        type_of = self.parts.briefing.task_type
        return type_of(task) if type_of else None

    def idle_score(self, task: str) -> JsonObject:
        """Return what a record says of doing nothing on a task, if the benchmark tells."""
        wins = self.parts.actions.wins_idly
        return {"do_nothing": wins(task)} if wins else {}

    def verb(self, action: str) -> str:
        verb_of = self.parts.reader.verb
        return verb_of(action) if verb_of else action.partition(" ")[0]

    def play(self, player: Player, task: str, number: int, on_step: Callable[[], None]) -> Played:
        """Play a task's rollout `number` natively."""
        seed = self.seed(task, number)
        return play_with(player, self.native, self.native.fresh(), task, seed, on_step)

    def replay(self, task: str, actions: tuple[str, ...], limit: int | None = None) -> Played:
        """Send fixed actions to native, under another step limit if `limit` gives one."""
        return Played(rollout(self.native.fresh(limit), following(actions), task), ())

    def case(self, played: Played) -> cases.Case:
        """Return an episode as a judge is shown it."""
        task = played.episode.start.task
        reference = self.reference(task) if self._refers else ()
        return played.as_case(self._briefing(task).rules, reference)

    def native_record(
        self, player: Player, task: str, number: int, on_step: Callable[[], None]
    ) -> JsonObject:
        """Play a native episode, and return its record with the judge's verdicts."""
        played = self.play(player, task, number, on_step)
        return played.as_record() | {"verdicts": self._verdicts(played, number)}

    def twin_record(
        self, player: Player, task: str, number: int, on_step: Callable[[], None]
    ) -> JsonObject:
        """Play an episode in the twin, and return its record with a native replay.

        It has native's seed, so the agent acts alike in both until their replies differ.
        """
        twin = self.twin
        assert twin
        recording = Recorder(twin.simulator)
        env = TwinEnv(self.native.fresh(), recording, twin.informed, twin.lists_admissible)
        played = play_with(player, self.native, env, task, self.seed(task, number), on_step)
        episode = self.replay(task, played.episode.actions).episode
        replayed = Played(replace(episode, failure=played.episode.failure), played.turns)
        replay = Played(replayed.episode, ()).as_record()
        return played.as_record(recording.predictions) | {
            "verdicts": self._verdicts(played, number),
            "replay": replay | {"verdicts": self._verdicts(replayed, number, plans=False)},
        }

    def _verdicts(self, played: Played, number: int, plans: bool = True) -> list[JsonObject]:
        """Return the first judge's verdicts. An episode that a failure cut short has none."""
        if not self.judges or played.episode.failure:
            return []
        case, verdicts = self.case(played), []
        for kind in self._settings.judge_kinds:
            if plans or kind in cases.OUTCOME_KINDS:
                for step, part in cases_in(kind, case, played):
                    seed = self.seed(case.task, number, kind, step)
                    verdict = self.judges[0].rate(kind, part, seed)
                    verdicts.append(verdict._asdict() | {"step": step})
        return verdicts


def open_env_pair(settings: CommandConfig, resources: contextlib.ExitStack) -> EnvPair:
    """Open the settings' environment, with its twin if they name a simulator."""
    native = open_native(settings.env, settings.native_settings, settings.rules)
    resources.callback(native.close)
    if settings.simulator is None:
        return EnvPair(native, None, settings)
    simulator = settings.simulator
    if isinstance(simulator, CodeTwin):
        simulator = GymSimulator(simulator.env, settings.native_settings, simulator.options)
        resources.callback(simulator.close)
    twin = build_twin(native, simulator, settings.twin_settings)
    return EnvPair(native, safeguarded(twin, TrainingOptions())[0], settings)


def cases_in(kind: str, case: cases.Case, played: Played) -> list[tuple[int | None, cases.Case]]:
    """Return what a judge of `kind` rates in an episode, each after the number of its step."""
    if kind in cases.OUTCOME_KINDS:
        return [(None, case)]
    parts: list[tuple[int | None, cases.Case]] = []
    for done, turn in enumerate(played.turns):
        is_new = not done or turn.planning is not None
        if len(turn.plan) > done and (kind == cases.ADHERENCE or is_new):
            history = case.history[: done + (kind == cases.ADHERENCE)]
            parts.append((done + 1, replace(case, history=history, plan=turn.plan)))
    return parts
