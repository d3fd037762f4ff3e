"""The fast engine's rules: which commands work, and what they change."""

from typing import NamedTuple

from .game import EMPTY_HAND, Game, Household, is_closed, members, treated

TREATMENTS = ("clean", "heat", "cool")
APPLIANCES = {"clean": "sinkbasin", "heat": "microwave", "cool": "fridge"}
_JOINING_WORD = {"take": "from", "put": "in/on", "move": "to"}
_JOINING_WORD |= dict.fromkeys(("slice", *TREATMENTS), "with")


class Command(NamedTuple):
    """A parsed command.

    `verb` is the first word, but `place` in both dialects and `inspect` for objects.
    """

    verb: str
    item: int = -1
    target: int = -1  # a receptacle, or the knife


class Refused(Exception):
    """The command gets "Nothing happens."; the message says why."""


def interpret(game: Game, home: Household, text: str) -> Command:
    """The command that `text` names, if it can be carried out now."""
    command = parse(game, text.strip())
    _require_preconditions(game, home, command)
    return command


def phrase(game: Game, command: Command) -> str:
    """The text that names `command`."""
    verb, item, target = command
    if verb == "go":
        return f"go to {game.receptacles[target]}"
    if item < 0:
        return f"{verb} {game.receptacles[target]}" if target >= 0 else verb
    if target < 0:
        return f"{'examine' if verb == 'inspect' else verb} {game.objects[item]}"
    verb = game.dialect.verb if verb == "place" else verb
    other = (game.objects if verb == "slice" else game.receptacles)[target]
    return f"{verb} {game.objects[item]} {_JOINING_WORD[verb]} {other}"


def parse(game: Game, text: str) -> Command:
    """Return the command that `text` names, whether or not it can be carried out."""
    match text.split(" ", 6):
        case ["go", "to", kind, number]:
            return Command("go", target=_index_of("receptacle", game, kind, number))
        case [("open" | "close") as verb, kind, number]:
            return Command(verb, target=_index_of("receptacle", game, kind, number))
        case ["examine", kind, number] if f"{kind} {number}" in game.object_index:
            return Command("inspect", _index_of("object", game, kind, number))
        case ["examine", kind, number]:
            return Command("examine", target=_index_of("receptacle", game, kind, number))
        case ["use", kind, number]:
            return Command("use", _index_of("object", game, kind, number))
        case [verb, kind, number, word, other, other_number] if _JOINING_WORD.get(verb) == word:
            if verb in ("put", "move"):
                if verb != game.dialect.verb:
                    own = game.dialect.verb
                    raise Refused(f"this game's dialect says `{own} X {_JOINING_WORD[own]} Y`")
                verb = "place"
            item = _index_of("object", game, kind, number)
            sort = "object" if verb == "slice" else "receptacle"
            return Command(verb, item, _index_of(sort, game, other, other_number))
        case ["look" | "inventory"]:
            return Command(text)
        case ["help"] if game.dialect.help:
            return Command(text)
    raise Refused("not a command; commands match exactly, in lower case")


def _index_of(sort: str, game: Game, kind: str, number: str) -> int:
    """Return the index of an object or a receptacle, as `sort` says, or refuse the command."""
    indices = game.object_index if sort == "object" else game.receptacle_index
    index = indices.get(f"{kind} {number}")
    if index is None:
        raise Refused(f"there is no {sort} called {kind[:40]} {number[:10]}")
    return index


def _require_preconditions(game: Game, home: Household, command: Command) -> None:
    verb, item, target = command
    thing = game.objects[item] if item >= 0 else ""
    if verb == "slice":
        if home.held != target or not game.knives >> target & 1:
            raise Refused(f"{game.objects[target]} is not a knife in the agent's hand")
        if not game.sliceable >> item & 1:
            raise Refused(f"{thing} cannot be sliced")
        if not home.lying[home.spot] >> item & 1:
            raise Refused(f"{thing} is not at this spot")
    elif verb == "use":
        if not game.switchable >> item & 1:
            raise Refused(f"{thing} has no switch")
        if not _within_reach(game, home) >> item & 1:
            raise Refused(f"{thing} is not at this spot")
    elif item >= 0 and verb != "take" and home.held != item:
        raise Refused(f"the agent is not holding {thing}")
    elif target >= 0:
        _require_of_receptacle(game, home, command, thing)


def _require_of_receptacle(game: Game, home: Household, command: Command, thing: str) -> None:
    verb, item, target = command
    place, here = game.receptacles[target], game.spot_of[target] == home.spot
    if verb == "go":
        if here:
            raise Refused(f"the agent already stands at {place}")
    elif not here:
        raise Refused(f"the agent is not at {place}")
    elif verb in ("open", "close"):
        if not game.openable >> target & 1:
            raise Refused(f"{place} has no door or lid")
        if is_closed(game, home, target) == (verb == "close"):
            raise Refused(f"{place} is already {'open' if verb == 'open' else 'closed'}")
    elif verb in TREATMENTS:
        if not game.appliances[verb] >> target & 1:
            raise Refused(f"only a {APPLIANCES[verb]} can {verb}")
        if not game.treatable[verb] >> item & 1:
            raise Refused(f"{thing} cannot be {verb}ed")
    elif verb != "examine" and is_closed(game, home, target):
        raise Refused(f"{place} is closed")
    elif verb == "place" and not game.accepts[target] >> item & 1:
        raise Refused(f"{thing} does not belong in {place}")
    elif verb == "take":
        if not home.contents[target] >> item & 1:
            raise Refused(f"{thing} is not in {place}")
        if home.held != EMPTY_HAND:
            raise Refused(f"the agent already holds {game.objects[home.held]}")
        if not game.portable >> item & 1:
            raise Refused(f"{thing} cannot be picked up")


def apply(game: Game, home: Household, command: Command) -> Household:
    """The state after a command whose preconditions hold."""
    verb, item, target = command
    if verb == "go":
        return Household(game.spot_of[target], *home[1:])
    if verb in ("open", "close"):
        return home._replace(opened=home.opened ^ 1 << target)
    if item < 0 or verb == "inspect":
        return home
    bit = 1 << item
    if verb in ("take", "place"):
        placing = verb == "place"
        return home._replace(
            held=EMPTY_HAND if placing else item,
            contents=_with_bit(home.contents, target, bit, placing),
            removed=_with_bit(home.removed, target, bit, not placing),
            lying=_with_bit(home.lying, home.spot, bit, placing),
        )
    if verb == "heat":
        return home._replace(hot=home.hot | bit, cool=home.cool & ~bit)
    if verb == "cool":
        return home._replace(cool=home.cool | bit, hot=home.hot & ~bit)
    if verb == "clean":
        return home._replace(clean=home.clean | bit)
    if verb == "slice":
        return home._replace(sliced=home.sliced | bit)
    return home._replace(used=home.used | bit)


def _with_bit(masks: tuple[int, ...], index: int, bit: int, on: bool) -> tuple[int, ...]:
    mask = masks[index] | bit if on else masks[index] & ~bit
    return (*masks[:index], mask, *masks[index + 1 :])


def _within_reach(game: Game, home: Household) -> int:
    """The objects in receptacles at the agent's spot, open or not."""
    reach = 0
    for receptacle in game.reachable[home.spot]:
        reach |= home.contents[receptacle]
    return reach


def is_won(game: Game, home: Household) -> bool:
    """Return whether the goal holds."""
    kind, _, _, wanted, targets = game.goal
    if kind == "lamp":
        holding = home.held != EMPTY_HAND and wanted >> home.held & 1
        return bool(holding and _within_reach(game, home) & targets & home.used)
    if kind in TREATMENTS:
        wanted &= treated(home, kind)
    needed = 2 if kind == "two" else 1
    return bool(wanted) and any(
        (home.contents[target] & wanted).bit_count() >= needed for target in members(targets)
    )


def admissible(game: Game, home: Household) -> tuple[str, ...]:
    """Every command that `interpret` accepts, sorted. Built directly, since each step needs it."""
    objects, held = game.objects, home.held
    commands = [*game.journeys[home.spot], "inventory", "look"]
    if game.dialect.help:
        commands.append("help")
    for receptacle in game.reachable[home.spot]:
        place, closed = game.receptacles[receptacle], is_closed(game, home, receptacle)
        commands.append(f"examine {place}")
        if game.openable >> receptacle & 1:
            commands.append(f"open {place}" if closed else f"close {place}")
        if held != EMPTY_HAND:
            if not closed and game.accepts[receptacle] >> held & 1:
                commands.append(phrase(game, Command("place", held, receptacle)))
            for verb, appliances in game.appliances.items():
                if appliances >> receptacle & 1 and game.treatable[verb] >> held & 1:
                    commands.append(f"{verb} {objects[held]} with {place}")
        elif not closed:
            for item in members(home.contents[receptacle] & game.portable):
                commands.append(f"take {objects[item]} from {place}")
    if game.switchable:
        for item in members(_within_reach(game, home) & game.switchable):
            commands.append(f"use {objects[item]}")
    if held != EMPTY_HAND:
        commands.append(f"examine {objects[held]}")
        if game.knives >> held & 1:
            for item in members(home.lying[home.spot] & game.sliceable & ~(1 << held)):
                commands.append(f"slice {objects[item]} with {objects[held]}")
    return tuple(sorted(commands))
