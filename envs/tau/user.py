"""A model that plays the customer."""

import functools
from typing import Any

from ...core.hashing import derive_seed
from ...models.caller import Caller
from ...models.config import as_config
from ...models.protocol import Message
from .game import ENDINGS

GREETING = "Hi! How can I help you today?"
SILENCE = "(silence)"  # stands for an empty message, which some servers refuse
REMEMBERED = 4096  # replies, outside a run

GUIDELINES = f"""\
You play a customer who has contacted a company's support agent. The scenario below is all that \
you know and want.

Write only the customer's next message, in your own words. Give a detail when the agent asks for \
it, and not before. If the scenario does not hold what you are asked for, say that you do not know.

Keep talking until the agent has dealt with everything in the scenario, and then write \
{ENDINGS[0]}. If the agent hands you to somebody else, write {ENDINGS[1]}. If the scenario gives \
you no way to go on, write {ENDINGS[2]}."""


class ModelUser:
    """Answers the agent's messages. It sees no tool call.

    Its reply must depend on the dialogue alone, so that a step stays a pure function. So the
    dialogue seeds the call, and a reply is never asked for twice.
    """

    def __init__(self, model: Any, guidelines: str, seed: int) -> None:
        self.caller = Caller(as_config(model), "user")
        self._guidelines, self._seed = guidelines, seed
        self._remembered = functools.lru_cache(REMEMBERED)(self._ask)

    def __call__(self, scenario: str, dialogue: tuple[str, ...]) -> str:
        # A run's log remembers by itself, and must see every call.
        return (self._ask if self.caller.log else self._remembered)(scenario, dialogue)

    def _ask(self, scenario: str, dialogue: tuple[str, ...]) -> str:
        system = Message("system", f"{self._guidelines}\n\n<scenario>\n{scenario}\n</scenario>")
        turns = (
            Message("assistant" if at % 2 else "user", text.strip() or SILENCE)
            for at, text in enumerate(dialogue)
        )
        seed = derive_seed(self._seed, scenario, dialogue)
        return self.caller.call((system, *turns), seed).reply.text.strip() or SILENCE
