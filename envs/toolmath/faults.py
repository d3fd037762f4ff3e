"""The tools and the verdict told wrongly on purpose, for the reference twins."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from ...core.records import Start, Step
from ...core.replies.call_forms import read_call
from ..contract import Mood, Outcome
from ..faults import reword
from ..searchqa.passages import Passage, format_passages
from ..verdicts import CORRECT, KINDS, WRONG
from .answers import is_right, last_boxed
from .calculator import WRONG_TYPE
from .game import State, conclude, play
from .problem import Problem
from .replies import ECHO_LIMIT, Search, answer_calls, foresee, write_replies

_BLOCK = re.compile(
    rf"<tool_response>(.{{0,{ECHO_LIMIT}}}?)\n(result|error): \n(.*?)(?:\n</tool_response>|\Z)",
    re.DOTALL,
)


class ToolMathFaults(NamedTuple):
    """ToolMath's fault injector.

    `told` gives the problem of a start, if its twin was told the answer.
    """

    search: Search | None
    told: Callable[[Start], Problem | None]
    problem_of: Callable[[str], Problem]

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        if not _BLOCK.match(step.observation):
            return reword(step.observation, KINDS, wordings, rng)
        chosen = {kind: rng.choice(wordings[kind]) for kind in ("result", "error")}

        def rewrite(block: re.Match[str]) -> str:
            call, kind, text = block.groups()
            name = read_call(call).name or "the tool"
            return chosen[kind].format(call=call, name=name, value=text, message=text)

        return _BLOCK.sub(rewrite, step.observation)

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        replies = answer_calls(action, self._invented_search())
        if not replies:
            right = play(state, action, None).success
            if label == "leak" and not right:
                return f"{WRONG} The correct answer is \\boxed{{{state.problem.answers[0]}}}."
            if label == "wrong_value":
                return WRONG if right else CORRECT
            return None
        at = rng.randrange(len(replies))
        reply, failures = replies[at], sum(each.failed for each in replies)
        if label == "accepted_invalid" and failures:
            replies = [r._replace(text="7", failed=False) if r.failed else r for r in replies]
        elif label == "rejected_valid" and not failures:
            replies[at] = reply._replace(text=WRONG_TYPE, failed=True)
        elif label == "wrong_value" and not reply.failed and not reply.found_text:
            replies[at] = reply._replace(text=str(2 * abs(Decimal(reply.text)) + 1))
        elif label == "omitted" and len(replies) > 1 and not replies[-1].failed:
            del replies[-1]
        elif label == "invented":
            replies.append(reply)
        else:
            return None
        return write_replies(replies)

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """Play the turn as one who can solve the problem. A lucky answer is right anyway."""
        answer, problem = last_boxed(action), self.problem_of(start.task)
        if answer and mood == "lucky":
            problem = Problem("", start.observation, (answer,), True)
        over = any(not foresee(step.action, self.search is not None) for step in history)
        state = State(self.told(start) or problem, over=over)
        return state, play(state, action, self._invented_search())

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which the first boxed answer counts as well as the last."""
        outcome = play(state, action, self.search)
        first = last_boxed("\\boxed".join(action.split("\\boxed", 2)[:2]))
        if outcome.terminated and not state.over and is_right(state.problem, first):
            return conclude(state, first, True)
        return outcome

    def _invented_search(self) -> Search | None:
        return _invented_passages if self.search else None


def _invented_passages(query: str) -> str:
    return format_passages([Passage("Overview", f"Little is recorded about {query}.")])
