"""Turns an action's text into moves, and what the moves did into a reply."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ..adapters.replay_pool import ReplayPool
from ..contract import Outcome
from .commands import CHECK, Command, Menu, Refusal, menu
from .engine import Engine
from .narration import COMPLETED, FAILED, GOAL, LISTING, NO_CHANGE, UNKNOWN_ACTION, describe
from .view import MOVES
from .world import Scene, World

LOW_ACTIONS = ("turn left", "turn right", "go forward", "pick up", "drop", "toggle")
_LOW_MENU = Menu({a: Command(move) for a, move in zip(LOW_ACTIONS, MOVES, strict=True)}, {})
_CHECK = re.compile(r"check(?: \w+){0,3}")


class Style(NamedTuple):
    """The settings that decide how commands are read and replies are written."""

    text: str
    upstream: bool

    @property
    def agentgym(self) -> bool:
        """Whether AgentGym's faults apply. BabyAI-Text shares only its discounted reward."""
        return self.upstream and self.text == "high"

    def menu(self, scene: Scene) -> Menu:
        if self.text == "low":
            return _LOW_MENU
        return menu(scene.view, scene.heading if self.upstream else None)

    def command(self, action: str) -> str:
        """Return the action as a menu would list it."""
        action = action.strip().lower()
        asks = "check" in action if self.upstream else _CHECK.fullmatch(action)
        return CHECK if asks and self.text == "high" else action

    def answer(self, scene: Scene, action: str, run: Callable[[str], tuple[Any, Scene]]) -> Outcome:
        """Return the outcome of an action.

        `run` makes the moves. If none is made, the outcome's state is None.
        """
        action, (offered, refused) = self.command(action), self.menu(scene)
        if action not in offered:
            is_blank = not action and self.text == "high"
            unknown = Refusal(NO_CHANGE if is_blank else UNKNOWN_ACTION, "unknown action")
            reply, reason = refused.get(action, unknown)
            return Outcome(None, reply, tuple(offered), reason=reason)
        if not (moves := offered[action].moves):
            reply = LISTING + ", ".join(offered) if action == CHECK else NO_CHANGE
            return Outcome(None, reply, tuple(offered))
        return self.report(*run(moves))

    def report(self, state: Any, scene: Scene) -> Outcome:
        text, wins = describe(scene.view, self.text), scene.verdict == "won"
        if scene.verdict:
            ending = COMPLETED if wins or self.agentgym else FAILED
            text += ("\n " if self.text == "high" else "\n") + ending
        ends = scene.worth > 0.5 if self.agentgym else bool(scene.verdict)
        reward = scene.worth if self.upstream else float(wins)
        admissible = tuple(self.menu(scene).offered)
        return Outcome(state, text, admissible, reward, ends, wins and ends, "", scene.changed)

    def imitate(self, world: World, action: str) -> Outcome:
        """Take a step in a copy of a level. The outcome's state is the copy after it."""

        def run(moves: str) -> tuple[World, Scene]:
            after, verdict = world.run(moves, self.agentgym)
            return after, after.scene(world, verdict)

        outcome = self.answer(world.scene(world, ""), action, run)
        return outcome._replace(state=outcome.state or world)


class State(NamedTuple):
    """A point in an episode.

    `runs` holds the moves of each action that made any.
    """

    task: str
    runs: tuple[str, ...]
    scene: Scene
    steps_left: int  # of the level's own limit
    over: bool = False


class Game:
    """Plays BabyAI in one style, on a pool of minigrid engines."""

    def __init__(self, style: Style) -> None:
        self.style = style
        self._pool = ReplayPool(functools.partial(Engine, style.agentgym))

    def start(self, task: str) -> Outcome:
        with self._pool.at(task, ()) as engine:
            scene, mission, limit = engine.opening, engine.level.mission, engine.level.max_steps
        if self.style.agentgym:
            mission = mission.replace("then", "and").replace("after you", "and")
        opening = self.style.report(State(task, (), scene, limit), scene)
        return opening._replace(observation=f"{GOAL}{mission}\n{opening.observation}")

    def step(self, state: State, action: str) -> Outcome:
        def run(moves: str) -> tuple[tuple[tuple[str, ...], Scene], Scene]:
            runs = (*state.runs, moves)
            scene = self._pool.replay(state.task, runs)
            # Minigrid would pay for the same win again.
            return (runs, scene), scene._replace(verdict="", worth=0.0) if state.over else scene

        outcome = self.style.answer(state.scene, action, run)
        runs, scene = outcome.state or (state.runs, state.scene)
        left, over = state.steps_left - 1, state.over or outcome.terminated
        return outcome._replace(
            state=State(state.task, runs, scene, left, over),
            terminated=over,
            truncated=self.style.text == "low" and left <= 0 and not over,
        )

    def world(self, state: State) -> World:
        with self._pool.at(state.task, state.runs) as engine:
            return engine.world()

    def close(self) -> None:
        self._pool.close()
