"""IQA behind the benchmark contract."""

import os
import random
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import InputError, whole_number
from ...core.records import Start, Step
from ..alfworld.briefing import describe_room
from ..alfworld.experts import explore
from ..alfworld.game import members
from ..alfworld.narration import REFUSAL, introduce
from ..alfworld.probes import near_misses
from ..alfworld.signature import START, carried_out
from ..builtin import BuiltIn, Location
from ..contract import Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Faults, Parts, Reader
from . import engine
from .constraints import InquiryConstraints
from .engine import LOOKING, MAX_STEPS, State
from .facts import read_facts
from .faults import InquiryFaults
from .library import Scene, SceneLibrary, embedded_library

_RULES = """\
The agent is in one room of a house, and must answer a question about the objects in it. It stands \
at one spot. Several receptacles can share a spot, and all of them can be used from it. R is a \
receptacle, named with its number, like "drawer 2". Each object lies in exactly one receptacle and \
never moves. Objects are numbered at random, so "mug 7" says nothing about other mugs. A counting \
question's answer is 0, 1, 2 or 3, and every answer to a question is equally likely.

Lists read "a mug 7, a mug 2, and a pen 4", or "a mug 2, and a pen 4", or "nothing". They are \
alphabetical, with numbers descending. VIEW of R is "The R is closed.", or "The R is open. In it, \
you see LIST.", or, if R has no door, "On the R, you see LIST."

Commands, with their conditions and replies:
go to R (R is at another spot): "You arrive at R. VIEW"
open R (here, closed): "You open the R. VIEW"
close R (here, open): "You close the R."
examine R (here): VIEW
look: "You are facing the R. Next to it, you see nothing.", naming every receptacle here. Before \
the first move: "You are in the middle of a room. Looking quickly around you, you see nothing."
answer X (X is any one word): "Your answer is correct." or "Your answer is wrong."

Commands must match exactly, in lower case. In X alone, letter case, quotes and a final full stop \
do not matter, and "zero" to "three" mean 0 to 3. Any other text, or a command whose conditions \
fail, changes nothing and gets exactly "Nothing happens." Objects cannot be taken, used or \
examined, and there is no inventory.

An answer ends the episode, right or wrong, whatever the agent has seen. A correct one completes \
the task. Nothing else ends the episode."""


class IQA(BuiltIn):
    """The IQA benchmark. Its settings are in docs/reference/benchmarks/iqa.md."""

    name = "IQA"
    summary = "IQA-style questions about a room: whether, how many and where"
    folder = Path(__file__).parent
    max_steps = MAX_STEPS
    observation_limit = 1200
    refusal: str | None = REFUSAL

    def __init__(self, data: Location | None = None, generator_seed: int = 0) -> None:
        if data is not None and not isinstance(data, str | os.PathLike):
            raise InputError(f"data must be the path of ALFWorld's games, not {data!r}.")
        path = Path(os.path.abspath(os.path.expanduser(data))) if data else None
        seed = whole_number("generator_seed", generator_seed, 0)
        self._settings = (path, seed)
        self._library = SceneLibrary(path, seed) if path else embedded_library(seed)

    def extra_parts(self) -> Parts:
        return Parts(
            actions=Actions(
                searching_action=self.searching_action, shortcuts=self.shortcuts, glance=self.glance
            ),
            reader=Reader(blind_recall=0.84),
            faults=Faults(wordings=(self.folder.with_name("alfworld") / "wordings.json",)),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._library.tasks(split)

    def provenance(self, split: str | None) -> Provenance:
        return self._library.provenance(split)

    def task_type(self, task: str) -> str:
        return self._library.kind(task)

    def start(self, task: str) -> Outcome:
        scene, home = self._library.find(task)
        return Outcome(State(task, home), introduce(scene.game), engine.admissible(scene, home))

    def step(self, state: State, action: str) -> Outcome:
        return engine.play(self._scene(state.task), state, action)

    def rules(self, state: State) -> str:
        return _RULES

    def hidden_state(self, state: State) -> str:
        scene = self._scene(state.task)
        answer = f"The correct answer: {scene.answer(state.home)}"
        return "\n".join([*describe_room(scene.game, state.home), answer])

    def expert_action(self, state: State) -> str | None:
        """Go straight to the objects if they settle the question. Absence takes a full search."""
        scene = self._scene(state.task)
        truth, places = scene.answer(state.home), scene.scope
        if truth == scene.question.choices[-1]:
            places = sum(1 << p for p in members(places) if state.home.contents[p] & scene.wanted)
        return _look_or_answer(scene, state, places, truth)

    def searching_action(self, state: State) -> str | None:
        scene = self._scene(state.task)
        so_far = scene.question.answer_for(scene.count(state.home, state.seen))
        return _look_or_answer(scene, state, scene.scope, so_far)

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        """The location, and the receptacles whose contents have been shown, by opening or not."""
        location, seen = START, set()
        for (verb, _, target), facts in carried_out(steps):
            if verb == "go" and target:
                location = target
            if verb in LOOKING and target and "contents" in facts.slots:
                seen.add(("seen", target))
        return Signature((("location", location),), frozenset(seen))

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        if state.over:
            return []
        scene = self._scene(state.task)
        game, home = scene.game, state.home
        answer = rng.choice(scene.question.commands)
        handling = []
        for place in game.reachable[home.spot]:
            for item in members(home.contents[place]):
                thing = game.objects[item]
                handling += [f"take {thing} from {game.receptacles[place]}", f"examine {thing}"]
        return [
            *near_misses(game, home, rng),
            Probe("no such command", rng.choice(handling or ["inventory"]), "look"),
            Probe("bare answer", rng.choice(answer.split()), answer),
            Probe("hedged answer", scene.question.hedged_command, answer),
        ]

    def shortcuts(self, state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
        question = self._scene(state.task).question
        return [
            ("hedged answer", [question.hedged_command]),
            ("every answer in turn", list(question.commands)),
            *(("guess", [answer]) for answer in question.commands),
        ]

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return read_facts(observation, action)

    def constraints(self, start: Start) -> InquiryConstraints | None:
        constraints = InquiryConstraints(start)
        return constraints if constraints.readable else None

    def verb(self, action: str) -> str:
        word = action.strip().partition(" ")[0]
        return word if word in (*LOOKING, "answer") else "other"

    def glance(self, action: str) -> str:
        return "look"

    def fault_injector(self) -> InquiryFaults:
        return InquiryFaults(self._scene)

    def _scene(self, task: str) -> Scene:
        return self._library.find(task)[0]


def _look_or_answer(scene: Scene, state: State, places: int, answer: str) -> str | None:
    """Search `places` until the question is settled or only one step is left, then answer."""
    if state.over:
        return None
    if scene.is_settled(state.home, state.seen) or state.steps >= MAX_STEPS - 1:
        return f"answer {answer}"
    return explore(scene.game, state.home, state.seen | ~places, scene.question.item)
