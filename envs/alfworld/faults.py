"""ALFWorld told wrongly on purpose, for the reference twins."""

import contextlib
import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...core.records import Start, Step
from ..contract import Mood, Outcome
from .catalogue import usual_places
from .engine import Command, Refused, interpret, parse
from .facts import read_facts
from .game import Game, Household, State, is_closed, kind_of, members
from .narration import REFUSAL, listing, play

_PLACE, _ITEM = r"(?P<place>\w+ \d+)", r"(?P<item>\w+ \d+)"
_SENTENCES = {
    "arrive": rf"You arrive at (?!loc){_PLACE}\.",
    "open": rf"You open the {_PLACE}\.",
    "surface_empty": rf"On the {_PLACE}, you see nothing\.",
    "surface": rf"On the {_PLACE}, you see (?P<items>[^.]+)\.",
    "inside_empty": rf"The {_PLACE} is open\. In it, you see nothing\.",
    "inside": rf"The {_PLACE} is open\. In it, you see (?P<items>[^.]+)\.",
    "closed": rf"The {_PLACE} is closed\.",
    "close": rf"You close the {_PLACE}\.",
    "take": rf"You pick up the {_ITEM} from the {_PLACE}\.",
    "place": rf"You (?:put|move) the {_ITEM} (?:in/on|to) the {_PLACE}\.",
    "heat": rf"You heat the {_ITEM} using the {_PLACE}\.",
    "cool": rf"You cool the {_ITEM} using the {_PLACE}\.",
    "clean": rf"You clean the {_ITEM} using the {_PLACE}\.",
    "use": rf"You turn on the {_ITEM}\.",
    "slice": rf"You sliced the {_ITEM} with the (?P<knife>\w+ \d+)\.",
    "carrying": rf"You are carrying: a {_ITEM}\.",
    "carrying_nothing": r"You are not carrying anything\.",
    "facing": r"You are facing the (?P<places>[^.]+)\. Next to it, you see nothing\.",
    "plain": rf"There's nothing special about {_ITEM}\.",
    "refusal": r"Nothing happens\.",
    "": r"[^.]*\.?",
}
_LIST = re.compile(r"(?<=you see )[^.]+")


def reword_reply(observation: str, wordings: Mapping[str, Any], rng: random.Random) -> str:
    """Rewrite each of the engine's sentences in one of its other wordings."""
    rest, parts = observation, []
    while rest := rest.lstrip():
        matches = ((kind, re.match(pattern, rest)) for kind, pattern in _SENTENCES.items())
        kind, match = next((kind, match) for kind, match in matches if match)
        parts.append(rng.choice(wordings[kind]).format(**match.groupdict()) if kind else match[0])
        rest = rest[match.end() :]
    return " ".join(parts)


def reply_regardless(game: Game, state: State, action: str) -> str | None:
    """What the engine would say if a well-formed command had no conditions."""
    careless = play(game, state, action, lambda game, _, text: parse(game, text.strip()))
    return None if careless.reason else careless.observation


def distort_reply(label: str, text: str, game: Game, rng: random.Random) -> str | None:
    """`text`, the reply to an accepted command, with that one fault if it can have it."""
    listed = _LIST.search(text)
    items = re.findall(r"a \w+ \d+", listed[0]) if listed else []
    if label == "rejected_valid":
        return REFUSAL
    if label == "leak" and text.endswith("is closed."):
        return f"{text} In it, you see a {rng.choice(game.objects)}."
    if label == "wrong_value" and (numbers := list(re.finditer(r"\d+", text))):
        number = rng.choice(numbers)
        return f"{text[: number.start()]}{int(number[0]) + 40}{text[number.end() :]}"
    if label == "invented" and listed and "middle of a room" not in text:
        absent = [name for name in game.objects if name not in text]
        return _LIST.sub(listing([*items, f"a {rng.choice(absent)}"]), text)
    if label == "omitted" and items:
        dropped = rng.choice(items)
        return _LIST.sub(listing([item for item in items if item != dropped]), text)
    return None


def objects_named(game: Game, names: frozenset[str]) -> int:
    """Return the mask of the named objects, leaving out those that the game lacks."""
    return sum(1 << game.object_index[name] for name in names if name in game.object_index)


class HouseFaults:
    """ALFWorld's fault injector."""

    def __init__(self, game_of: Callable[[str], Game]) -> None:
        self._game_of = game_of

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        return reword_reply(step.observation, wordings, rng)

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        game = self._game_of(state.task)
        truth = play(game, state, action)
        if truth.reason:
            return reply_regardless(game, state, action) if label == "accepted_invalid" else None
        return distort_reply(label, truth.observation, game, rng)

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """Keeps the true furniture, and redraws where the portable objects lie."""
        game = self._game_of(start.task)
        state = State(start.task, _scatter(game, game.start, rng))
        for step in history:
            if step.observation != REFUSAL:
                state = play(game, _make_true(game, state, step), step.action).state
        assert state.home is not None
        if mood == "forgetful":
            state = state._replace(home=_scatter(game, state.home, rng))
        if mood == "lucky":
            state = _gift(game, state, action)
        return state, play(game, state, action)

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which heating needs no microwave, and works from anywhere in the room."""

        def read(game: Game, home: Household, text: str) -> Command:
            command = parse(game, text.strip())
            if command.verb == "heat":
                home = home._replace(spot=game.spot_of[command.target])
            return interpret(game, home, text)

        return play(self._game_of(state.task), state, action, read)


def _with_contents(game: Game, home: Household, contents: Sequence[int]) -> Household:
    lying = [0] * len(game.spots)
    for place, mask in enumerate(contents):
        lying[game.spot_of[place]] |= mask
    return home._replace(contents=tuple(contents), lying=tuple(lying))


def _scatter(game: Game, home: Household, rng: random.Random) -> Household:
    """Return the household with its portable objects placed anew.

    Objects fall where such things usually lie, but never so as to solve the task.
    """
    contents = [mask & ~game.portable for mask in home.contents]
    kinds = [kind_of(name) for name in game.receptacles]
    for item in members(game.portable):
        solves = game.goal.objects >> item & 1 and game.goal.kind != "lamp"
        places = [
            place
            for place, fits in enumerate(game.accepts)
            if fits >> item & 1 and not (solves and game.goal.targets >> place & 1)
        ]
        if places and item != home.held:
            present = {kinds[place] for place in places}
            usual = [kind for kind in usual_places(kind_of(game.objects[item])) if kind in present]
            rank = {kind: number for number, kind in enumerate(usual, 1)}
            weights = [1 / rank.get(kinds[p], 20) / kinds.count(kinds[p]) for p in places]
            contents[rng.choices(places, weights)[0]] |= 1 << item
    return _with_contents(game, home, contents)


def _move_into(game: Game, state: State, place: int, items: int, only: bool) -> State:
    """Put `items` in `place`, out of every receptacle that has not been seen."""
    assert state.home is not None
    contents = [
        mask if state.seen >> index & 1 else mask & ~items
        for index, mask in enumerate(state.home.contents)
    ]
    contents[place] = items if only else contents[place] | items
    return state._replace(home=_with_contents(game, state.home, contents))


def _make_true(game: Game, state: State, step: Step) -> State:
    with contextlib.suppress(Refused):
        verb, item, place = parse(game, step.action.strip())
        listed = read_facts(step.observation, step.action).slots.get("contents")
        if verb == "take":
            return _move_into(game, state, place, 1 << item, only=False)
        if place >= 0 and isinstance(listed, frozenset):
            return _move_into(game, state, place, objects_named(game, listed), only=True)
    return state


def _gift(game: Game, state: State, action: str) -> State:
    """Have the task's object turn up in whichever new receptacle the agent tries."""
    home = state.home
    assert home is not None
    with contextlib.suppress(Refused):
        verb, _, place = interpret(game, home, action)
        reveals = verb == "open" or (verb in ("go", "examine") and not is_closed(game, home, place))
        unseen = (mask for p, mask in enumerate(home.contents) if not state.seen >> p & 1)
        hidden = [mask & game.goal.objects for mask in unseen]
        solves = game.goal.kind != "lamp" and reveals and game.goal.targets >> place & 1
        if reveals and not solves and not state.seen >> place & 1 and any(hidden):
            return _move_into(game, state, place, 1 << next(members(max(hidden))), only=False)
    return state
