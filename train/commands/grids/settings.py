"""The settings that `compare` and `transfer` take beside those of `train`.

A grid checks these itself as it lays out its arms, and then checks each arm as `train` would.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import PositiveInt

from ....core.config import Config, Flag, Share
from ....driver.executors import THREADS
from ...settings import TrainKeywords

Seeds = Annotated[Any, Flag("N|LIST")]


class GridConfig(Config):
    """How many cells a grid has of each arm, and where they run."""

    heading = "The grid"

    seeds: Seeds = 3
    """Train each arm with this many seeds, counted from --seed, or with a list such as 0,1,4. A
    list of one ends in a comma."""
    executor: str = THREADS
    """With threads, cells run on this machine. They can also run on ray, or on the cluster at
    ray@HOST:PORT."""
    workers: PositiveInt | None = None
    """Train this many cells at once. By default there is one for each GPU, or as many as Ray has
    room for."""


class CompareConfig(GridConfig):
    """The settings that `compare` adds to those of `train`."""

    heading = GridConfig.heading
    without_flags = ("arms",)

    methods: Annotated[Any, Flag("LIST")] = None
    """Make an arm of each of these methods, such as grpo,gigpo,sft. By default the arms are
    --method, or those of the preset."""
    arms: Any = None
    """Further arms, as a mapping from names to their own settings."""
    vary: Annotated[Any, Flag("KEY=A,B", "pairs", repeats=True)] = None
    """Make an arm for each value of a setting, of a method's option or of set.KEY. Repeat it for
    every combination."""
    against: Annotated[str | None, Flag("ARM")] = None
    """Compare the other arms with this one or, with all, compare every pair. By default the first
    arm is the baseline."""
    measure: str = "success"
    """Compare the arms by success, by reward or by one of a method's own measures."""


class TransferConfig(GridConfig):
    """The settings that `transfer` adds to those of `train`."""

    heading = GridConfig.heading

    seeds: Seeds = 5
    """Train in the twin and natively with this many seeds, counted from --seed, or with a list such
    as 0,1,4."""
    margin: Share = 0.05
    """The loss of native success that you would accept from training in the twin. Choose it before
    you see the result."""


class GridKeywords(TrainKeywords, total=False):
    """The fields of `GridConfig`, and the keywords of `train`."""

    seeds: int | str | Iterable[int]
    executor: str
    workers: int | None


class CompareKeywords(GridKeywords, total=False):
    """The keywords of `compare`. `CompareConfig` and `TrainConfig` explain each."""

    methods: str | Sequence[str | type] | None
    arms: Mapping[str, Mapping[str, Any]] | None
    vary: Mapping[str, Any] | None
    against: str | None
    measure: str


class TransferKeywords(GridKeywords, total=False):
    """The keywords of `transfer`. `TransferConfig` and `TrainConfig` explain each."""

    margin: float
