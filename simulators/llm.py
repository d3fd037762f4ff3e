"""A language model as a simulator."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.records import Start, Step
from ..core.replies.reasoning import boxed_answer, plain_answer
from ..models.caller import Caller
from ..models.protocol import Message, is_stuck
from .contract import History, HistorySimulator, Prediction, Simulator, Traits
from .fitted.folder import Fitted
from .prompter import Prompter
from .replies import Malformed, to_step
from .zerosearch import MODE, ZeroSearch

# What a reply may hold beside its observation: reasoning, keys or an admissible list.
_WRAPPING_ALLOWANCE = 8000


@dataclass(eq=False)
class LLMSimulator(HistorySimulator):
    """Prompts a model with the history, and reads its reply as the next step."""

    caller: Caller
    prompter: Prompter
    observation_limit: int
    fresh: bool = False  # whether each seed gets a new call even at temperature zero
    zerosearch: ZeroSearch | None = None  # if set, it has its own prompt for searches
    fitted: Fitted | None = None

    def __post_init__(self) -> None:
        self.name = self.caller.config.name

    @property
    def traits(self) -> Traits:
        return Traits(deterministic=not self.caller.is_sampled, costs_calls=True, stands_alone=True)

    @property
    def callers(self) -> Sequence[Caller]:
        return (self.caller,)

    @property
    def prompts(self) -> Prompter:
        return self.prompter

    def without_reuse(self) -> Simulator[History]:
        return replace(self, fresh=True)

    def with_reply_limit(self, characters: int) -> Simulator[History]:
        return replace(self, observation_limit=min(self.observation_limit, characters))

    def unseen(self, tasks: tuple[str, ...]) -> tuple[str, ...]:
        return self.fitted.unseen(tasks) if self.fitted else tasks

    def describe(self) -> dict[str, Any]:
        mode = {"mode": MODE, "noise": self.zerosearch.noise} if self.zerosearch else {}
        fitted = {"fitted": self.fitted.describe()} if self.fitted else {}
        return self.caller.describe() | self.prompter.describe() | mode | fitted

    def prompt(self, state: History, action: str) -> tuple[Message, ...]:
        if self.zerosearch and (search := self.zerosearch.messages(state.start, action, 0)):
            return search
        return self.prompter.messages(state.start, state.steps, action)

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        search = self.zerosearch and self.zerosearch.messages(start, action, seed)
        messages = search or self.prompter.messages(start, history, action)
        runs_on = functools.partial(_runs_on, action, self._reply_limit)
        reply, prompt, _ = self.caller.call(messages, seed, runs_on, self.fresh)
        reply_format = self.prompter.reply_format
        # Without reasoning, <answer> tags are the observation's own. So are a user's format's.
        is_wrapped = reply_format.write and (reply.reasoning or boxed_answer(reply.text))
        text = plain_answer(reply.text) if is_wrapped else reply.text
        try:
            if reply.finish == "length":
                raise Malformed("it looped or ran past the length limit")
            if self.zerosearch and search:
                step = self.zerosearch.read(action, text)
            else:
                step = to_step(action, reply_format.read(text, action))
        except Malformed as fault:
            # The agent sees what the simulator wrote, but earns nothing by it.
            return Prediction(Step(action, reply.text.strip()), str(fault), reply.text, prompt)
        if not self.prompter.lists_admissible:
            step = replace(step, admissible=())
        return Prediction(step, "", reply.text, prompt)

    @property
    def _reply_limit(self) -> int:
        bare = self.prompter.reply_format.name == "text" and not self.prompter.lists_admissible
        return self.observation_limit + (0 if bare else _WRAPPING_ALLOWANCE)


def _runs_on(action: str, limit: int, text: str) -> bool:
    """Whether a cut-off reply loops or is too long already, so its end could not save it."""
    # The true reply to an action that repeats itself may repeat itself too.
    if is_stuck(text) and not (is_stuck(action) or action.count("<tool_call>") > 4):
        return True
    return len(text) > limit
