"""The expert who knows where everything is, and the one who searches.

The first tries each way to the goal and takes the shortest. The second acts only on receptacles
whose contents it has been shown.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .catalogue import usual_places
from .engine import TREATMENTS, Command, apply, is_won, phrase
from .game import EMPTY_HAND, Game, Household, is_closed, kind_of, members, treated, union


def expert_action(game: Game, home: Household) -> str | None:
    """Return the first command of the shortest plan, or None if the game is won or lost."""
    if is_won(game, home):
        return None
    plans = (plan(game, home, items, target) for items, target in _ways(game, home))
    best = min(filter(None, plans), key=len, default=None)
    return phrase(game, best[0]) if best else None


def _ways(game: Game, home: Household) -> Iterator[tuple[Sequence[int], int]]:
    goal = game.goal
    targets = list(members(goal.targets))
    if goal.kind != "lamp":
        # Cabinets that differ in nothing but their number need only one try.
        targets = list({_likeness(game, home, target): target for target in targets[::-1]}.values())
    orders = itertools.permutations(members(goal.objects), 2 if goal.kind == "two" else 1)
    return itertools.product(orders, targets)


def _likeness(game: Game, home: Household, target: int) -> tuple[int, bool, int]:
    spot = game.spot_of[target]
    special = spot == home.spot or len(game.reachable[spot]) > 1
    contents = home.contents[target] & game.goal.objects
    return spot if special else -1, is_closed(game, home, target), contents


class _DeadEnd(Exception):
    """The errand cannot be finished from here."""


class _Won(Exception):
    """The goal holds, so the rest of the errand is not needed."""


def fetch(game: Game, home: Household, item: int) -> list[Command]:
    """Commands that put `item` in the agent's hand, as far as that is possible."""
    errand = _Errand(game, home)
    with contextlib.suppress(_DeadEnd, _Won):
        errand.fetch(item, spare=-1)
    return errand.commands


def plan(game: Game, home: Household, items: Sequence[int], target: int) -> list[Command]:
    """Commands that win with these objects and this target, or none if that cannot work."""
    errand = _Errand(game, home)
    try:
        for item in items:
            if game.goal.kind == "lamp":
                errand.examine_under(item, target)
            else:
                errand.deliver(item, target)
    except _Won:
        return errand.commands
    except _DeadEnd:
        pass
    return []


class _Errand:
    """Plays commands forward from a state, and raises `_Won` as soon as the goal holds."""

    def __init__(self, game: Game, home: Household) -> None:
        self.game = game
        self.home = home
        self.commands: list[Command] = []

    def deliver(self, item: int, target: int) -> None:
        game, kind = self.game, self.game.goal.kind
        if kind in TREATMENTS and not treated(self.home, kind) >> item & 1:
            self.fetch(item, spare=target)
            self._do(Command(kind, item, self._approach(list(members(game.appliances[kind])))))
        if not self.home.contents[target] >> item & 1:
            if not game.accepts[target] >> item & 1:
                raise _DeadEnd
            self.fetch(item, spare=target)
            self._do(Command("place", item, self._approach([target], opening=True)))

    def examine_under(self, item: int, lamp: int) -> None:
        self.fetch(item, spare=-1)
        self._approach(self._holding(lamp))
        self._do(Command("use", lamp))

    def fetch(self, item: int, spare: int) -> None:
        """Get `item` in hand, from somewhere other than `spare` if it lies in two places."""
        game, held = self.game, self.home.held
        if held == item:
            return
        sources = self._holding(item)
        if not sources or not game.portable >> item & 1:
            raise _DeadEnd
        sources = [source for source in sources if source != spare] or sources
        if held != EMPTY_HAND:
            fitting = [place for place, fits in enumerate(game.accepts) if fits >> held & 1]
            on_the_way = {self.home.spot, *(game.spot_of[source] for source in sources)}
            handy = [place for place in fitting if game.spot_of[place] in on_the_way]
            self._do(Command("place", held, self._approach(handy or fitting, opening=True)))
        self._do(Command("take", item, self._approach(sources, opening=True)))

    def _holding(self, item: int) -> list[int]:
        return [place for place, mask in enumerate(self.home.contents) if mask >> item & 1]

    def _approach(self, places: list[int], opening: bool = False) -> int:
        """Walk to the cheapest of `places`, and open it if asked."""
        game = self.game

        def detours(place: int) -> tuple[bool, bool]:
            far = game.spot_of[place] != self.home.spot
            return far, opening and is_closed(game, self.home, place)

        if not places:
            raise _DeadEnd
        place = min(places, key=lambda place: sum(detours(place)))
        far, shut = detours(place)
        if far:
            self._do(Command("go", target=place))
        if shut:
            self._do(Command("open", target=place))
        return place

    def _do(self, command: Command) -> None:
        self.commands.append(command)
        self.home = apply(self.game, self.home, command)
        if is_won(self.game, self.home):
            raise _Won


def searching_action(game: Game, home: Household, seen: int) -> str | None:
    """Return the searching expert's next command.

    `seen` is the mask of receptacles that the agent has looked into.
    """
    if is_won(game, home):
        return None
    goal = game.goal
    shown = tuple(mask if seen >> place & 1 else 0 for place, mask in enumerate(home.contents))
    known = home._replace(contents=shown)
    visible = union(shown) | (0 if home.held == EMPTY_HAND else 1 << home.held)
    # Whatever is in hand comes first; then by number, which is the reverse of index order.
    found = sorted(members(visible & goal.objects), key=lambda item: (item != home.held, -item))

    if goal.kind == "lamp":
        lamps = list(members(visible & goal.targets))
        if found and lamps:
            commands = plan(game, known, found[:1], lamps[0])
        else:
            commands = fetch(game, known, found[0]) if found else []
        if commands:
            return phrase(game, commands[0])
        return explore(game, home, seen, goal.target_type if found else goal.object_type)

    def stock(place: int) -> int:
        return known.contents[place] & goal.objects

    target = max(members(goal.targets), key=lambda place: (stock(place).bit_count(), place))
    if goal.kind == "two":
        found = [item for item in found if not stock(target) >> item & 1]
    # One object at a time: the second of a pair may not have been found yet.
    kind = "place" if goal.kind == "two" else goal.kind
    for item in found:
        subgoal = goal._replace(kind=kind, objects=1 << item, targets=1 << target)
        if commands := plan(replace(game, goal=subgoal), known, [item], target):
            return phrase(game, commands[0])
    return explore(game, home, seen, goal.object_type)


def explore(game: Game, home: Household, seen: int, wanted: str) -> str | None:
    """Look into the next unseen receptacle: here first, then where such things usually are."""
    likely = usual_places(wanted)

    def priority(place: int) -> tuple[bool, int, str, int]:
        kind = kind_of(game.receptacles[place])
        rank = likely.index(kind) if kind in likely else len(likely)
        return game.spot_of[place] != home.spot, rank, kind, -place

    unseen = [place for place in range(len(game.receptacles)) if not seen >> place & 1]
    if not unseen:
        return None
    place = min(unseen, key=priority)
    if game.spot_of[place] != home.spot:
        return phrase(game, Command("go", target=place))
    verb = "open" if is_closed(game, home, place) else "examine"
    return phrase(game, Command(verb, target=place))
