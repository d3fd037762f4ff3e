"""A stand-in for a good simulator, so that a check's calls can be counted and not paid for."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import gymnasium as gym

from twingym.core.hashing import derive_seed
from twingym.models import Reply, Request
from twingym.simulators.prompter import Prompter
from twingym.simulators.reference import ReferenceTwin


@contextlib.contextmanager
def planted_model(
    env: str,
    rate: float,
    seed: int = 0,
    notice: Callable[[Request], None] = lambda _: None,
    **settings: Any,
) -> Iterator[Any]:
    """It gets real prompts, and answers as a reference twin with independent faults at `rate`."""
    benchmark = gym.make(f"twingym/{env}-v0", **settings).unwrapped.benchmark
    twin, asked = ReferenceTwin("", benchmark, "mixed", rate), threading.local()
    render = Prompter.messages

    def remember(prompter: Prompter, *question: Any) -> Any:
        asked.prompter, asked.question = prompter, question
        return render(prompter, *question)

    def generate(request: Request) -> Reply:
        notice(request)
        start, history, action = asked.question
        own_seed = derive_seed(seed, start.task, [step.action for step in history], action)
        return Reply(asked.prompter.reply(twin.predict(start, history, action, own_seed).step))

    with mock.patch.object(Prompter, "messages", remember):
        yield SimpleNamespace(name="planted", generate=generate)
