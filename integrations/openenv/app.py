"""A hosted benchmark as an OpenEnv application. Each WebSocket has an episode of its own."""

import importlib.metadata
import urllib.parse
from typing import Any

from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.types import EnvironmentMetadata
from pydantic import Field
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...core.errors import InputError
from ...core.runs import slug
from ..hosting import Host, rules_of
from .remote import DESCRIPTION

ACTION_LIMIT = 100_000  # characters
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class TextAction(Action):
    text: str = Field(max_length=ACTION_LIMIT)


class TextObservation(Observation):
    """The reply to a reset or a step.

    `done` is also true when the step limit has `truncated` the episode.
    """

    text: str
    task: str
    admissible: list[str]
    success: bool
    reason: str
    truncated: bool = False
    rules: str = Field("", description="Given at a reset")


class Session(Environment[TextAction, TextObservation, State]):
    """One WebSocket's episode."""

    SUPPORTS_CONCURRENT_SESSIONS = True
    host: Host

    def __init__(self) -> None:
        super().__init__()
        self._env, self._state, self._is_over = self.host.new(), State(), True

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, **options: Any
    ) -> TextObservation:
        text, info = self._env.reset(seed=seed, options=options)
        self._state, self._is_over = State(episode_id=episode_id or info["task"]), False
        return _observed(text, info, rules=_encodable(rules_of(self._env)))

    def step(self, action: TextAction, timeout_s: float | None = None, **_: Any) -> TextObservation:
        """A simulator's failure is sent as an error, and the same action may be tried again."""
        if self._is_over:
            raise InputError("No episode is under way. Reset first, over the WebSocket at /ws.")
        text, reward, terminated, truncated, info = self._env.step(action.text)
        self._state.step_count += 1
        self._is_over = terminated or truncated
        return _observed(text, info, reward=reward, done=self._is_over, truncated=truncated)

    @property
    def state(self) -> State:
        return self._state

    def get_metadata(self) -> EnvironmentMetadata:
        name, version = self.host.benchmark.name, importlib.metadata.version("twingym")
        return EnvironmentMetadata(name=name, description=f"{name}, by twingym", version=version)

    def list_splits(self) -> list[str]:
        return [self.host.split]

    def list_tasks(self, split: str) -> list[dict[str, str]]:
        return [{"task": task} for task in self.host.tasks if split == self.host.split]


def build_app(host: Host, sessions: int, is_local: bool) -> ASGIApp:
    session = type("Session", (Session,), {"host": host})
    name = slug(host.benchmark.name)
    app = create_fastapi_app(session, TextAction, TextObservation, sessions, env_name=name)
    trial = host.new()
    trial.reset(options={"task": host.tasks[0]})
    description = {
        "version": 1,
        "tasks": host.tasks,
        "max_steps": host.max_steps,
        "rules": _encodable(rules_of(trial)),
    }
    app.get(DESCRIPTION)(lambda: description)
    return _refusing_web_pages(app) if is_local else app


def _refusing_web_pages(app: ASGIApp) -> ASGIApp:
    """Wrap the application so that it refuses other sites' pages.

    Any page in the user's browser can reach loopback, and a twin's steps cost money.
    """

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        origin = None if scope["type"] == "lifespan" else Headers(scope=scope).get("origin")
        if origin and urllib.parse.urlsplit(origin).hostname not in _LOOPBACK:
            refusal = PlainTextResponse("Other sites' pages are refused.", 403)
            await (refusal if scope["type"] == "http" else WebSocketClose())(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guarded


def _observed(text: str, info: dict[str, Any], **more: Any) -> TextObservation:
    return TextObservation(
        text=_encodable(text),
        admissible=list(map(_encodable, info["admissible"])),
        **{name: info[name] for name in ("task", "success", "reason")},
        **more,
    )


def _encodable(text: str) -> str:
    """Model text can hold lone surrogates."""
    return text.encode(errors="backslashreplace").decode()
