"""The sentences of the fast engine, and a whole turn: its rules and its reply together."""

import re
from collections.abc import Callable

from ..contract import Outcome
from .engine import Command, Refused, admissible, apply, interpret, is_won
from .game import EMPTY_HAND, Game, Household, State, is_closed, members

REFUSAL = "Nothing happens."

_BANNER = "-= Welcome to TextWorld, ALFRED! =-\n\n"
_ROOM = "You are in the middle of a room. Looking quickly around you, you see {}."
_LOC_SENTENCE = re.compile(r"You arrive at loc \d+\. ")


def introduce(game: Game) -> str:
    """Return the opening: the banner, the room and the task."""
    if game.reachable[game.start.spot]:
        view = _look(game, game.start)
    else:
        view = _ROOM.format(listing([f"a {name}" for name in game.receptacles]))
    return f"{_BANNER}{view}\n\nYour task is to: {game.sentence}"


def trim(observation: str) -> str:
    """Cut the banner and the `loc` sentence, as ReAct-style harnesses do."""
    arrival = _LOC_SENTENCE.match(observation)
    return observation[arrival.end() :] if arrival else observation.removeprefix(_BANNER)


def narrate(game: Game, home: Household, command: Command) -> str:
    """The reply to `command`, given the state after it."""
    verb, item, target = command
    if verb == "look":
        return _look(game, home)
    if verb == "help":
        return game.dialect.help or REFUSAL
    if verb == "inventory":
        if home.held == EMPTY_HAND:
            return "You are not carrying anything."
        return f"You are carrying: a {game.objects[home.held]}."
    if verb == "inspect":
        return _describe_object(game, home, item)
    if verb == "use":
        return f"You turn on the {game.objects[item]}."
    if verb == "slice":
        return f"You sliced the {game.objects[item]} with the {game.objects[target]}."
    place = game.receptacles[target]
    if verb == "go":
        where = place if game.dialect.arrives_by_name else game.spots[home.spot]
        return f"You arrive at {where}. {_describe_receptacle(game, home, target)}"
    if verb == "examine":
        return _describe_receptacle(game, home, target)
    if verb == "open":
        return f"You open the {place}. {_describe_receptacle(game, home, target)}"
    if verb == "close":
        return f"You close the {place}."
    thing = game.objects[item]
    if verb == "take":
        return f"You pick up the {thing} from the {place}."
    if verb != "place":
        return f"You {verb} the {thing} using the {place}."
    if game.dialect.verb == "put":
        return f"You put the {thing} in/on the {place}."
    return f"You move the {thing} to the {place}."


def listing(names: list[str]) -> str:
    """Join names as the engine does: "a, b, and c", or "nothing"."""
    if len(names) < 2:
        return names[0] if names else "nothing"
    return f"{', '.join(names[:-1])}, and {names[-1]}"


def _objects(game: Game, mask: int) -> str:
    return listing([f"a {game.objects[item]}" for item in members(mask)])


def _describe_receptacle(game: Game, home: Household, receptacle: int) -> str:
    place = game.receptacles[receptacle]
    if not game.openable >> receptacle & 1:
        return f"On the {place}, you see {_objects(game, home.contents[receptacle])}."
    if home.opened >> receptacle & 1:
        return f"The {place} is open. In it, you see {_objects(game, home.contents[receptacle])}."
    return f"The {place} is closed."


def _look(game: Game, home: Household) -> str:
    facing = game.reachable[home.spot]
    if not facing:
        return _ROOM.format("nothing")
    # An object is named once for each receptacle here that it was taken from.
    beside = [
        f"a {game.objects[item]}"
        for item in members(home.lying[home.spot])
        for receptacle in facing
        if home.removed[receptacle] >> item & 1
    ]
    names = listing([game.receptacles[receptacle] for receptacle in facing])
    return f"You are facing the {names}. Next to it, you see {listing(beside)}."


def _describe_object(game: Game, home: Household, item: int) -> str:
    thing = game.objects[item]
    if game.containers >> item & 1:
        inside = _objects(game, game.nested.get(item, 0))
        return f"This is a normal {thing}. In it, you see {inside}."
    clean, sliced = home.clean >> item & 1, home.sliced >> item & 1
    conditions = []
    if home.hot >> item & 1:
        conditions.append("hot")
    elif home.cool >> item & 1:
        conditions.append("cool" if clean or sliced else "cold")
    if clean:
        conditions.append("clean")
    if conditions:
        noun = f"sliced {thing}" if sliced else thing
        return f"This is a {' and '.join(conditions)} {noun}."
    if home.used >> item & 1:
        return f"This {thing} is on."
    if sliced and game.sliceable >> item & 1:
        return f"This is a sliced {thing}."
    return f"There's nothing special about {thing}."


Interpreter = Callable[[Game, Household, str], Command]


def play(game: Game, state: State, action: str, read: Interpreter = interpret) -> Outcome:
    """Play one turn. `read` turns the action into a command, or refuses it."""
    before = state.home
    assert before is not None
    try:
        command = read(game, before, action)
    except Refused as refusal:
        home, observation, reason = before, REFUSAL, str(refusal)
    else:
        home = apply(game, before, command)
        observation, reason, seen = narrate(game, home, command), "", state.seen
        if command.verb in ("go", "open", "examine") and not is_closed(game, home, command.target):
            seen |= 1 << command.target
        state = State(state.task, home, seen)
    won = is_won(game, home)
    commands = admissible(game, home)
    return Outcome(state, observation, commands, float(won), won, won, reason, home != before)
