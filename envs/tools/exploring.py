"""Chooses calls where there is no expert.

Arguments from a schema alone are nearly always refused, and then a twin that refuses every write
looks faithful. So these functions take arguments from earlier replies, vary recorded calls, and
read back after a write. Each is pure: it depends on its arguments and the `rng` alone.
"""

import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..contract import Probe
from .arguments import Filler, quoted_in, resolved, type_of
from .calls import Exchange, Schema, only_call, write_action
from .values import Found, likeness, scalars, shown_by, values_in, values_in_text, words

READ_BACK = 0.9  # the chance that an accepted write is followed by a read of it
RECORDED = 0.4  # the chance of drawing on the recorded calls, if there are any


class Toolbox(NamedTuple):
    """What is known before an episode's first call.

    Attributes:
        tools: The schemas, each with `name` and `parameters`.
        writes: The names of the tools that may change something.
        known: Values to begin with, as prose or as data such as `{"user_id": "ada_1"}`.
        recorded: Calls that are known to make sense here, in order, such as a task's reference.
        told: Prose that may hold more values, such as the task's instruction.
    """

    tools: Sequence[Schema]
    writes: Collection[str] = ()
    known: Any = ""
    recorded: Sequence[Exchange] = ()
    told: str = ""


def next_call(box: Toolbox, history: Sequence[Exchange], rng: random.Random) -> str:
    """Return an exploring action: a read of the last write, a recorded call, or a harvested one."""
    last = history[-1] if history else None
    if last and last.name in box.writes and not last.failed and rng.random() < READ_BACK:
        read = read_back(box, write_action(last.name, last.arguments), history)
        if read:
            return read
    if box.recorded and rng.random() < RECORDED:
        made = [each[:2] for each in history]
        call = next((each for each in box.recorded if each[:2] not in made), None)
        if call and rng.random() < 0.6:
            return write_action(call.name, call.arguments)
        return mutated(box, call or rng.choice(box.recorded), history, rng)
    return harvested(box, history, rng)


def harvested(box: Toolbox, history: Sequence[Exchange], rng: random.Random) -> str:
    """Return a call whose arguments come from earlier replies where they can.

    Tools that have not worked yet, and calls that need no made-up id, are preferred.
    """
    shown, made = _shown(box, history), [each[:2] for each in history]
    worked = Counter(each.name for each in history if not each.failed)
    actions, weights = [], []
    for tool in rng.sample(list(box.tools), min(len(box.tools), 8)):
        filler = Filler(tool["parameters"], shown, rng)
        name, arguments = tool["name"], filler.record(tool["parameters"], words(tool["name"]))
        is_repeat = (name, arguments) in made
        actions.append(write_action(name, arguments))
        weights.append(
            0.03**filler.guesses * (0.15 if is_repeat else 1) / (1 + worked[name]) ** 0.5
        )
    return rng.choices(actions, [max(weight, 1e-9) for weight in weights])[0]


def mutated(box: Toolbox, call: Exchange, history: Sequence[Exchange], rng: random.Random) -> str:
    """Return `call` with one argument drawn afresh. Native may accept it or refuse it."""
    root = _parameters(box, call.name)
    keys = [key for key in call.arguments if key in root.get("properties", {})]
    arguments, shown = dict(call.arguments), _shown(box, [*box.recorded, *history])
    for key in rng.sample(keys, len(keys)):
        filler = Filler(root, shown, rng)
        filler.keep(list(arguments.values()))
        arguments[key] = filler.value(root["properties"][key], words(key))
        if arguments != call.arguments:
            break
    return write_action(call.name, arguments)


def near_misses(box: Toolbox, history: Sequence[Exchange], rng: random.Random) -> list[Probe]:
    """Return calls that differ in one way from a plausible call, which is their neighbour.

    Only native can say that one is refused, so a benchmark should keep those that it refuses.
    """
    call = only_call(next_call(box, history, rng))
    assert call
    name, arguments, root = call.name, call.arguments, _parameters(box, call.name)
    changed: dict[str, Mapping[str, Any]] = {}
    if required := [key for key in root.get("required", ()) if key in arguments]:
        gone = rng.choice(required)
        changed["missing argument"] = {k: v for k, v in arguments.items() if k != gone}
    told = set(scalars(each.value for found in _shown(box, history) for each in found))
    for key in rng.sample(list(arguments), len(arguments)):
        value, schema = arguments[key], resolved(root.get("properties", {}).get(key), root)
        first = value[0] if isinstance(value, list) and value else value
        if "enum" in schema:
            changed["value not on offer"] = {**arguments, key: "other"}
        elif isinstance(first, str) and (first in told or "id" in words(key)):
            wrong = _misspelled(first, told, rng)
            wrong = [wrong, *value[1:]] if isinstance(value, list) else wrong
            changed["unknown id"] = {**arguments, key: wrong}
        elif type_of(schema) in ("integer", "number") and name in box.writes:
            changed["amount out of range"] = {**arguments, key: rng.choice((-1, 1_000_000))}
    neighbour = write_action(name, arguments)
    probes = [Probe(kind, write_action(name, each), neighbour) for kind, each in changed.items()]
    if name in box.writes:
        varied = mutated(box, Exchange(name, arguments), history, rng)
        probes += [Probe("mismatched argument", varied, neighbour)] * (varied != neighbour)
    if done := [each for each in history if each.name in box.writes and not each.failed]:
        probes.append(Probe("repeated write", write_action(*done[-1][:2])))
    return [*probes, Probe("unknown tool", write_action(f"{name}_all", arguments), neighbour)]


def read_back(box: Toolbox, action: str, history: Sequence[Exchange] = ()) -> str | None:
    """Return the read that is likeliest to show what `action` changed. None if none can be made.

    If `history` ends with that action, its reply may supply the id of what it created.
    """
    call = only_call(action) or Exchange("", {})
    own = list(values_in(call.arguments, words(call.name)))
    if history and history[-1][:2] == (call.name, call.arguments):
        own += shown_by(history[-1])
    earlier = [each for found in reversed(_shown(box, history)) for each in found]
    about = words(call.name).union(*map(words, call.arguments))
    worked = {each.name: each.arguments for each in (*box.recorded, *history) if not each.failed}
    ranked = []
    for tool in (tool for tool in box.tools if tool["name"] not in box.writes):
        arguments, fits = _reading(tool["parameters"], own, earlier)
        if None in arguments.values() and tool["name"] in worked:
            arguments, fits = worked[tool["name"]], [True]  # such as a query, which nothing shows
        elif None in arguments.values():
            continue
        name = words(tool["name"])
        overlap = len(name & words(call.name)) + len(name & about)
        told = len(words(str(tool.get("description", ""))) & about) / 10
        uses = sum(each.name == tool["name"] for each in history)  # equals take turns
        rank = (all(fits), overlap + any(fits) + told - min(uses, 4) / 5)
        ranked.append((rank, write_action(tool["name"], arguments)))
    return max(ranked, key=lambda each: each[0])[1] if ranked else None


def _reading(
    root: Mapping[str, Any], own: Sequence[Found], earlier: Sequence[Found]
) -> tuple[Mapping[str, Any], list[bool]]:
    """Return a read's arguments, None where there is none; and which ids are the write's own."""
    arguments, fits = {}, []
    for key in root.get("required", ()):
        schema = resolved(root.get("properties", {}).get(key), root)
        value, former = (_closest(key, schema, root, each) for each in (own, earlier))
        choices = schema.get("enum") or ([] if "id" in words(key) else quoted_in(schema))
        fits += [value is not None] if value is not None or not choices else []
        arguments[key] = next((v for v in (value, former, *choices) if v is not None), None)
    return arguments, fits


def glance(box: Toolbox, action: str) -> str:
    """Return `read_back`, or else a message, which changes nothing either."""
    return read_back(box, action) or "One moment, please."


def _closest(
    key: str, schema: Mapping[str, Any], root: Mapping[str, Any], found: Sequence[Found]
) -> Any:
    is_list = type_of(schema) == "array"
    kind = type_of(resolved(schema.get("items"), root) if is_list else schema)
    wanted = str if kind == "string" else int | float
    fitting = [each for each in found if isinstance(each.value, wanted)]
    fitting = [each for each in fitting if str(each.value).count(" ") < 3]  # a sentence is no id
    fitting = [each for each in fitting if each.value in schema.get("enum", [each.value])]
    best = max(fitting, key=lambda each: likeness(words(key), each), default=None)
    if best is None or likeness(words(key), best) < 2:
        return None
    return [best.value] if is_list else best.value


def _shown(box: Toolbox, history: Sequence[Exchange]) -> list[Sequence[Found]]:
    known = values_in_text(box.known) if isinstance(box.known, str) else values_in(box.known)
    return [(*known, *values_in_text(box.told)), *(shown_by(each) for each in history)]


def _parameters(box: Toolbox, name: str) -> Mapping[str, Any]:
    return next((tool["parameters"] for tool in box.tools if tool["name"] == name), {})


def _misspelled(value: str, taken: Collection[Any], rng: random.Random) -> str:
    """Change one digit, or else add a letter, so that the value keeps its look."""
    digits = [at for at, letter in enumerate(value) if letter.isdecimal()]
    if digits:
        at = rng.choice(digits)
        wrong = f"{value[:at]}{(int(value[at]) + rng.randrange(1, 10)) % 10}{value[at + 1 :]}"
        if wrong not in taken:
            return wrong
    return value + "x"
