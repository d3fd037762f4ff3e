"""Plays one episode with an agent, and turns it into a case for a judge or a record for a run."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Unpack

import gymnasium

from ..core.errors import InputError
from ..core.hashing import derive_seed
from ..core.records import Episode, Start, Step
from ..core.validation import validated
from ..envs.native import NativeEnv
from ..envs.rollout import rollout
from ..simulators.contract import Prediction
from ..simulators.judges.cases import Case, Exchange, exchanges
from ..simulators.twin import Twin
from .factory import Player
from .options import AgentConfig, AgentKeywords
from .turns import Turn


class Played(NamedTuple):
    """One episode of an agent.

    Attributes:
        episode: Its `start`, `steps`, `actions` and `success`, and the kind of model `failure`
            that cut it short, if any.
        turns: What the agent did, with one entry for each step.

    Example:
        >>> run_episode(gym.make("twingym/Maze-v0"), "expert").episode.success
        True
    """

    episode: Episode
    turns: tuple[Turn, ...]

    def as_case(self, rules: str, reference: tuple[Exchange, ...]) -> Case:
        """Return the episode as a judge is shown it."""
        start = self.episode.start
        history = exchanges(self.episode.steps, [turn.thought for turn in self.turns])
        return Case(start.task, rules, start.observation, history, (), reference)

    def as_record(self, predictions: Sequence[Prediction] = ()) -> dict[str, Any]:
        """Return the episode as it is stored, with the simulator's replies if it had any."""
        episode = self.episode
        steps = [_step_record(step) for step in episode.steps]
        for step, turn in zip(steps, self.turns, strict=False):
            calls = {"agent": turn.call, "planner": turn.planning}
            step["well_formed"] = turn.well_formed
            step |= {role: call._asdict() for role, call in calls.items() if call}
            if turn.plan:
                step["plan"] = turn.plan
        for step, prediction in zip(steps, predictions, strict=False):
            if prediction.prompt:
                step["simulator"] = {"prompt": prediction.prompt, "reply": prediction.reply}
        return {
            "opening": episode.start.observation,
            "steps": steps,
            "success": None if episode.failure else episode.success,
            "failure": episode.failure,
        }


def _step_record(step: Step) -> dict[str, Any]:
    fields = {"action": step.action, "observation": step.observation, "reward": step.reward}
    return fields | {"refused": bool(step.reason)}


def play_with(
    player: Player,
    native: NativeEnv,
    env: gymnasium.Env[str, str],
    task: str,
    seed: int,
    on_step: Callable[[], None] = lambda: None,
) -> Played:
    """Play one episode in `env`, which is `native`'s like or its twin."""
    agent = player.begin(native, task, derive_seed(seed, "agent"))

    def policy(start: Start, steps: Sequence[Step]) -> str | None:
        on_step()
        return agent(start, steps)

    episode = rollout(env, policy, task, seed)
    return Played(episode, tuple(agent.turns[: len(episode.steps)]))


def run_episode(
    env: gymnasium.Env[str, str],
    agent: Any = None,
    *,
    task: str | None = None,
    seed: int = 0,
    **settings: Unpack[AgentKeywords],
) -> Played:
    """Play one episode with an agent. It writes no run folder.

    Args:
        env: One of twingym's environments, native or twin.
        agent: A built-in agent's name, such as `react` or `expert`, or a function from an
            observation and `info` to an action.
        task: The task's id. Without one, `seed` draws a task.
        seed: Decides all sampling.
        **settings: The agent's own, such as `model`.

    Returns:
        The episode, and what the agent did at each step.

    Example:
        >>> run_episode(gym.make("twingym/Maze-v0"), "expert", seed=3).episode.success
        True
    """
    inner = env.unwrapped
    if not isinstance(inner, NativeEnv | Twin):
        raise InputError("run_episode takes an environment that twingym made.")
    agents = validated(AgentConfig, {**settings, "agent": agent}).each_agent()
    if len(agents) != 1:
        raise InputError("run_episode takes one agent, such as agent='react', model='openai/NAME'.")
    if isinstance(inner, Twin) and not (inner.raises and inner.is_text):
        env = inner.text  # agents play in text, and a failure is recorded as one
    player, native = Player(agents[0]), inner.native
    task = task or str(native.fresh().reset(seed=seed)[1]["task"])
    player.require_fit(native, [task])
    return play_with(player, native, env, task, seed)
