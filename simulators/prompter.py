"""From an episode so far to the messages that a simulator gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.hashing import digest
from ..core.records import Episode, Start, Step
from ..models.protocol import Message
from .fitted.bank import Bank
from .fitted.views import View
from .prompts import PromptTemplate
from .replies import ReplyFormat

_WHOLE = View()


@dataclass(frozen=True)
class Prompter:
    """`examples` holds one more episode than is shown, to stand in for the current task's own."""

    template: PromptTemplate
    reply_format: ReplyFormat
    lists_admissible: bool
    examples: tuple[Episode, ...] = ()
    view: View = _WHOLE
    bank: Bank | None = None

    def describe(self) -> dict[str, Any]:
        return {
            "prompt": digest(self.template.source),
            "reply_format": self.reply_format.name,
            "examples": max(len(self.examples) - 1, 0),
            "simulate_admissible": self.lists_admissible,
        }

    def messages(self, start: Start, history: Sequence[Step], action: str) -> tuple[Message, ...]:
        others = [example for example in self.examples if example.start.task != start.task]
        similar = self.bank.nearest(start, history, action) if self.bank else ()
        return self.template.render(
            **self._values(*self.view(start, history, action)),
            rules=start.rules,
            action=action,
            examples=[
                self._values(each.start, each.steps) for each in others[: len(self.examples) - 1]
            ],
            similar=[each._asdict() for each in similar],
            reply_instructions=self.reply_format.instructions(self.lists_admissible),
        )

    def reply(self, step: Step) -> str:
        """What a faultless simulator would write."""
        assert self.reply_format.write
        return self.reply_format.write(step, self.lists_admissible)

    def _values(self, start: Start, history: Sequence[Step]) -> dict[str, Any]:
        """Only what the twin may know, as plain values."""
        turns = [
            {
                "action": step.action,
                "observation": step.observation.strip(),
                "reward": step.reward,
                "done": step.terminated,
                "success": step.success,
                "admissible": step.admissible if self.lists_admissible else (),
            }
            | ({"reply": self.reply(step)} if self.reply_format.write else {})
            for step in history
        ]
        hidden = start.hidden or ""
        return {
            "task": start.task,
            "observation": start.observation,
            "hidden": hidden,
            "history": turns,
        }
