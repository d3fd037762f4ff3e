"""A language model as a judge."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.errors import InputError, ModelFailure
from ...core.hashing import digest
from ...models.caller import Caller
from ...models.protocol import Message, is_stuck, said_by_model
from ..prompter import PromptTemplate, template_source
from .cases import ABSTAINED, ADHERENCE, END_TO_END, PLAN_QUALITY, SCALES, SUCCESS, Case, Verdict
from .reading import read_scores

Prompts = Mapping[str, str | os.PathLike[str]]

VARIABLES = ("rules", "observation", "task", "history", "plan", "reference", "reply_instructions")

_ENDINGS = {
    SUCCESS: 'End with one line, either "Verdict: yes" or "Verdict: no".',
    END_TO_END: 'End with one line, "Score: " and then 0, 1 or 2.',
    ADHERENCE: 'End with one line, "Score: " and then 0, 1 or 2.',
    PLAN_QUALITY: 'End with three lines, "Correctness: ", "Executability: " and '
    '"Standardisation: ", each followed by a number from 1 to 5.',
}
_NARRATION = "narration"
_NUMBERED = re.compile(r"^\W{0,4}(?:thought |step )?(\d{1,4})\**[.:)]\** *(.+)", re.I | re.M)


class LLMJudge:
    """A model as judge. An unreadable reply is asked for once more, and is then an abstention."""

    needs_reference = False

    def __init__(self, caller: Caller, prompts: Prompts, sees_reference: bool) -> None:
        self.caller = caller
        self.name = caller.config.name
        self._sees_reference = sees_reference
        self._templates = {kind: _load(kind, prompts.get(kind)) for kind in (*SCALES, _NARRATION)}
        for kind in prompts:
            if sees_reference and "reference" not in self._templates[kind].uses:
                raise InputError(f"The {kind} judge's prompt never uses `reference`.")

    @property
    def callers(self) -> Sequence[Caller]:
        return (self.caller,)

    def describe(self) -> dict[str, Any]:
        prompts = {kind: digest(template.source) for kind, template in self._templates.items()}
        return self.caller.describe() | {"prompts": prompts, "reference": self._sees_reference}

    def messages(self, kind: str, case: Case) -> tuple[Message, ...]:
        return self._templates[kind].render(
            rules=case.rules,
            observation=case.opening,
            task=case.task,
            history=[each._asdict() for each in case.history],
            plan=case.plan,
            reference=[each._asdict() for each in case.reference if self._sees_reference],
            reply_instructions=_ENDINGS.get(kind, ""),
        )

    def rate(self, kind: str, case: Case, seed: int, fresh: bool = False) -> Verdict:
        """Ask for a verdict. `fresh` makes a new call even if the same was made before."""
        messages, verdict = self.messages(kind, case), Verdict(kind, None)
        for _ in range(2):
            try:
                reply, prompt, _ = self.caller.call(messages, seed, is_stuck, fresh)
            except ModelFailure as failure:
                return Verdict(kind, None, failure.detail, None, failure.kind)
            text = reply.text
            if scores := read_scores(kind, text):
                return Verdict(kind, scores, text, prompt)
            verdict = Verdict(kind, None, text, prompt, ABSTAINED)
            reminder = f"I could not read your decision. Give it with no reasons. {_ENDINGS[kind]}"
            messages += (said_by_model(text, reply), Message("user", reminder))
        return verdict

    def narrate(self, case: Case, seed: int) -> tuple[str, ...] | None:
        """Have the model write a thought for each step.

        None if the reply cannot be read. A failed call raises `ModelFailure`.
        """
        reply = self.caller.call(self.messages(_NARRATION, case), seed, is_stuck).reply
        lines = {int(number): text.strip() for number, text in _NUMBERED.findall(reply.text)[::-1]}
        thoughts = tuple(lines.get(number, "") for number in range(1, len(case.history) + 1))
        return thoughts if any(thoughts) else None


def _load(kind: str, prompt: str | os.PathLike[str] | None) -> PromptTemplate:
    source, where = template_source(prompt or Path(__file__).with_name(f"{kind}.jinja"))
    return PromptTemplate(source, where, "plan" if kind == PLAN_QUALITY else "history", VARIABLES)
