"""TextCraft behind the benchmark contract."""

import random
from collections.abc import Sequence
from pathlib import Path

from ...core.records import Start, Step
from ..builtin import BuiltIn, Location
from ..contract import Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Parts, Reader
from . import briefing
from .actions import TEMPLATES, read_action
from .constraints import CraftConstraints
from .engine import State, play
from .experts import near_misses, plan, sample_action, shortcuts
from .facts import LONGEST_PROSE, FactReader, reader_of, signature
from .faults import CraftFaults
from .library import default_library, describe_task, read_library


class TextCraft(BuiltIn):
    """The TextCraft benchmark. Its settings are in docs/reference/benchmarks/textcraft.md."""

    name = "TextCraft"
    summary = "Craft a Minecraft item from a list of recipes"
    folder = Path(__file__).parent
    max_steps = 50  # the longest default task takes the expert 48
    observation_limit = LONGEST_PROSE

    step = staticmethod(play)

    def __init__(self, data: Location | None = None) -> None:
        self._library = default_library() if data is None else read_library(data)
        self._data = None if data is None else Path(data).expanduser().absolute()
        self._settings = (self._data,)

    def extra_parts(self) -> Parts:
        return Parts(
            actions=Actions(sample_action=sample_action, shortcuts=shortcuts, glance=self.glance),
            reader=Reader(blind_recall=0.94),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._library.splits.tasks(split)

    def provenance(self, split: str | None) -> Provenance:
        library = self._library
        name = library.splits.name(split)
        return Provenance(name, library.source, self._data is None, library.hash(split))

    def start(self, task: str) -> Outcome:
        chosen = self._library.task(task)
        return Outcome(State(chosen), describe_task(chosen), TEMPLATES)

    def task_type(self, task: str) -> str:
        goal, _, book = self._library.task(task)
        return f"depth-{book.depth[goal]}"

    def rules(self, state: State) -> str:
        return briefing.rules(state.task)

    def hidden_state(self, state: State) -> str:
        return briefing.hidden_state(state.task)

    def expert_action(self, state: State) -> str | None:
        return None if state.won else plan(state.task.book, state.task.goal, state.inventory)[0][0]

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        return near_misses(state, rng)

    def glance(self, action: str) -> str:
        return "inventory"

    def verb(self, action: str) -> str:
        kind = read_action(action).kind
        return "craft" if kind == "bad_format" else kind

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return self._reader.read(observation, action)

    def constraints(self, start: Start) -> CraftConstraints | None:
        constraints = CraftConstraints(start, self._reader)
        return constraints if constraints.goal else None

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        return signature(self._reader, steps)

    def fault_injector(self) -> CraftFaults:
        return CraftFaults(self._library.task, self._reader)

    @property
    def _reader(self) -> FactReader:
        return reader_of(self._library.book)
