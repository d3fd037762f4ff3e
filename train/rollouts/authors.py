"""Plays one episode, whose replies the policy, an expert or another model writes."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ...agents.env_pair import EnvPair
from ...agents.factory import Player
from ...agents.options import AgentConfig
from ...agents.plans import numbered
from ...agents.playing import Played
from ...core.errors import InputError, ModelFailure
from ...core.executor import Cancelled
from ...core.hashing import derive_seed
from ...core.records import Start, Step
from ...core.replies.reasoning import split_reasoning
from ...envs.native import NativeEnv
from ...envs.policies import available_sources
from ...envs.rollout import rollout
from ...models.cache import ResponseCache
from ...models.caller import Caller
from ...models.config import as_config
from ...models.protocol import Reply, Request, Sample, TokenRequest
from ...simulators.twin_env import TwinEnv
from ..data.rows import AGENT, PLANNER, TWIN, Mode, Row
from ..policy.chat import Chat

EXPERTS = ("expert", "searching")


@dataclass
class Scene:
    """One episode so far, as its agent was shown it. `agent` is that agent's kind."""

    env_pair: EnvPair
    task: str
    seed: int
    agent: str
    start: Start | None = None
    steps: Sequence[Step] = ()
    _native: NativeEnv | None = None
    _followed: list[tuple[str, ...]] = field(default_factory=list)

    def native(self) -> tuple[NativeEnv, tuple[str, ...]]:
        """For an expert: an engine of its own that has taken the same actions, and those that it
        now admits. A twin never sees it."""
        if self._native is None:
            self._native = self.env_pair.native.fresh()
            self._followed.append(self._native.reset(options={"task": self.task})[1]["admissible"])
        for step in self.steps[len(self._followed) - 1 :]:
            self._followed.append(self._native.step(step.action)[4]["admissible"])
        return self._native, self._followed[-1]

    def call_seed(self, role: str) -> int:
        return derive_seed(self.seed, role, len(self.steps))

    def written(self, role: str, request: Request, text: str) -> Row:
        """A row without token ids."""
        return Row(role, len(self.steps), request.messages, (), (), text)


class Author(Protocol):
    """Whoever writes the replies of one role."""

    def write(self, role: str, request: Request, scene: Scene) -> Row | None:
        """None ends the episode. It is called from the episode's thread."""
        ...


@dataclass(frozen=True)
class PolicyAuthor:
    """The policy that is being trained.

    A reply that reaches its limit is the policy's own doing, so it is played as it stands.
    """

    chat: Chat
    sample: Callable[[TokenRequest], Sample]
    window: int
    reply_tokens: int
    temperature: float

    def write(self, role: str, request: Request, scene: Scene) -> Row:
        prompt = self.chat.prompt(request.messages)
        limit = min(self.reply_tokens, self.window - len(prompt))
        sample = None
        if limit > 0:
            seed = scene.call_seed(role)
            sample = self.sample(TokenRequest(prompt, limit, self.temperature, seed))
        if sample is None or (not sample.ended and len(sample.tokens) < self.reply_tokens):
            raise ModelFailure("context_overflow", f"the prompt has {len(prompt)} tokens")
        tokens, log_probs, ended = sample
        text = self.chat.opened + self.chat.decode(tokens[:-1] if ended else tokens)
        return Row(role, len(scene.steps), request.messages, prompt, tokens, text, ended, log_probs)


@dataclass(frozen=True)
class ExpertAuthor:
    """A benchmark's expert. Its plan is the rest of its own episode."""

    name: str = "expert"

    def describe(self) -> dict[str, Any]:
        return {"name": self.name}

    def require_fit(self, env_pairs: Iterable[EnvPair]) -> None:
        for env_pair in env_pairs:
            if self.name not in available_sources(env_pair.native):
                raise InputError(
                    f"{env_pair.name} has no {self.name} agent. Name a --teacher model."
                )

    def write(self, role: str, request: Request, scene: Scene) -> Row | None:
        native = scene.native()[0]
        if role == PLANNER:
            return scene.written(role, request, numbered(self.plan(native), len(scene.steps) + 1))
        action = native.expert_action(self.name == "searching")
        if action is None:
            return None
        return scene.written(role, request, as_reply(scene.agent, action))

    def plan(self, native: NativeEnv, limit: int | None = None) -> list[str]:
        env, actions, is_over = native.fresh(), [], False
        env.restore(native.snapshot())
        while not is_over and (action := env.expert_action(self.name == "searching")) is not None:
            actions.append(" ".join(action.split()))
            is_over = any(env.step(action)[2:4]) or len(actions) == limit
        return actions


@dataclass(frozen=True)
class ModelAuthor:
    """Another model, such as a teacher."""

    caller: Caller

    def describe(self) -> dict[str, Any]:
        return self.caller.describe()

    def require_fit(self, env_pairs: Iterable[EnvPair]) -> None:
        """A model can attempt any benchmark."""

    def write(self, role: str, request: Request, scene: Scene) -> Row:
        reply = self.caller.call(request.messages, scene.call_seed(role), request.is_enough).reply
        return scene.written(role, request, reply.text)


def open_teacher(given: Any, role: str, cache: ResponseCache | None) -> ExpertAuthor | ModelAuthor:
    """Return the expert or the model that `given` names."""
    if isinstance(given, str) and given.lower() in EXPERTS:
        return ExpertAuthor(given.lower())
    return ModelAuthor(Caller(as_config(given), role, cache))


def as_reply(agent: str, action: str) -> str:
    """The shortest reply with which that kind of agent takes `action`."""
    return action if agent == "tools" else f"Action: {action}"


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
    """Play one episode with the ordinary agents, and keep each model call as a row."""
    scene, rows = Scene(env_pair, task, seed, options.agent), []
    seats = {"model": _Seat(AGENT, authors[AGENT], scene, rows)}
    if options.agent == "adaplan":
        seats["planner"] = _Seat(PLANNER, authors[PLANNER], scene, rows)
    agent = Player(options.model_copy(update=seats)).begin(env_pair.native, task, seed)
    env = env_pair.native.fresh()
    if mode == TWIN:
        twin = env_pair.twin
        assert twin
        env = TwinEnv(env, twin.simulator, twin.informed, twin.lists_admissible)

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
