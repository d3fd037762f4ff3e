"""One benchmark, loaded once, that gives each of somebody else's episodes its own environment."""

from typing import Any

from ..agents.env_pair import seeded_tasks
from ..agents.turns import Briefing, brief
from ..core.errors import InputError, whole_number
from ..core.hashing import derive_seed
from ..envs.native import NativeEnv
from ..envs.registry import registered_id as is_ours
from ..simulators.factory import JUDGE_SETTINGS, TWIN_SETTINGS, make_twin, open_native
from ..simulators.twin_env import TwinEnv

Hosted = NativeEnv | TwinEnv


class Host:
    """A loaded benchmark, or its twin. Threads may share it.

    `settings` are those of `gym.make`, and `rules` for your own environment.
    """

    def __init__(self, env: Any, settings: dict[str, Any], usual_split: str | None = None) -> None:
        settings = {name: value for name, value in settings.items() if value is not None}
        settings = dict(settings.pop("env_options", {})) | settings
        simulator, rules = settings.pop("simulator", None), settings.pop("rules", None)
        split = settings.pop("split", usual_split) if is_ours(env) else None
        settings |= {"split": split} if split else {}
        if simulator is None:
            if is_ours(env) and (unused := settings.keys() & {*TWIN_SETTINGS, *JUDGE_SETTINGS}):
                raise InputError(f"{min(unused)} sets up a twin, so it needs a simulator.")
            self._first: Hosted = open_native(env, settings, rules)
        else:
            self._first = make_twin(env, simulator, rules=rules, **settings).text
        native = self._first.native
        self.benchmark, self.max_steps = native.benchmark, native.max_steps
        self.split, self.tasks = native.benchmark.provenance(native.split).split, native.tasks
        engine = self.benchmark.parts.engine
        if not engine.is_vetted and engine.has_splits:
            self.tasks = self.benchmark.tasks(usual_split)

    def new(self) -> Hosted:
        """Return an episode's environment. Closing it would close the benchmark for all."""
        return self._first.fresh()

    def briefing(self, task: str) -> Briefing:
        return brief(self._first.native, task)

    def rows(self, count: int | None, seed: int) -> list[dict[str, Any]]:
        """Return a data set's rows. Every member of a group resets with its row's task and seed."""
        count = None if count is None else whole_number("tasks", count, 1)
        tasks = seeded_tasks(self.tasks, seed, count)
        return [{"task": task, "seed": derive_seed(seed, task)} for task in tasks]

    def close(self) -> None:
        self._first.close()


def rules_of(env: Hosted) -> str:
    """Return the rules of the latest reset's task. They hold no hidden state."""
    return env.native.describe_start(informed=False).rules
