"""The settings of an evaluation."""

from collections.abc import Mapping
from typing import Any

from pydantic import PositiveInt

from ...core.config import listed
from ...core.errors import InputError, unknown
from ..settings import CodeTwinConfig, SpreadConfig, SpreadKeywords
from ..several import SeveralBenchmarks

PRESETS = {"pilotrl": ("ALFWorld", "IQA", "TextCraft", "Wordle", "BabyAI", "Maze")}


class EvalConfig(SeveralBenchmarks, SpreadConfig, CodeTwinConfig):
    """The settings of `evaluate`."""

    heading = "The episodes"

    preset: str | None = None
    """With pilotrl, play that paper's benchmarks: ALFWorld, IQA, TextCraft, Wordle, BabyAI and
    Maze."""
    rollouts: PositiveInt = 1
    """Play each task this many times, for Avg@k and Pass@k. A model's episodes differ only above
    temperature 0."""
    native_tasks: PositiveInt | None = None
    """With --simulator, play only this many tasks natively, and use them to correct the twin's
    score on the rest. By default every task is played both natively and in the twin."""

    @property
    def envs(self) -> list[Any]:
        if not self.preset:
            return listed(self.env)
        if self.preset.lower() not in PRESETS:
            raise unknown("preset", self.preset, PRESETS)
        return [*PRESETS[self.preset.lower()], *listed(self.env)]

    def refuse_conflicts(self) -> None:
        if not self.envs:
            raise InputError("Name a benchmark, such as ALFWorld, or give --preset pilotrl.")
        super().refuse_conflicts()
        if self.simulator is None:
            self.refuse_given(("native_tasks",), "needs --simulator")


class EvalKeywords(SpreadKeywords, total=False):
    """The keywords of `evaluate`. `EvalConfig` explains each."""

    preset: str | None
    rollouts: int
    native_tasks: int | None
    twin: Any
    twin_options: Mapping[str, Any]
