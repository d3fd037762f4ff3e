"""The openings that a check saved, in native's place."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, refuse_unknown, unknown
from ..envs.adapters.codecs import SpaceCodec, codec_for
from ..envs.adapters.live import SEED, seed_task
from ..envs.adapters.space_files import read_space
from ..envs.adapters.translation import RewardRange, Translation
from ..envs.contract import Outcome, Provenance
from ..envs.parts import Briefing, Engine, Parts
from .saved import FILE, SavedTwin


class SavedOpenings:
    """A benchmark that can open the saved tasks, and take no step. A state is a task's id."""

    refusal: str | None = None

    def __init__(self, saved: SavedTwin, folder: Path, split: str | None, max_steps: int) -> None:
        self._saved, self._folder = saved, folder
        self.name, self.max_steps = saved.name, max_steps
        self.observation_limit = saved.observation_limit
        try:
            translation = self._translation()
            self._check(translation)
        except ValueError as error:
            raise InputError(f"{folder / FILE} is damaged: {error}.") from None
        self._own = frozenset(self.tasks(split))
        hidden_state = self._hidden_state if saved.informed else None
        self.parts = Parts(
            Briefing(self._rules, hidden_state, task_for=self._task_for),
            engine=Engine(takes_text=translation.takes_text, translation=translation),
        )

    def _translation(self) -> Translation:
        saved = self._saved
        observations = codec_for(read_space(saved.observation_space))
        if isinstance(observations, SpaceCodec):
            observations = replace(observations, bounded=saved.bounded)
        ends = zip(saved.rewards, (-math.inf, math.inf, math.inf), strict=True)
        rewards = RewardRange(*(end if value is None else value for value, end in ends))
        actions = codec_for(read_space(saved.action_space))
        return Translation(
            observations,
            actions,
            saved.winning,
            saved.step_reward,
            rewards.worst,
            self.max_steps,
            rewards=rewards,
        )

    def _check(self, translation: Translation) -> None:
        saved = self._saved
        if not saved.splits or not all(saved.splits.values()):
            raise ValueError("a split has no tasks")
        if not all(saved.openings.keys() >= set(tasks) for tasks in saved.splits.values()):
            raise ValueError("a task has no opening")
        for opening in saved.openings.values():
            if opening.rules >= len(saved.rules):
                raise ValueError("a task has no rules")
            if isinstance(translation.observations, SpaceCodec):
                replace(translation.observations, bounded=False).decode(opening.observation)

    def tasks(self, split: str | None) -> tuple[str, ...]:
        """Return the saved ids of a split. None means the one that was checked."""
        splits = self._saved.splits
        if split and split not in splits:
            raise unknown("saved split", split, splits)
        return splits[split or next(iter(splits))]

    def provenance(self, split: str | None) -> Provenance:
        source = f"the openings saved in {self._folder.name}"
        return Provenance(split or next(iter(self._saved.splits)), source, False, "")

    def start(self, task: str) -> Outcome:
        if task not in self._saved.openings:
            raise unknown("saved task", task, self._saved.openings)
        opening = self._saved.openings[task]
        return Outcome(task, opening.observation, opening.admissible)

    def step(self, state: Any, action: str) -> Outcome:
        raise InputError(f"{self._folder} holds a twin's openings, and no native engine.")

    def _task_for(self, options: Mapping[str, Any]) -> str:
        """Return a seed's own task if that was saved. Otherwise one is to be drawn."""
        refuse_unknown("reset option", options.keys() - {SEED}, ["task"])
        task = seed_task(options[SEED]) if options[SEED] is not None else ""
        return task if self._saved.seeds_are_tasks and task in self._own else ""

    def _rules(self, task: str) -> str:
        return self._saved.rules[self._saved.openings[task].rules]

    def _hidden_state(self, task: str) -> Any:
        return self._saved.openings[task].hidden
