"""The settings of an evaluation. docs/how-to/evaluate.md explains each."""

from typing import Any

from pydantic import PositiveInt

from ...core.errors import InputError, unknown
from ..options import listed
from ..settings import SpreadConfig
from ..several import SeveralBenchmarks

PRESETS = {"pilotrl": ("ALFWorld", "IQA", "TextCraft", "Wordle", "BabyAI", "Maze")}


class EvalConfig(SeveralBenchmarks, SpreadConfig):
    preset: str | None = None
    rollouts: PositiveInt = 1
    native_tasks: PositiveInt | None = None

    @property
    def envs(self) -> list[Any]:
        if self.preset and self.preset.lower() not in PRESETS:
            raise unknown("preset", self.preset, PRESETS)
        return [*PRESETS.get((self.preset or "").lower(), ()), *listed(self.env)]

    def refuse_conflicts(self) -> None:
        if not self.envs:
            raise InputError("Name a benchmark, such as ALFWorld, or give --preset pilotrl.")
        super().refuse_conflicts()
        if self.simulator is None:
            self.refuse_given(("native_tasks",), "needs --simulator")
