"""The Gymnasium environment around any benchmark's real engine."""

from typing import Any, NamedTuple

from ..core.errors import InputError, unknown, whole_number
from ..core.records import Start
from .adapters.live import HELD_OUT_SEEDS, SEED
from .contract import Outcome
from .parts import Benchmark
from .text_env import TextEnv, make_info, not_started, not_text


class NativeSnapshot(NamedTuple):
    """A point in an episode: the task, the benchmark's state and the steps taken."""

    task: str
    state: Any
    steps: int


class NativeEnv(TextEnv):
    """A benchmark's real engine as a Gymnasium environment of strings.

    `gym.make("twingym/<Name>-v0").unwrapped` is one. Use one for each thread. Actions are still
    answered after an episode ends, as upstream engines answer them.

    Attributes:
        tasks: The ids of the split's tasks, sorted.
        split: The split that was asked for, or None for the default.
        max_steps: The number of steps after which an episode is truncated.
        benchmark: The benchmark, which environments and threads may share.

    Example:
        ```python
        env = gym.make("twingym/Maze-v0").unwrapped
        observation, info = env.reset(options={"task": env.tasks[0]})
        observation, reward, terminated, truncated, info = env.step("move up")
        ```
    """

    def __init__(
        self,
        benchmark: Benchmark,
        split: str | None = None,
        max_steps: int | None = None,
        tasks: tuple[str, ...] = (),
    ) -> None:
        limit = benchmark.max_steps if max_steps is None else max_steps
        super().__init__(whole_number("max_steps", limit, 1))
        self.benchmark = benchmark
        self.split = split
        self.tasks = tasks or benchmark.tasks(split)
        self._now: NativeSnapshot | None = None
        self._opening: Outcome | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Seeds the draw of a task from `tasks`.
            options: `{"task": id}` names a task from any split, in place of the draw. Wordle also
                takes `{"secret": word}`.

        Returns:
            The opening observation and an `info` dictionary, with the keys that `step` gives.

        Example:
            ```python
            observation, info = env.reset(options={"task": env.tasks[0]})
            ```
        """
        super().reset(seed=seed)
        task = self._choose_task(options or {}, seed)
        self._opening = opening = self.benchmark.start(task)
        self._now = NativeSnapshot(task, opening.state, 0)
        return opening.observation, make_info(task, opening.admissible, False, "", False)

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Take one action.

        Args:
            action: Any string. Nonsense gets the benchmark's own refusal.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`. The step limit
            truncates, and is never success. `info` holds `task` (the task's id), `success`,
            `admissible` (a tuple of actions), `reason` (why the action was refused, or empty),
            `changed` (whether the state changed) and `details` (a dictionary that the benchmark's
            page describes, such as the parts of a score).

        Example:
            ```python
            observation, reward, terminated, truncated, info = env.step(info["admissible"][0])
            ```
        """
        task, state, steps = self.snapshot()
        if not isinstance(action, str):
            raise not_text(action)
        after = self.benchmark.step(state, action)
        self._now = NativeSnapshot(task, after.state, steps + 1)
        truncated = (after.truncated or steps + 1 >= self.max_steps) and not after.terminated
        info = make_info(
            task, after.admissible, after.success, after.reason, after.changed, after.details
        )
        return after.observation, after.reward, after.terminated, truncated, info

    @property
    def native(self) -> "NativeEnv":
        """Itself, as a twin's `native` is the environment that it simulates."""
        return self

    def fresh(self, max_steps: int | None = None) -> "NativeEnv":
        """Another environment around the same benchmark, for another episode or thread."""
        return NativeEnv(self.benchmark, self.split, max_steps or self.max_steps, self.tasks)

    def snapshot(self) -> NativeSnapshot:
        """Save the episode so far, with its step count, in constant time.

        Returns:
            A picklable value for `restore`. Any instance with the same settings takes it.

        Example:
            ```python
            saved = env.snapshot()
            ```
        """
        if self._now is None:
            raise not_started()
        return self._now

    def restore(self, snapshot: NativeSnapshot) -> None:
        """Go back to a saved point of an episode.

        Args:
            snapshot: What `snapshot` returned.

        Example:
            ```python
            saved = env.snapshot()
            env.step("move up")
            env.restore(saved)
            ```
        """
        if not isinstance(snapshot, NativeSnapshot):
            raise InputError("restore() takes what a native environment's snapshot() returned.")
        self._now = snapshot

    def expert_action(self, searching: bool = False) -> str | None:
        """Ask the benchmark's expert what to do next. A twin has no expert.

        Args:
            searching: Whether the expert may use only what it has been shown. Otherwise it knows
                the hidden state.

        Returns:
            The next action, or None once the task is won or cannot be.

        Example:
            ```python
            while (action := env.expert_action()) is not None:
                env.step(action)
            ```
        """
        actions, state = self.benchmark.parts.actions, self.snapshot().state
        expert = actions.searching_action if searching else actions.expert_action
        if expert is None:
            kind = "searching expert" if searching else "expert"
            raise InputError(f"{self.benchmark.name} has no {kind}.")
        return expert(state)

    def describe_start(self, informed: bool) -> Start:
        """Return what a twin is told about the task of the latest reset."""
        briefing, opening = self.benchmark.parts.briefing, self._opening
        if opening is None:
            raise not_started()
        rules = briefing.rules(opening.state) if briefing.rules else ""
        hidden = None
        if informed and briefing.hidden_state:
            hidden = briefing.hidden_state(opening.state)
        return Start(self.snapshot().task, opening.observation, opening.admissible, rules, hidden)

    def close(self) -> None:
        """Shut down the benchmark's processes and connections, if it has any."""
        if close := self.benchmark.parts.engine.close:
            close()

    def _choose_task(self, options: dict[str, Any], seed: int | None) -> str:
        if others := sorted(options.keys() - {"task"}):
            if task_for := self.benchmark.parts.briefing.task_for:
                return task_for(options)
            raise unknown("reset option", others[0], ["task"])
        if options.get("task") is not None:
            return str(options["task"])
        briefing, engine = self.benchmark.parts.briefing, self.benchmark.parts.engine
        if engine.translation and briefing.task_for:  # a seed means what it means to that engine
            if seed is None and not engine.is_vetted and engine.has_splits:
                seed = int(self.np_random.integers(HELD_OUT_SEEDS, 2**31))
            if task := briefing.task_for({SEED: seed}):
                return task
        return self.tasks[self.np_random.integers(len(self.tasks))]
