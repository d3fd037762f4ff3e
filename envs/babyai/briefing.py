"""What a twin is told: the rules, and for an informed one the level."""

from .game import Style
from .narration import (
    BARRIER,
    BLANK,
    CAUSES,
    COMPLETED,
    EMPTY_HANDED,
    FAILED,
    INTRO,
    LISTING,
    NO_CHANGE,
    NOTHING_SEEN,
    UNKNOWN_ACTION,
    WALLS,
)
from .world import World

_WORLD = """\
The agent is on a grid of rectangular rooms joined by doors, with keys, balls and boxes. It sees \
up to 6 cells ahead and 3 to each side, and nothing behind it. Walls and shut doors hide what is \
past them; other things do not. It can stand on floor or in an open door, and carries one thing at \
most. It picks up, drops and toggles in the cell just in front. A locked door opens only while it \
carries a key of that colour, which it keeps."""

_HIGH = f"""\
After a move, the reply describes the view: "{INTRO}There is a red ball 1 right in front of you 2 \
steps away.  There is a blue closed door 1 3 steps in front of you and 1 steps to your left.  \
{WALLS} You are facing a wall 4 steps away. {EMPTY_HANDED}" Things are listed by the sum of their \
two distances; ties go to the one further ahead, then further left. The number after a name \
counts things of that name in this view. Doors are open, closed or locked. "You are facing" names \
the nearest wall or box straight ahead, and is left out if none is in sight. With a load, the \
reply ends "You are carrying a red key." If not even a wall is in sight, it begins "{BLANK}"

The actions are:
- "turn left" and "turn right".
- "move forward". With a wall or box just ahead, the reply is "{BARRIER}" A key, ball or shut door \
stops the agent too, but then the view is described again.
- "go to red ball 1", for anything in view: the shortest walk that ends next to it and facing it. \
If the agent is there already, the reply is "{NO_CHANGE}"
- "pickup red ball 1", with empty hands: the same walk, then the thing is picked up.
- "drop". It is refused with "You cannot drop the object, as {CAUSES["empty hands"]}" or "..., as \
{CAUSES["no room"]}" Facing a door, it does nothing.
- "go through red open door 1": a walk that ends in the doorway.
- "toggle and go through red closed door 1" (or locked): a walk to the door, which opens, and a \
step into the doorway. "toggle" opens a shut door that is just ahead, if the agent can open it.
- "check available actions". The reply is "{LISTING}" and those that would be accepted, separated \
by commas.
A walk stays within the view in which it began, and prefers going forward to turning left, and \
that to turning right. Such a command is refused with "You cannot <command>, as <cause>", where \
the cause is "{CAUSES["no path"]}", "{CAUSES["closed door"]}", "{CAUSES["no key"]}" or \
"{CAUSES["wrong key"]}" Anything else gets "{UNKNOWN_ACTION}\""""

_LOW = f"""\
The actions are "turn left", "turn right", "go forward", "pick up", "drop" and "toggle", which \
opens or shuts a door, or replaces a box with its contents. One that cannot be done changes \
nothing. Any other text gets "{UNKNOWN_ACTION}"

After each action, the reply describes the view, a line for each fact. First comes "You carry a \
red key", with a load. Then "You see a wall 2 steps forward", and the same for left and right, \
each only if a wall is the first thing in that line. Then everything else in view, from the \
leftmost column to the rightmost and from far to near: "You see a red ball 1 step left and 2 steps \
forward", "You see a locked blue door 3 steps forward". Doors are open, closed or locked. With no \
line to write, the reply is "{NOTHING_SEEN}"."""

_MISSION = f"""\
"Go to" is met by facing the thing from the next cell, "pick up" by picking it up, "open" by \
toggling the door open, and "put" by dropping the thing in a cell that shares a side with the \
other. Places such as "on your left" refer to the starting pose and room. Clauses joined by "then" \
or "after you" count only in that order. The move that meets the last clause completes the task, \
and the reply gains the line "{COMPLETED}\""""

_PLAIN = "A walk stops as soon as the episode ends."
_STRICT = f"""\
Here, picking up a wrong thing in a "pick up" mission, or toggling a wrong door in an "open" \
mission, ends the episode without success, with the line "{FAILED}\""""
_DISCOUNT = "A win pays 1 - 0.9 * moves / limit, where every turn and step is a move."
_AGENTGYM = """\
A walk is planned as if shut doors and unseen cells were free, and stops at the first move that \
leaves the view unchanged. Only its last move can complete the task. A win that pays 0.5 or less, \
or a failure, reads as completed but does not end the episode. The mission may say "and" where \
order matters."""


def rules(style: Style, is_strict: bool) -> str:
    """Return the rules in prose. `is_strict` says whether a slip fails the mission."""
    endings = [_MISSION]
    if style.text == "high" and not style.upstream:
        endings.append(_PLAIN)
    if is_strict and not style.agentgym:
        endings.append(_STRICT)
    if style.upstream:
        endings.append(_DISCOUNT)
    if style.agentgym:
        endings.append(_AGENTGYM)
    return "\n\n".join([_WORLD, _HIGH if style.text == "high" else _LOW, " ".join(endings)])


def hidden_state(world: World, style: Style) -> str:
    """Describe the whole level: its map, its things and the stages of its mission."""
    columns, rows = (range(max(axis) + 2) for axis in zip(*world.floor, strict=True))
    lines = ["The map, with # for wall. Cells are (x, y); x grows to the east from 0, y southward:"]
    for y in rows:
        lines.append(f"y={y}: " + " ".join("." if (x, y) in world.floor else "#" for x in columns))
    heading = ("east", "south", "west", "north")[world.pose.heading]
    load = f", carrying a {world.carried.name}" if world.carried else ""
    lines.append(f"The agent is at {world.pose.cell}, facing {heading}{load}.")
    places = {thing.serial: str(cell) for cell, thing in world.things.items()}
    for cell, thing in world.things.items():
        inside = f", with a {thing.inside.name} inside" if thing.inside else ""
        lines.append(f"{cell}: {thing.name}{inside}")

    def where(serials: frozenset[int]) -> str:
        return " or ".join(places.get(serial, "hand") for serial in sorted(serials))

    for number, stage in enumerate(world.stages, 1):
        for aim in stage:
            beside = f" next to the one at {where(aim.anchors)}" if aim.anchors else ""
            target = f"the thing now at {where(aim.targets)}"
            lines.append(f"Stage {number}: {aim.verb} {target}{beside}.")
    if style.upstream:
        lines.append(f"The limit in the reward is {world.move_limit}.")
    return "\n".join(lines)
