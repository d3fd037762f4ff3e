"""Somebody else's OpenEnv environment, with field names of its own. It prints its port."""

import random
import socket
import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app


class Turn(Action):
    direction: str


class Reading(Observation):
    value: int
    admissible: list[str] = ["up", "down"]  # noqa: RUF012


class Dial(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed=None, episode_id=None, **_):
        self.value = random.Random(seed).randint(0, 2)
        return Reading(value=self.value)

    def step(self, action, timeout_s=None, **_):
        self.value += {"up": 1, "down": -1}.get(action.direction, 0)
        return Reading(value=self.value, reward=float(self.value >= 3), done=self.value >= 3)

    @property
    def state(self):
        return State()


listener = socket.create_server(("127.0.0.1", 0))
app = create_fastapi_app(Dial, Turn, Reading, max_concurrent_envs=int(sys.argv[1]))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
