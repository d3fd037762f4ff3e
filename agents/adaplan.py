"""AdaPlan (PilotRL, arXiv 2508.00344): a numbered plan, of which each action carries out one step.

The paper leaves it to the model to keep executed steps. Here code keeps them. One call both writes
the candidates and picks one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..core.hashing import derive_seed
from ..core.records import Start, Step
from ..models.caller import Caller
from ..models.protocol import Message, is_stuck
from .options import AgentConfig
from .plans import chosen_draft, numbered, revise
from .react import ReactAgent, left_out
from .turns import Call, Turn

_SYSTEM = """\
You plan for an agent in a text environment. A plan is a numbered list, and the agent carries out \
one step with each action.

{rules}

{form}"""
_ONE = "Reply with the numbered steps and nothing else."
_SEVERAL = """\
Write {count} different plans, each under a heading such as "Plan 1:". End with a line such as \
"Best: 2" that names the one most likely to complete the task in few steps."""


@dataclass(eq=False)
class AdaPlanAgent:
    """An agent that plans, and has `executor` carry out each step.

    It replans every `replan_every` actions and when the plan runs out; with 0, never. With no
    `planner`, it follows `plan` as given.
    """

    executor: ReactAgent
    planner: Caller | None
    options: AgentConfig
    seed: int
    plan: tuple[str, ...]
    turns: list[Turn] = field(default_factory=list)

    def __call__(self, start: Start, steps: Sequence[Step]) -> str:
        done, actions = len(steps), [step.action for step in steps]
        self.plan = revise(self.plan, actions, None)
        planning, is_readable = None, True
        every = self.options.replan_every
        is_due = not done or (every and (done % every == 0 or len(self.plan) == done))
        if self.planner and is_due:
            seed = derive_seed(self.seed, "plan", done)
            planning = Call.of(self.planner.call(self._messages(start, steps), seed, is_stuck))
            draft = chosen_draft(planning.reply)
            self.plan, is_readable = revise(self.plan, actions, draft), draft is not None
        turn = self.executor.act(start, steps, self._guidance(done))
        well_formed = turn.well_formed and is_readable
        self.turns.append(replace(turn, plan=self.plan, planning=planning, well_formed=well_formed))
        return turn.action

    def _messages(self, start: Start, steps: Sequence[Step]) -> tuple[Message, ...]:
        done = len(steps)
        parts = [f"The agent was shown:\n{start.observation}"]
        for number in range(min(left_out(steps, self.options.history), max(done - 1, 0)), done):
            action, observation = steps[number].action, steps[number].observation.strip()
            parts.append(f"Action {number + 1}: {action}\nObservation: {observation}")
        if done:
            parts.append(f"The plan so far:\n{numbered(self.plan)}")
            parts.append(
                f"The steps up to {done} have been taken and cannot change. In the light of what "
                f"happened, write the remaining steps, numbered from {done + 1}."
            )
        else:
            parts.append("Write the steps, numbered from 1.")
        count = self.options.candidates
        form = _SEVERAL.format(count=count) if count > 1 else _ONE
        system = _SYSTEM.format(rules=self.executor.briefing.rules, form=form)
        return Message("system", system), Message("user", "\n\n".join(parts))

    def _guidance(self, done: int) -> str:
        if len(self.plan) <= done:
            return "Your plan has no further step. Act as you think best."
        return f"Your plan:\n{numbered(self.plan)}\n\nNow carry out step {done + 1}."
