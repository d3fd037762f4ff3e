"""What a twin is told: the rules for any twin, and the hidden state for an informed one."""

import functools
from collections.abc import Iterable

from .engine import APPLIANCES
from .game import Dialect, Game, Household, is_closed, kind_of, members, union

_RULES = """\
The agent is in one room of a house. It stands at one spot and holds at most one object. Several \
receptacles can share a spot, and all of them can be used from it. X is an object and R a \
receptacle, each named with its number, like "mug 2".

Lists read "a mug 2, a mug 1, and a pen 1", or "a mug 1, and a pen 1", or "nothing". They are \
alphabetical, with numbers descending. VIEW of R is "The R is closed.", or "The R is open. In it, \
you see LIST.", or, if R has no door, "On the R, you see LIST."

Commands, with their conditions and replies:
go to R (R is at another spot): "{arrival}VIEW"
open R (here, closed): "You open the R. VIEW"
close R (here, open): "You close the R."
take X from R (here, not closed, X is in R and portable, hand empty): "You pick up the X from the \
R." If X also lies in another receptacle, it stays there too.
{placing} (here, not closed, holding X, R accepts X): "{placed}"
heat X with a microwave R, cool X with a fridge R, clean X with a sinkbasin R (here, holding X, X \
allows it; the door may be closed): "You heat the X using the R.", and likewise. Heating and \
cooling undo each other.
use X (X is a lamp in a receptacle here): "You turn on the X."
slice X with K (X is sliceable and here, holding the knife or butterknife K): "You sliced the X \
with the K."
examine R (here): VIEW
examine X (holding X): for a bowl, box, cup, mug, pan, plate or pot, "This is a normal X. In it, \
you see LIST." Otherwise "This is a hot X.", with cold, clean, sliced, "hot and clean" or "cool \
and clean" as they apply, or "There's nothing special about X."
inventory: "You are carrying: a X." or "You are not carrying anything."
look: "You are facing the R. Next to it, you see nothing.", naming every receptacle here. In \
place of "nothing", list any object lying here that was taken from a receptacle here and not put \
back into that one. Before the first move: "You are in the middle of a room. Looking quickly \
around you, you see nothing."
{help}
Commands must match exactly, in lower case. Any other text, or a command whose conditions fail, \
changes nothing and gets exactly "Nothing happens."

The task is complete as soon as an object of the named type (hot, cool or clean, if asked) lies in \
a receptacle of the named type; for two objects, both in the same receptacle. A lamp task is \
complete when the agent holds the object at the spot of a lamp that it has used. Nothing else \
ends the episode."""


@functools.cache
def describe_rules(dialect: Dialect, trimmed: bool) -> str:
    """Return the rules in prose, in the wording of a dialect."""
    if dialect.arrives_by_name:
        arrival = "You arrive at R. "
    else:
        arrival = "" if trimmed else "You arrive at loc N. "
    puts = dialect.verb == "put"
    return _RULES.format(
        arrival=arrival,
        placing="put X in/on R" if puts else "move X to R",
        placed="You put the X in/on the R." if puts else "You move the X to the R.",
        help='help: "Available commands:", then one line for each.\n' if dialect.help else "",
    )


def describe_room(game: Game, home: Household) -> list[str]:
    """Lines that give each receptacle's door and contents, and which share a spot."""
    lines = ["Receptacles and their contents:"]
    for place, name in enumerate(game.receptacles):
        notes = [] if game.dialect.arrives_by_name else [game.spots[game.spot_of[place]]]
        if game.openable >> place & 1:
            notes.append("closed" if is_closed(game, home, place) else "open")
        label = f"{name} ({', '.join(notes)})" if notes else name
        lines.append(f"{label}: {_names(game, home.contents[place]) or 'nothing'}")
    shared = (places for places in game.reachable if len(places) > 1)
    if text := "; ".join(" and ".join(game.receptacles[p] for p in places) for places in shared):
        lines.append(f"Sharing a spot: {text}")
    return lines


@functools.lru_cache(maxsize=256)  # a check starts each game several times
def describe_hidden(game: Game) -> str:
    """Return all that an informed twin must know about a game's starting state."""
    home = game.start
    lines = describe_room(game, home)
    placed = union(home.contents)

    def add(heading: str, entries: Iterable[str]) -> None:
        if text := "; ".join(filter(None, entries)):
            lines.append(f"{heading}: {text}")

    def kinds(mask: int) -> str:
        """Types, or single objects where a type is divided."""
        outside = {kind_of(game.objects[item]) for item in members(placed & ~mask)}
        names = (game.objects[item] for item in members(placed & mask))
        return ", ".join(dict.fromkeys(n if kind_of(n) in outside else kind_of(n) for n in names))

    add("Not portable", [kinds(~game.portable)])
    add("Lamps", [kinds(game.switchable)])
    for verb, usual in APPLIANCES.items():
        if game.appliances[verb]:
            add(f"Can be {verb}ed", [kinds(game.treatable[verb])])
        names = (game.receptacles[place] for place in members(game.appliances[verb]))
        add(f"Counts as a {usual}", (name for name in names if kind_of(name) != usual))
    if game.knives & placed:
        add("Sliceable", [kinds(game.sliceable)])
        add("For slicing, these count as lying elsewhere", _strays(game, placed))
    conditions = {"cold": home.cool, "hot": home.hot, "clean": home.clean, "sliced": home.sliced}
    for word, mask in conditions.items():
        add(f"Already {word}", [_names(game, mask)])
    nested = sorted(game.nested.items())
    insides = (f"{_names(game, mask)} in {game.objects[item]}" for item, mask in nested)
    add("Inside other objects", insides)
    lines.append("What each type of receptacle accepts:")
    usually: dict[str, int] = {}
    for name, mask in zip(game.receptacles, game.accepts, strict=True):
        label = name if kind_of(name) in usually else kind_of(name)
        if usually.get(kind_of(name)) != mask:
            lines.append(f"{label}: {kinds(mask & game.portable) or 'nothing'}")
        usually.setdefault(kind_of(name), mask)
    return "\n".join(lines)


def _names(game: Game, mask: int) -> str:
    return ", ".join(game.objects[item] for item in members(mask))


def _strays(game: Game, placed: int) -> Iterable[str]:
    """Sliceable objects whose location fact disagrees with the receptacles that hold them."""
    home = game.start
    for item in members(game.sliceable & placed):
        spots = {spot for spot, mask in enumerate(home.lying) if mask >> item & 1}
        holders = {game.spot_of[p] for p, mask in enumerate(home.contents) if mask >> item & 1}
        if spots != holders:
            near = [game.receptacles[p] for spot in sorted(spots) for p in game.reachable[spot]]
            yield f"{game.objects[item]} {f'at {near[0]}' if near else 'out of reach'}"
