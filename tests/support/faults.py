"""The ways in which a paid endpoint fails, and three commands to run against them."""

import threading
import time
from collections import Counter

from twingym.agents import evaluate
from twingym.core.hashing import stream
from twingym.fidelity import audit_judge, check

from .models import maze_from_prompt
from .server import Raw, completion, error

TIMEOUT = 0.5  # seconds; a hang outlasts it
_WHOLE = completion("Success [SUCCESS]").body

FAULTS = {
    "429": lambda: error(429, "slow down", ("Retry-After", "0")),
    "500": lambda: error(500, "oops"),
    "hang": lambda: time.sleep(TIMEOUT + 0.2),
    "dropped connection": lambda: None,
    "cut-off JSON": lambda: Raw(200, _WHOLE[:60], (("Content-Length", str(len(_WHOLE))),)),
    "malformed JSON": lambda: Raw(200, _WHOLE.replace('"', "'")),
    "empty choices": lambda: Raw(200, '{"choices": []}'),
    "null content": lambda: completion(None),
    "filtered reply": lambda: completion("Success [SUCCESS]", "content_filter"),
    "filtered prompt": lambda: error(400, "It triggered the content management policy."),
}


class Faulty:
    """A server's `respond` that fails a share of attempts, drawn by the request and its try."""

    def __init__(self, respond, rate=0.2):
        self.injected = Counter()
        self._respond, self._rate = respond, rate
        self._tries, self._lock = Counter(), threading.Lock()

    def __call__(self, body):
        with self._lock:
            self._tries[str(body)] += 1
            rng = stream(body, self._tries[str(body)])
            kind = rng.choice(list(FAULTS)) if rng.random() < self._rate else None
            self.injected.update([kind] if kind else [])
        return FAULTS[kind]() if kind else self._respond(body)


def every_role(body):
    """A maze's simulator, agent or judge, by the model's name. Each is sometimes wrong."""
    messages = [each["content"] for each in body["messages"]]
    rng = stream(messages)
    if body["model"] == "simulator":
        return maze_from_prompt(messages, 0.1)
    if body["model"] == "agent":
        return f"Action: move {rng.choice(['up', 'down', 'down', 'down', 'left', 'right'])}"
    if "numbered list" in messages[-1]:
        return "\n".join(f"{n}. Onward." for n in range(1, 60))
    wins = "Observation: Success" in messages[1].partition("The episode to judge")[2]
    return f"Verdict: {'yes' if wins != (rng.random() < 0.1) else 'no'}"


def settings_for(command, url, tasks):
    def role(name):
        return {"model": f"openai/{name}@{url}", "timeout": TIMEOUT}

    own = {
        "check": {"simulator": role("simulator"), "exploit_budget": 60},
        "judge": {"judge": role("judge")},
        "eval": {"simulator": role("simulator"), "model": role("agent"), "judge": role("judge")},
    }
    return own[command] | {"tasks": tasks, "env_options": {"max_steps": 12}}


def run(command, url, out, tasks=5, **settings):
    call = {"check": check, "judge": audit_judge, "eval": evaluate}[command]
    return call("Maze", out=out, **settings_for(command, url, tasks) | settings)
