"""`play`: one task by hand, with a twin's reply beside native's if there is one."""

import contextlib
import functools
import sys
from typing import Any, NamedTuple

from ..agents.settings import CommandConfig
from ..core.errors import InputError, ModelFailure
from ..core.hashing import derive_seed
from ..core.records import Start, Step
from ..core.report.numbers import plural
from ..core.report.tables import Table
from ..envs.native import NativeEnv, NativeSnapshot
from ..envs.rollout import record_step
from ..fidelity.comparators.chain import ComparatorChain
from ..fidelity.scoring import Scorer
from ..simulators.factory import TWIN_SETTINGS, build_twin, open_native
from ..simulators.twin_env import TwinEnv
from .terminal import Terminal

_HELP = "Type an action, or one of :actions, :expert, :undo, :rules and :quit."


class _Move(NamedTuple):
    before: NativeSnapshot
    step: Step


def play(given: dict[str, Any]) -> None:
    """Play one task with actions from standard input, until it ends or the player quits."""
    task = given.pop("task", None)
    settings = CommandConfig.read(given)
    if settings.simulator is None:
        settings.refuse_given(TWIN_SETTINGS, "needs --simulator")
    if sys.stdin.isatty():
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  it gives input() editing and history
    with open_native(settings.env, settings.native_settings, settings.rules) as env:
        twin = None
        if settings.simulator:
            twin = build_twin(env.fresh(), settings.simulator, settings.twin_settings)
        env.reset(seed=abs(settings.seed), options={"task": task})
        with contextlib.suppress(EOFError, KeyboardInterrupt):
            _Game(env, twin, settings.seed).run()


class _Game:
    """One episode at the terminal.

    The twin is given native's history, so one mistake does not spoil its later replies.
    """

    def __init__(self, native: NativeEnv, twin: TwinEnv | None, seed: int) -> None:
        self._native = native
        self._twin = twin
        self._seed = seed
        self._start: Start = native.describe_start(twin is not None and twin.informed)
        self._moves: list[_Move] = []
        self._terminal = Terminal()

    @property
    def _latest(self) -> Step | Start:
        return self._moves[-1].step if self._moves else self._start

    def run(self) -> None:
        say = self._terminal.say
        say(f"{self._native.benchmark.name}, task {self._start.task}. {_HELP}", "dim")
        say(self._start.observation)
        while (line := input("> ").strip()) != ":quit":
            if not sys.stdin.isatty():
                say(line)  # so that a piped game reads like a typed one
            try:
                action = self._command(line) if line.startswith(":") else line
                if action and self._act(action):
                    return
            except (InputError, ModelFailure) as error:
                say(str(error), "yellow")

    def _command(self, line: str) -> str | None:
        """Carry out a line such as :undo, and return the action that it leads to, if any."""
        say = self._terminal.say
        if line == ":expert":
            action = self._native.expert_action()
            say(f"The expert: {action}" if action else "The expert sees no way to win.", "dim")
            return action
        if line == ":actions":
            say("\n".join(self._latest.admissible))
        elif line == ":rules":
            say(self._start.rules)
        elif line == ":undo" and self._moves:
            self._native.restore(self._moves.pop().before)
            say(self._latest.observation)
        else:
            say("There is nothing to undo." if line == ":undo" else _HELP, "dim")
        return None

    def _act(self, action: str) -> bool:
        """Take one step, and return whether the episode has ended."""
        before, say = self._native.snapshot(), self._terminal.say
        observation, reward, terminated, truncated, info = self._native.step(action)
        step = record_step(action, observation, reward, terminated, info)
        try:
            if self._twin:
                self._compare(self._twin, step)
            else:
                say(observation.strip())
        except BaseException:
            self._native.restore(before)
            raise
        self._moves.append(_Move(before, step))
        if terminated or truncated:
            steps = plural(len(self._moves), "step")
            say(f"{_ending(step, truncated)} after {steps}, with reward {reward:g}.", "bold")
        return terminated or truncated

    def _compare(self, twin: TwinEnv, step: Step) -> None:
        benchmark, history = self._native.benchmark, [move.step for move in self._moves]
        knows_all = twin.informed and benchmark.parts.briefing.tells_all
        chain = ComparatorChain.of(benchmark)
        scorer = Scorer(chain, self._start, not knows_all, False, baseline=False)
        for earlier in history:
            scorer.advance(earlier, earlier)
        shown, seed = [each.as_shown() for each in history], derive_seed(self._seed, len(history))
        state = functools.reduce(twin.simulator.force, shown, twin.simulator.begin(self._start))
        _, prediction = twin.simulator.step(state, step.action, seed)
        row = scorer.peek(step, prediction)
        title = f"The twin's reply: {row['label']}"
        if row["fault"]:
            title += ", a fault"
        sides = [_reply(step), _reply(prediction.step)]
        self._terminal.table(Table(title, ["Native", "Twin"], [sides]))


def _reply(step: Step) -> str:
    text = step.observation.strip()
    return f"{text}\n[reward {step.reward:g}, ends]" if step.terminated else text


def _ending(step: Step, truncated: bool) -> str:
    if step.success:
        return "Won"
    return "Out of steps" if truncated else "Not won"
