"""Reads the PDDL problem of a game: its entities, starting facts and goal."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .engine import APPLIANCES, TREATMENTS
from .game import EMPTY_HAND, Dialect, Game, Goal, GoalKind, Household, union

ENTITY_LIMIT = 2000

_COMMENT = re.compile(r";[^\n]*")


class Unsupported(Exception):
    """The game may be valid, but the fast engine cannot promise to play it correctly."""


_OF_OBJECT = (
    "pickupable moveable toggleable sliceable cleanable heatable coolable isreceptacleobject "
    "isclean ishot iscool issliced"
)
_SIGNATURES = dict.fromkeys(_OF_OBJECT.split(), ("object",)) | {
    "atlocation": ("agent", "location"),
    "receptacleatlocation": ("receptacle", "location"),
    "objectatlocation": ("object", "location"),
    "inreceptacle": ("object", "receptacle"),
    "inreceptacleobject": ("object", "object"),
    "receptacletype": ("receptacle", "rtype"),
    "objecttype": ("object", "otype"),
    "cancontain": ("rtype", "otype"),
    "openable": ("receptacle",),
    "opened": ("receptacle",),
}

_PLACED = "(exists (?r - receptacle) (exists (?o - object) (and {})))"
_TREATED = _PLACED.format(
    "(%s ?o) (objectType ?o OBJECT) (receptacleType ?r TARGET) (%s ?o) (inReceptacle ?o ?r)"
)
GOAL_FORMULAS: dict[GoalKind, str] = {
    "place": _PLACED.format(
        "(inReceptacle ?o ?r) (objectType ?o OBJECT) (receptacleType ?r TARGET)"
    ),
    "clean": _TREATED % ("cleanable", "isClean"),
    "heat": _TREATED % ("heatable", "isHot"),
    "cool": _TREATED % ("coolable", "isCool"),
    "two": (
        "(exists (?r - receptacle) (exists (?o1 - object) (and (objectType ?o1 OBJECT) "
        "(receptacleType ?r TARGET) (inReceptacle ?o1 ?r) (exists (?o2 - object) (and "
        "(not (= ?o1 ?o2)) (objectType ?o2 OBJECT) (receptacleType ?r TARGET) "
        "(inReceptacle ?o2 ?r))))))"
    ),
    "lamp": (
        "(exists (?ot - object ?r - receptacle ?a - agent ?l - location) (and "
        "(objectType ?ot TARGET) (toggleable ?ot) (isToggled ?ot) (receptacleAtLocation ?r ?l) "
        "(atLocation ?a ?l) (inReceptacle ?ot ?r))) "
        "(exists (?o - object ?a - agent) (and (objectType ?o OBJECT) (holds ?a ?o)))"
    ),
}


def spaced_tokens(pddl: str) -> str:
    """PDDL in lower case without comments, with one space around every token."""
    bare = _COMMENT.sub("", pddl.lower())
    return " ".join(bare.replace("(", " ( ").replace(")", " ) ").split())


def _goal_pattern(formula: str) -> re.Pattern[str]:
    marked = formula.replace("OBJECT", "@o").replace("TARGET", "@t")
    pattern = re.escape(spaced_tokens(f"(and {marked})))"))
    for group in "ot":
        pattern = pattern.replace(f"@{group}", rf"(?P<{group}>\w+)", 1)
        pattern = pattern.replace(f"@{group}", f"(?P={group})")
    return re.compile(pattern)


_GOAL_PATTERNS: dict[GoalKind, re.Pattern[str]] = {
    kind: _goal_pattern(formula) for kind, formula in GOAL_FORMULAS.items()
}
_HEADER = re.compile(r"\( define \( problem \S+ \) \( :domain alfred \)")
_FACT = re.compile(r"\(([^()]*)\)")
_NUMBERED = re.compile(r"[a-z]+_bar_\w+")

_Facts = dict[str, set[tuple[str, ...]]]


class _Entities(NamedTuple):
    position: dict[str, int]  # by identifier
    names: tuple[str, ...]


def read_problem(pddl: str, dialect: Dialect, sentence: str) -> Game:
    """Compile a PDDL problem into the fast engine's tables, or raise `Unsupported`."""
    header, _, rest = _COMMENT.sub("", pddl.lower()).partition("(:objects")
    declarations, _, rest = rest.partition(")")
    gap, _, rest = rest.partition("(:init")
    init, _, goal = rest.partition("(:goal")
    if not _HEADER.fullmatch(spaced_tokens(header)) or gap.strip() or not goal:
        raise Unsupported("its problem is not laid out as objects, init and goal")
    sorts = _read_declarations(declarations)
    return _build(_read_facts(init, sorts), sorts, spaced_tokens(goal), dialect, sentence)


def _read_declarations(text: str) -> dict[str, str]:
    tokens = text.split()
    if len(tokens) % 3 or set(tokens[1::3]) != {"-"}:
        raise Unsupported("its objects are not declared as `name - type`")
    if len(tokens) > 3 * ENTITY_LIMIT:
        raise Unsupported(f"it declares more than {ENTITY_LIMIT} entities")
    return dict(zip(tokens[::3], tokens[2::3], strict=True))


def _read_facts(text: str, sorts: dict[str, str]) -> _Facts:
    if _FACT.sub("", text).strip() != ")":
        raise Unsupported("its starting state holds something other than plain facts")
    facts: _Facts = defaultdict(set)
    for fact in _FACT.findall(text):
        predicate, *arguments = fact.split() or [""]
        if _SIGNATURES.get(predicate) != tuple(map(sorts.get, arguments)):
            raise Unsupported(f"it starts with the unknown fact ({fact.strip()[:120]})")
        facts[predicate].add(tuple(arguments))
    return facts


def _name_entities(facts: _Facts, sorts: dict[str, str]) -> dict[str, _Entities]:
    """Give objects, receptacles and spots the names that the official engine shows.

    Upstream sorts the identifiers that occur in a fact, and numbers each name downwards.
    """
    mentioned = {name for rows in facts.values() for row in rows for name in row}
    identifiers = sorted(name for name in mentioned if "_bar_" in name)
    counts: Counter[str] = Counter()
    names = {}
    for identifier in reversed(identifiers):
        stem = identifier.partition("_bar_")[0] + ("basin" if "basin" in identifier else "")
        counts[stem] += 1
        names[identifier] = f"{stem} {counts[stem]}"
    entities = {}
    for sort in ("object", "receptacle", "location"):
        chosen = sorted(name for name in mentioned if sorts[name] == sort)
        for name in chosen:
            if not _NUMBERED.fullmatch(name):
                raise Unsupported(f"the {sort} {name[:80]} is not named as ALFWorld names them")
        index = {name: position for position, name in enumerate(chosen)}
        entities[sort] = _Entities(index, tuple(names[name] for name in chosen))
    return entities


def _single_valued(facts: _Facts, predicate: str, subjects: Iterable[str]) -> dict[str, str]:
    values = {row[0]: row[1] for row in facts[predicate]}
    if len(values) != len(facts[predicate]) or not values.keys() >= set(subjects):
        raise Unsupported(f"it does not give each entity exactly one {predicate} fact")
    return values


def _build(
    facts: _Facts, sorts: dict[str, str], goal: str, dialect: Dialect, sentence: str
) -> Game:
    objects, receptacles, spots = _name_entities(facts, sorts).values()
    agents = [name for name, sort in sorts.items() if sort == "agent"]
    if len(agents) != 1:
        raise Unsupported("it does not have exactly one agent")
    standing = _single_valued(facts, "atlocation", agents)[agents[0]]
    location = _single_valued(facts, "receptacleatlocation", receptacles.position)
    receptacle_type = _single_valued(facts, "receptacletype", receptacles.position)
    _single_valued(facts, "objecttype", ())
    if "sinktype" in receptacle_type.values():
        raise Unsupported("it has a Sink receptacle, on which ALFWorld's releases disagree")

    def having(predicate: str, entities: _Entities = objects) -> int:
        return union(1 << entities.position[row[0]] for row in facts[predicate])

    def grouped(predicate: str, entities: _Entities = objects) -> defaultdict[str, int]:
        groups: defaultdict[str, int] = defaultdict(int)
        for member, group in facts[predicate]:
            groups[group] |= 1 << entities.position[member]
        return groups

    objects_of, receptacles_of = grouped("objecttype"), grouped("receptacletype", receptacles)
    contents, lying = grouped("inreceptacle"), grouped("objectatlocation")
    nested = grouped("inreceptacleobject")
    fits: defaultdict[str, int] = defaultdict(int)
    for container_type, content_type in facts["cancontain"]:
        fits[container_type] |= objects_of[content_type]
    treatable = {verb: having(f"{verb}able") for verb in TREATMENTS}
    switchable = having("toggleable")

    kind, object_type, target_type = _read_goal(goal)
    wanted = objects_of[object_type] & treatable.get(kind, -1)
    targets = (
        objects_of[target_type] & switchable if kind == "lamp" else receptacles_of[target_type]
    )
    if not wanted or not targets:
        raise Unsupported("its goal names something that is not in the room")

    spot_of = tuple(spots.position[location[name]] for name in receptacles.position)
    commands = sorted(zip((f"go to {name}" for name in receptacles.names), spot_of, strict=True))
    every_spot = range(len(spots.names))
    return Game(
        dialect=dialect,
        sentence=sentence,
        goal=Goal(kind, object_type[:-4], target_type[:-4], wanted, targets),
        start=Household(
            spot=spots.position[standing],
            held=EMPTY_HAND,
            opened=having("opened", receptacles),
            contents=tuple(contents[name] for name in receptacles.position),
            removed=(0,) * len(spot_of),
            lying=tuple(lying[name] for name in spots.position),
            hot=having("ishot"),
            cool=having("iscool"),
            clean=having("isclean"),
            sliced=having("issliced"),
        ),
        objects=objects.names,
        receptacles=receptacles.names,
        spots=spots.names,
        object_index={name: index for index, name in enumerate(objects.names)},
        receptacle_index={name: index for index, name in enumerate(receptacles.names)},
        spot_of=spot_of,
        reachable=tuple(
            tuple(index for index, at in enumerate(spot_of) if at == spot) for spot in every_spot
        ),
        journeys=tuple(tuple(go for go, at in commands if at != spot) for spot in every_spot),
        openable=having("openable", receptacles),
        accepts=tuple(fits[receptacle_type[name]] for name in receptacles.position),
        appliances={verb: receptacles_of[f"{name}type"] for verb, name in APPLIANCES.items()},
        treatable=treatable,
        portable=having("pickupable"),
        switchable=switchable,
        sliceable=having("sliceable"),
        knives=objects_of["knifetype"] | objects_of["butterknifetype"],
        containers=having("isreceptacleobject"),
        nested={objects.position[name]: mask for name, mask in nested.items()},
    )


def _read_goal(goal: str) -> tuple[GoalKind, str, str]:
    for kind, pattern in _GOAL_PATTERNS.items():
        if match := pattern.fullmatch(goal):
            return kind, match["o"], match["t"]
    raise Unsupported("its goal is none of the six known shapes")
