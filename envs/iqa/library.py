"""Task ids and their scenes: one question for each ALFWorld game.

A question has a sibling scene for each of its answers. Changing how they are made changes the
tasks, so it needs a new `VERSION`.
"""

import functools
import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import InputError, unknown
from ...core.hashing import derive_seed, digest, stream
from ..alfworld.catalogue import usual_places
from ..alfworld.game import EMPTY_HAND, Dialect, Game, Goal, Household, kind_of, members
from ..alfworld.game_file import compile_game
from ..alfworld.generator import GeneratedLibrary
from ..alfworld.library import FileLibrary
from ..contract import Provenance
from .question import CHOICES, Question

VERSION = 1
NUMBERS = 9  # instance numbers are drawn up to this, so that "mug 3" implies no other mug
DECOYS = (1, 2)  # how many lie outside the receptacles that a containment question names

_DIALECT = Dialect("move", arrives_by_name=True, help=None)


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    """What siblings share. `game` names every object of the asked type that one might hold."""

    game: Game
    question: Question
    wanted: int  # the objects of the asked type
    scope: int  # the receptacles whose contents count
    weights: tuple[float, ...]  # by receptacle: how likely it is to hold one of `wanted`

    def count(self, home: Household, among: int = -1) -> int:
        places = members(self.scope & among)
        return sum((home.contents[place] & self.wanted).bit_count() for place in places)

    def answer(self, home: Household) -> str:
        return self.question.answer_for(self.count(home))

    def is_settled(self, home: Household, seen: int) -> bool:
        """Whether the contents of the receptacles in `seen` leave only one answer."""
        return len(self.question.still_possible(self.count(home, seen), not self.scope & ~seen)) < 2

    def weight_of(self, places: int) -> float:
        return sum(self.weights[place] for place in members(places & self.everywhere))

    def draw_places(self, among: int, count: int, rng: random.Random) -> list[int]:
        places = [place for place in members(among & self.everywhere) if self.weights[place]]
        return rng.choices(places, [self.weights[p] for p in places], k=count) if places else []

    @property
    def everywhere(self) -> int:
        return (1 << len(self.weights)) - 1


def counts_of(question: Question) -> tuple[int, ...]:
    """How many objects count in a scene, each entry being equally likely."""
    return (0, 1, 2, 3) if question.kind == "counting" else (0, 0, 1, 2)


@functools.lru_cache(maxsize=4096)
def habits(item: str, receptacles: tuple[str, ...]) -> tuple[float, ...]:
    """A weight for each receptacle, by how usual it is for that type of object."""
    kinds = [kind_of(name) for name in receptacles]
    usual = [kind for kind in usual_places(item) if kind in kinds]
    return tuple(
        1 / (usual.index(kind) + 1) / kinds.count(kind) if kind in usual else 0 for kind in kinds
    )


def with_objects(home: Household, placed: Iterable[tuple[int, int]]) -> Household:
    """Adds each object to its receptacle."""
    contents = list(home.contents)
    for item, place in placed:
        contents[place] |= 1 << item
    return home._replace(contents=tuple(contents))


def build_siblings(
    base: Game, kind: str, where: str, rng: random.Random
) -> tuple[Scene, tuple[Household, ...]]:
    """Build a question's scene, with a starting state for each answer.

    The starting states come in a random order, and differ only in the objects that count.
    """
    question = _draw_question(base, kind, where, rng)
    game = _refurnish(base, question, rng)
    wanted = _mask(kind_of(name) == question.item for name in game.objects)
    scope = _mask(map(question.covers, game.receptacles))
    scene = Scene(game, question, wanted, scope, habits(question.item, game.receptacles))
    spare = rng.sample(list(members(wanted)), NUMBERS)
    decoys = scene.draw_places(~scope, rng.choice(DECOYS), rng)
    shared = with_objects(game.start, [(spare.pop(), place) for place in decoys])
    counts = counts_of(question)
    placed = [(spare.pop(), place) for place in scene.draw_places(scope, max(counts), rng)]
    homes = []
    for choice in question.choices:
        giving = [count for count in counts if question.answer_for(count) == choice]
        homes.append(with_objects(shared, placed[: rng.choice(giving)]))
    return scene, tuple(rng.sample(homes, len(homes)))


def _mask(flags: Iterable[bool]) -> int:
    return sum(flag << index for index, flag in enumerate(flags))


def _draw_question(base: Game, kind: str, where: str, rng: random.Random) -> Question:
    present = {kind_of(name) for name in base.objects}
    furniture = {kind_of(name) for name in base.receptacles}
    places = {
        item: [place for place in usual_places(item) if place in furniture]
        for item in sorted({kind_of(base.objects[item]) for item in members(base.portable)})
        # A reader could fairly count a butterknife as a knife, or a toiletpaperroll as toiletpaper.
        if not any(other.endswith((item, f"{item}roll")) for other in present - {item})
    }
    items = [item for item in places if places[item]]
    if not items:
        raise InputError(f"{where} has no portable object to ask about. Leave that game out.")
    item = rng.choice(items)
    return Question(kind, item, rng.choice(places[item]) if kind == "containment" else "")


def _refurnish(base: Game, question: Question, rng: random.Random) -> Game:
    """The same furniture with nothing to handle, and none of the asked type in place.

    Official games have objects in no receptacle and in several, and may start at a receptacle,
    where the opening does not list the room.
    """
    holder = {
        item: place for place, mask in enumerate(base.start.contents) for item in members(mask)
    }
    places_of: dict[str, list[int | None]] = {question.item: [None] * NUMBERS}
    for item, place in sorted(holder.items()):
        if (kind := kind_of(base.objects[item])) != question.item:
            places_of.setdefault(kind, []).append(place)
    lies_in: dict[str, int | None] = {}
    for kind, places in sorted(places_of.items()):
        numbers = rng.sample(range(1, max(NUMBERS, len(places)) + 1), len(places))
        for number, place in sorted(zip(numbers, places, strict=True), reverse=True):
            lies_in[f"{kind} {number}"] = place

    empty, middle = (0,) * len(base.receptacles), len(base.spots)
    bare = Household(middle, EMPTY_HAND, base.start.opened, empty, empty, (0,) * (middle + 1))
    placed = ((item, place) for item, place in enumerate(lies_in.values()) if place is not None)
    return replace(
        base,
        dialect=_DIALECT,
        sentence=question.sentence,
        goal=Goal("place", question.item, question.place, objects=0, targets=0),
        start=with_objects(bare, placed),
        objects=tuple(lies_in),
        object_index={name: index for index, name in enumerate(lies_in)},
        spots=(*base.spots, "loc 0"),
        reachable=(*base.reachable, ()),
        journeys=(*base.journeys, tuple(sorted(f"go to {name}" for name in base.receptacles))),
        accepts=empty,
        treatable=dict.fromkeys(base.treatable, 0),
        portable=0,
        switchable=0,
        sliceable=0,
        knives=0,
        containers=0,
        nested={},
    )


# Counting has twice the siblings, so half the questions give it as many tasks as the others.
_KINDS = ("existence", "existence", "counting", "containment", "containment")
_LETTERS = "abcd"


class SceneLibrary:
    """The questions about a set of ALFWorld games.

    An id is the game's, then `/<type>-<letter>`. Letters are dealt to answers at random.
    """

    def __init__(self, path: Path | None, seed: int) -> None:
        self._games = FileLibrary(path, "data=") if path else GeneratedLibrary(seed)
        self._seed = seed
        self._tasks = functools.lru_cache(maxsize=16)(self._list)
        self._siblings = functools.lru_cache(maxsize=4096)(self._build)
        self.find = functools.lru_cache(maxsize=16384)(self._find)

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._tasks(None if split is None else str(split))

    def provenance(self, split: str | None) -> Provenance:
        games = self._games.provenance(split)
        rooms = "embedded generated rooms" if games.embedded else f"the rooms of {games.source}"
        source = f"IQA-style questions in {rooms} (generator {VERSION}, seed {self._seed})"
        return games._replace(source=source, hash=digest(games.hash, VERSION, self._seed))

    def kind(self, task: str) -> str:
        return self._kind(self._game_of(task))

    def _kind(self, game: str) -> str:
        return _KINDS[derive_seed("iqa type", self._seed, game) % len(_KINDS)]

    def _ids(self, game: str) -> list[str]:
        kind = self._kind(game)
        return [f"{game}/{kind}-{letter}" for letter in _LETTERS[: len(CHOICES[kind])]]

    def _list(self, split: str | None) -> tuple[str, ...]:
        return tuple(sorted(task for game in self._games.tasks(split) for task in self._ids(game)))

    def _game_of(self, task: str) -> str:
        game = task.rpartition("/")[0]
        if game in self._games and task in self._ids(game):
            return game
        try:
            examples = self.tasks(None)
        except InputError:  # the data has several splits, and none is the default
            raise InputError(f"Unknown task {task!r}.") from None
        raise unknown("task", task, examples)

    def _find(self, task: str) -> tuple[Scene, Household]:
        scene, homes = self._siblings(self._game_of(task))
        return scene, homes[_LETTERS.index(task[-1])]

    def _build(self, game: str) -> tuple[Scene, tuple[Household, ...]]:
        file = self._games.read(game)
        base = compile_game(file, None, remedy="IQA has no other engine, so leave that game out.")
        rng = stream("iqa scene", self._seed, game)
        return build_siblings(base, self._kind(game), file.where, rng)


@functools.lru_cache(maxsize=4)
def embedded_library(seed: int) -> SceneLibrary:
    """Return the questions about the generated games, which environments share."""
    return SceneLibrary(None, seed)
