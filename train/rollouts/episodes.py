"""Plays one episode with the ordinary agents, keeping each model call as a row."""

import threading
from collections.abc import Mapping, Sequence

from ...agents.env_pair import EnvPair
from ...agents.factory import Player
from ...agents.options import AgentConfig
from ...agents.playing import Played
from ...core.executor import Cancelled
from ...core.records import Start, Step
from ...core.replies.reasoning import split_reasoning
from ...envs.rollout import rollout
from ...models.protocol import Reply, Request
from ...simulators.twin_env import TwinEnv
from ..data.rows import AGENT, PLANNER, TWIN, Mode, Row
from .authors import Author, Scene


class _GaveUp(Exception):
    pass


class _Seat:
    """The model that one role of one episode's agent calls."""

    name = "training"

    def __init__(self, role: str, author: Author, scene: Scene, rows: list[Row]) -> None:
        self._role, self._author, self._scene, self._rows = role, author, scene, rows

    def generate(self, request: Request) -> Reply:
        row = self._author.write(self._role, request, self._scene)
        if row is None:
            raise _GaveUp
        self._rows.append(row)
        return Reply(*split_reasoning(row.text), "stop", len(row.prompt), len(row.response))


def play_episode(
    env_pair: EnvPair,
    task: str,
    mode: Mode,
    seed: int,
    options: AgentConfig,
    authors: Mapping[str, Author],
    cancel: threading.Event,
) -> tuple[Played, list[Row]]:
    scene, rows = Scene(env_pair, task, seed, options.agent), []
    seats = {"model": _Seat(AGENT, authors[AGENT], scene, rows)}
    if options.agent == "adaplan":
        seats["planner"] = _Seat(PLANNER, authors[PLANNER], scene, rows)
    agent = Player(options.model_copy(update=seats)).begin(env_pair.native, task, seed)
    env = env_pair.native.fresh()
    if mode == TWIN:
        assert env_pair.twin
        env = TwinEnv(
            env, env_pair.twin.simulator, env_pair.twin.informed, env_pair.twin.lists_admissible
        )

    def policy(start: Start, steps: Sequence[Step]) -> str | None:
        if cancel.is_set():
            raise Cancelled
        scene.start, scene.steps = start, steps
        try:
            return agent(start, steps)
        except _GaveUp:
            return None

    episode = rollout(env, policy, task, seed)
    taken = len(episode.steps)
    return Played(episode, tuple(agent.turns[:taken])), [row for row in rows if row.turn < taken]
