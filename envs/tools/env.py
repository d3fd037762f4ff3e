"""The Gymnasium environment around any source of tools."""

import functools
import json
import math
import random
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from gymnasium.envs.registration import EnvSpec

from ...core.errors import InputError, ModelFailure, refuse_unknown, unknown, whole_number
from ...core.hashing import derive_seed, digest, stream
from ..text_env import TextEnv, make_info, not_started, not_text
from ..tool_lists import describe_tools
from . import calls, exploring
from .calls import Exchange, Reply, Schema
from .records import Records
from .tasks import read_recorded, read_tasks

MAX_STEPS = 20
WHOLE_STATE = 8000  # characters; of a larger state, a twin is shown the records that a call touches

NO_TASK = "There is no task. Call any tool."
NO_CALL = "Error: There is no tool call in this text."
ENDED = "Your message ends the episode."

_RULES = """\
The opening lists the tools. An action is a call, as JSON: {"name": "...", "arguments": {...}}.
The observation is the tool's result and nothing else. If the tool is unknown, the arguments do \
not fit or the tool refuses, the result says so, usually after "Error: ", and nothing changes.
A JSON list of calls runs in order, and each result is then between <tool_response> tags."""
_WITHOUT_TASKS = f'Text with no call in it gets "{NO_CALL}" Nothing ends an episode.'
_WITH_TASKS = f'Text with no call in it ends the episode, and gets "{ENDED}"'
_WITH_GOALS = "It is a success if the task has been done by then."


class Instance(Protocol):
    """The tools in one episode."""

    def call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        """Call a tool on offer. A crash or a timeout raises `ModelFailure`."""
        ...

    def close(self) -> None: ...


class Source:
    """Where tools come from. Environments and threads may share one.

    A subclass sets the attributes, and defines `open`.
    """

    name: str
    made_from: str  # in words, with a digest of all that decides the replies
    tools: Sequence[Schema]
    writes: Collection[str]
    rules = ""  # what a twin and an agent must know beside the schemas
    known: Any = ""  # values for exploring to begin with
    guesses_writes = False
    can_replay = True
    shows_state = False
    varies = False  # whether tasks begin in different states

    def open(self, task: str) -> Instance:
        """Return the tools as they stand when this task begins."""
        raise NotImplementedError

    def state(self, task: str) -> Mapping[str, Any]:
        """Return the state at the start of a task, as JSON, if it `shows_state`."""
        raise NotImplementedError

    def hold(self) -> None:
        """Note that one more environment uses this source."""

    def release(self) -> None:
        """Undo `hold`. After the last one, shut down whatever is running."""


class ToolEnv(TextEnv):
    """Tools as a Gymnasium environment, with the optional members that a check looks for.

    `remake` makes another like it. `reward` is given the episode's `Instance`, the task's id and
    the agent's last message.
    """

    def __init__(
        self,
        source: Source,
        remake: Callable[..., "ToolEnv"],
        tasks: Any = None,
        recorded: Any = None,
        rules: str = "",
        max_steps: int = MAX_STEPS,
        reward: Callable[[Any, str, str], float] | None = None,
    ) -> None:
        super().__init__(whole_number("max_steps", max_steps, 1))
        self._source, self.remake, self._reward = source, remake, reward
        self._tasks, self._recorded = read_tasks(tasks), read_recorded(recorded)
        self.tasks = tuple(sorted(self._tasks))
        self.verbs = tuple(tool["name"] for tool in source.tools)
        self._refuse_misfits()
        name = re.sub(r"[^\w.]+", "_", source.name)
        self.spec = EnvSpec(name, remake, order_enforce=False, disable_env_checker=True)
        self.can_replay = source.can_replay
        told = {name: task.model_dump() for name, task in self._tasks.items()}
        self.made_from = f"{source.made_from} ({digest(told, self._recorded)[:12]})"
        self._write_rules(rules)
        self._admissible = calls.call_templates(source.tools)
        self._state = functools.lru_cache(8)(source.state)
        self._index = functools.lru_cache(8)(lambda task: Records(self._state(task)))
        self._first_task = self.tasks[0] if self.tasks else "seed-0000"
        self.tells_all = source.shows_state and len(self._told(self._first_task)) <= WHOLE_STATE
        # A check takes a member that is None as left out.
        self.hidden_state = self._hidden_state if source.shows_state else None
        self.records_for = self._records_for if source.shows_state else None
        has_expert = self.tasks and all(task.calls for task in self._tasks.values())
        self.expert_action = self._expert_action if has_expert and self.can_be_won else None
        self._instance: Instance | None = None
        self._box = self._bare_box = exploring.Toolbox(source.tools, source.writes, source.known)
        self._task, self._steps, self._history = "", 0, list[Exchange]()
        self._is_held = True
        source.hold()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.remake, ()

    @property
    def can_be_won(self) -> bool:
        return bool(self._reward) or any(task.has_goal for task in self._tasks.values())

    def _refuse_misfits(self) -> None:
        if self._reward and not self._tasks:
            raise InputError("reward= needs tasks=, since an agent must be told what to do.")
        for name, task in self._tasks.items():
            used = [call.name for call in (*task.calls, *task.checks)]
            refuse_unknown(f"tool in the task {name!r}:", used, self.verbs)
            if self.can_be_won and not (self._reward or task.has_goal):
                raise InputError(f"The task {name!r} cannot be won. Give it checks or an answer.")

    def _write_rules(self, own: str) -> None:
        ending = _WITH_TASKS if self.tasks else _WITHOUT_TASKS
        ending += f" {_WITH_GOALS}" if self.can_be_won else ""
        given = [self._source.rules.strip(), own.strip()]
        self.rules = "\n".join(filter(None, [_RULES, ending, *given]))
        aim = "When the task is done, write a last message with no call in it." * bool(self.tasks)
        self.tool_rules = "\n".join(filter(None, ["Call the tools.", aim, *given]))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Start an episode with fresh tools. `options` may name a `task`."""
        super().reset(seed=seed)
        refuse_unknown("reset option", options or {}, ["task"])
        task = self._choose_task((options or {}).get("task"), seed)
        self._end_episode()
        self._instance = self._source.open(task)
        self._task, self._steps, self._history = task, 0, []
        told = self._tasks[task].instruction if self.tasks else NO_TASK
        self._box = self._toolbox(task, told if self.tasks else "")
        opening = f"{describe_tools(self._source.tools)}\n{told}"
        return opening, make_info(task, self._admissible, False, "", False)

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Make the calls in an action. With tasks, text that holds no call ends the episode."""
        if self._instance is None:
            raise not_started()
        if not isinstance(action, str):
            raise not_text(action)
        made = calls.calls_in(action, self._source.tools)
        ends, reward, reason = not made and bool(self.tasks), 0.0, ""
        before = len(self._history)
        try:
            if ends:
                observation, reward = ENDED, self._score(self._instance, action)
            elif made:
                answers = [self._answer(self._instance, call) for call in made]
                observation = calls.join_replies([text for text, _ in answers])
                reason = answers[0][1] if all(why for _, why in answers) else ""
            else:
                observation, reason = NO_CALL, "no call"
        except ModelFailure:
            self._end_episode()  # a write may or may not have happened, so it is not tried again
            raise
        self._steps += 1
        info = make_info(self._task, self._admissible, reward >= 1, reason, self._changed(before))
        return observation, reward, ends, self._steps >= self.max_steps and not ends, info

    def close(self) -> None:
        self._end_episode()
        if self._is_held:
            self._is_held = False
            self._source.release()

    def tool_schemas(self) -> list[dict[str, Any]]:
        """Return the `name`, `description` and `parameters` of each tool on offer."""
        keys = ("name", "description", "parameters")  # model servers may refuse any other
        return [{key: tool[key] for key in keys} for tool in self._source.tools]

    def sample_action(self, rng: random.Random) -> str:
        """Return an exploring call, with arguments from the episode so far."""
        return exploring.next_call(self._box, self._history, rng)

    def probes(self) -> dict[str, str]:
        """Return near misses by family. A check skips those that the tools accept."""
        rng = stream("probes", self._task, self._steps)
        return {p.family: p.action for p in exploring.near_misses(self._box, self._history, rng)}

    def glance(self, action: str) -> str:
        """Return a read that would show whether `action` changed anything."""
        return exploring.glance(self._bare_box, action)

    def action_for(self, turn: str) -> str:
        """Return the action for a model's turn."""
        return calls.action_for(turn, self._source.tools)

    def verb(self, action: str) -> str:
        """Return the tool that an action calls."""
        name = calls.verb(action, self._source.tools)
        is_known = name in (*self.verbs, calls.MESSAGE, calls.BROKEN, calls.SEVERAL)
        return name if is_known else "unknown tool"

    def _choose_task(self, named: Any, seed: int | None) -> str:
        if named is not None and self.tasks and str(named) not in self._tasks:
            raise unknown("task", named, self.tasks)
        if named is not None:
            return str(named)
        if self.tasks:
            return self.tasks[self.np_random.integers(len(self.tasks))]
        return f"seed-{self.np_random.integers(1000) if seed is None else seed:04d}"

    def _toolbox(self, task: str, instruction: str) -> exploring.Toolbox:
        rng, known = stream("toolbox", task), [self._source.known]
        if self._source.shows_state:
            known.append(self._index(self._beginning(task)).sample(rng))
        own = self._tasks[task].calls if self.tasks else ()
        recorded = [Exchange(call.name, call.arguments) for call in own]
        recorded = recorded or (rng.choice(self._recorded) if self._recorded else [])
        offered = [call for call in recorded if call.name in self.verbs]
        return self._bare_box._replace(known=known, told=instruction, recorded=offered)

    def _answer(self, instance: Instance, call: calls.Call) -> tuple[str, str]:
        """Return a call's reply, and why it was refused if it was."""
        if call.problem:
            return f"Error: {call.problem}", "broken call"
        if call.name not in self.verbs:
            return f"Error: There is no tool named {call.name[:200]!r}.", "unknown tool"
        reply = instance.call(call.name, call.arguments)
        self._history.append(Exchange(call.name, call.arguments, *reply))
        return reply.text, "refused by the tool" if reply.failed else ""

    def _changed(self, before: int) -> bool | None:
        """Return whether a write has been accepted since then, or None if that is a guess."""
        accepted = [each.name for each in self._history[before:] if not each.failed]
        wrote = any(name in self._source.writes for name in accepted)
        return None if accepted and self._source.guesses_writes else wrote

    def _score(self, instance: Instance, message: str) -> float:
        task = self._tasks[self._task]
        if not self.can_be_won or not task.is_done(message, instance.call):
            return 0.0
        paid = float(self._reward(instance, self._task, message)) if self._reward else 1.0
        if not math.isfinite(paid):
            raise InputError(f"The reward of the task {self._task!r} is {paid}.")
        return paid

    def _end_episode(self) -> None:
        instance, self._instance = self._instance, None
        if instance:
            instance.close()

    def _expert_action(self) -> str:
        task = self._tasks[self._task]
        waiting = [(call.name, call.arguments) for call in task.calls]
        for made in self._history:
            if waiting and made[:2] == waiting[0]:
                waiting.pop(0)
        return calls.write_action(*waiting[0]) if waiting else task.answer or "The task is done."

    def _beginning(self, task: str) -> str:
        """Return the task whose first state this one shares."""
        return task if self._source.varies else self._first_task

    def _told(self, task: str) -> str:
        return json.dumps(self._state(self._beginning(task)), ensure_ascii=False)

    def _hidden_state(self) -> str:
        large = "The state is large. After each call, you are shown the records that it touches."
        return self._told(self._task) if self.tells_all else large

    def _records_for(self, task: str, action: str) -> Mapping[str, Any]:
        return {} if self.tells_all else self._index(self._beginning(task)).touched_by(action)


def seed_of(task: str) -> int:
    """Return the seed that a task stands for."""
    number = re.fullmatch(r"seed-(\d+)", task)
    return int(number[1]) if number else derive_seed(task)
