"""The all-knowing expert's actions, and near misses that native refuses.

The expert's action depends on the world alone, and its routes are cached.
"""

import functools
import heapq
import random
from collections.abc import Mapping

from ..contract import Probe
from .errands import Errand, Planner, open_ground
from .game import LOW_ACTIONS, State, Style
from .view import COLOURS, FORWARD, LEFT, MOVES, PICKUP, PORTABLE, RIGHT, STEPS, TOGGLE, Cell, Pose
from .world import World

_DETOUR = 1000  # the cost of opening a door that the mission wants shut for now
_FAR = 10**9

Costs = Mapping[tuple[int, int, int], int]


def next_action(world: World, style: Style) -> str | None:
    """Return the expert's next action, or None if it finds no way to meet the mission."""
    errand = Planner(world, deft=style.text == "low").next_errand()
    if errand is None:
        return None
    shy = _doors_to_leave(world, style)
    costs = _costs(open_ground(world), errand.poses, shy)
    move = _next_move(world, errand, costs)
    if style.text == "low":
        return LOW_ACTIONS[MOVES.index(move)]
    return _next_command(world, style, errand, costs, shy, move)


def _doors_to_leave(world: World, style: Style) -> frozenset[Cell]:
    """Shut doors whose opening would fail the mission, or could not be repeated in its turn."""
    aims = [aim for stage in world.stages for aim in stage if aim.verb == "open"]
    shut = frozenset(cell for cell, thing in world.things.items() if thing.state == "closed")
    if aims and (world.strict_order or any(aim.strict for aim in aims)):
        return shut
    later = [aim for stage in world.stages[1:] for aim in stage if aim.verb == "open"]
    wanted = {cell for aim in later for cell in world.cells_of(aim.targets)}
    return shut & wanted if style.text == "high" else frozenset()


@functools.lru_cache(maxsize=64)
def _costs(ground: frozenset[Cell], ends: frozenset[Pose], shy: frozenset[Cell]) -> Costs:
    """Return the moves from each pose to the nearest of `ends`."""
    costs: dict[tuple[int, int, int], int] = {}
    queue = sorted((0, *pose) for pose in ends)
    while queue:
        cost, x, y, heading = heapq.heappop(queue)
        if (x, y, heading) in costs:
            continue
        costs[x, y, heading] = cost
        for turned in ((heading + 1) % 4, (heading - 1) % 4):
            if (x, y, turned) not in costs:
                heapq.heappush(queue, (cost + 1, x, y, turned))
        behind = (x - STEPS[heading][0], y - STEPS[heading][1])
        if behind in ground:
            heapq.heappush(queue, (cost + 1 + (_DETOUR if (x, y) in shy else 0), *behind, heading))
    return costs


def _next_move(world: World, errand: Errand, costs: Costs) -> str:
    pose = world.pose
    if pose in errand.poses:
        return errand.move or LEFT  # facing a thing counts only after a move
    turn = min((LEFT, RIGHT), key=lambda move: costs[pose.after(move)])
    onward = costs.get(pose.after(FORWARD), _FAR)
    if onward != costs[pose] - 1 and costs[pose.after(turn)] < costs[pose]:
        return turn
    door = world.things.get(pose.front)
    return TOGGLE if door and door.state == "closed" else FORWARD


def _next_command(
    world: World, style: Style, errand: Errand, costs: Costs, shy: frozenset[Cell], move: str
) -> str:
    """Return the command that finishes the errand, or else the one that gets closest."""
    offered = style.menu(world.scene(world, "")).offered
    plain = next(a for a, command in offered.items() if command.moves == move)
    if world.pose in errand.poses:
        return plain
    targets = {pose.front for pose in errand.poses}
    best, least = plain, costs[world.pose.after(move)]
    for action, command in offered.items():
        if command.target is None or command.finish == TOGGLE:
            continue
        target = world.pose.locate(command.target)
        finishes = target in targets and errand.move and command.finish.startswith(errand.move)
        if finishes and not style.upstream:
            return action
        is_rash = command.finish == PICKUP or (command.finish and (target in shy or finishes))
        if is_rash:
            continue
        if style.upstream:  # whose walks may stop short, or bump into things
            end = world.run(command.moves, True)[0].pose
        else:
            end = world.pose.after(command.moves)
        if costs.get(end, _FAR) < least:
            best, least = action, costs[end]
    return best


def near_misses(state: State, style: Style, rng: random.Random) -> list[Probe]:
    """Draw actions that native refuses here, each with a like one that it accepts, if any."""
    offered, refused = style.menu(state.scene)
    listed = state.scene.view.numbered()
    probes = [Probe("bad syntax", rng.choice(["turn around", "left", "move back"]), "turn left")]
    absent = f"{rng.choice(COLOURS)} {rng.choice(PORTABLE)}"
    if style.text == "low":
        name = rng.choice(listed)[1].name if listed else absent
        return [*probes, Probe("jump", f"go to the {name}", "go forward")]

    def add(family: str, action: str, neighbour: str) -> None:
        if action not in offered:
            probes.append(Probe(family, action, neighbour if neighbour in offered else None))

    walk = "turn left"
    if listed:
        _, thing, number = rng.choice(listed)
        name, walk = f"{thing.name} {number}", f"go to {thing.name} {number}"
        count = sum(other == thing for _, other, _ in listed)
        add("wrong number", f"go to {thing.name} {count + 1}", walk)
        if thing.kind == "door":
            add("not portable", f"pickup {name}", walk)
        elif state.scene.view.carried:
            add("hands full", f"pickup {name}", walk)
        else:
            add("bad syntax", f"pick up {name}", f"pickup {name}")
    add("absent object", f"{rng.choice(['go to', 'pickup'])} {absent} 1", walk)
    for action, (_, reason) in refused.items():
        add(reason, action, f"toggle and {action}" if reason == "closed door" else walk)
    return probes
