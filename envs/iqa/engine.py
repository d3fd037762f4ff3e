"""One turn: ALFWorld's commands for looking around, and the final answer."""

from typing import NamedTuple

from ..alfworld import engine as house
from ..alfworld import narration
from ..alfworld.game import Game, Household
from ..alfworld.game import State as HouseState
from ..alfworld.narration import REFUSAL
from ..contract import Outcome
from ..verdicts import CORRECT, WRONG
from .library import Scene
from .question import read_answer

MAX_STEPS = 100
LOOKING = ("go", "open", "close", "examine", "look")


class State(NamedTuple):
    task: str
    home: Household
    seen: int = 0  # receptacles whose contents the agent has been shown
    steps: int = 0  # so that the experts answer before the step limit
    over: bool = False

    @property
    def in_house(self) -> HouseState:
        return HouseState(self.task, self.home, self.seen)


def admissible(scene: Scene, home: Household) -> tuple[str, ...]:
    """Return every command that works here, sorted."""
    return _with_answers(scene, house.admissible(scene.game, home))


def play(scene: Scene, state: State, action: str) -> Outcome:
    """Play one turn: an answer, or a command for looking around."""
    if state.over:
        return Outcome(state, REFUSAL, terminated=True, reason="the question has been answered")
    if (given := read_answer(action)) is not None:
        return conclude(scene, state, given, given == scene.answer(state.home))
    outcome = narration.play(scene.game, state.in_house, action, _interpret)
    after = State(state.task, outcome.state.home, outcome.state.seen, state.steps + 1)
    return outcome._replace(
        state=after,
        admissible=_with_answers(scene, outcome.admissible),
        details={"seen_enough": scene.is_settled(after.home, after.seen)},
    )


def conclude(scene: Scene, state: State, given: str, correct: bool) -> Outcome:
    """End the episode with the verdict on an answer."""
    return Outcome(
        state._replace(steps=state.steps + 1, over=True),
        CORRECT if correct else WRONG,
        reward=float(correct),
        terminated=True,
        success=correct,
        changed=True,
        details={
            "seen_enough": scene.is_settled(state.home, state.seen),
            "given": given,
            "truth": scene.answer(state.home),
        },
    )


def _with_answers(scene: Scene, commands: tuple[str, ...]) -> tuple[str, ...]:
    """Add the answers to sorted commands. They stay sorted, since `answer` precedes other verbs."""
    return (*scene.question.commands, *(each for each in commands if each != "inventory"))


def _interpret(game: Game, home: Household, text: str) -> house.Command:
    verb = text.strip().partition(" ")[0]
    if verb == "answer":
        raise house.Refused("an answer is one word")
    if verb not in LOOKING:
        raise house.Refused(
            "the commands are go to, open, close, examine, look and answer, in lower case"
        )
    return house.interpret(game, home, text)
