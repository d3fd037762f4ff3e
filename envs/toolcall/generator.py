"""Cases in BFCL's five categories, drawn from the functions in `functions.toml`."""

import functools
import random
import tomllib
from pathlib import Path
from typing import Any

from ...core.hashing import derive_seed, stream
from .case import OMITTED, Case, Expected, Schema

VERSION = 1
SPLIT_SIZES = {"train": 3000, "validation": 300, "test": 300}
CATEGORIES = ("simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance")

_SPLIT_OF_BUCKET = ("test", "validation", "train", "train", "train", "train")
_LINKS = ("Also:", "One more thing.", "Next:", "After that:", "And another.")
_SCHEMA_KEYS = ("type", "description", "enum", "default")

Entry = dict[str, Any]


@functools.cache
def _catalogue() -> Entry:
    return tomllib.loads(Path(__file__).with_name("functions.toml").read_text("utf-8"))


def category_of(number: int) -> str:
    """Return the category of the case with that number."""
    return CATEGORIES[number % len(CATEGORIES)]


@functools.lru_cache(maxsize=4096)
def generate(seed: int, split: str, number: int) -> Case:
    """Generate one case of a split. Each call belongs to one split only."""
    rng, category = stream("toolcall", VERSION, seed, split, number), category_of(number)
    functions = _catalogue()["function"]
    first = rng.choice(functions)
    # Its own family first, since those are the easiest to mistake for it.
    others = rng.sample([f for f in functions if f is not first], len(functions) - 1)
    kin = [f for f in others if f["family"] == first["family"]]
    others = kin[: rng.randint(1, 2)] + [f for f in others if f not in kin]
    asked, offered = {
        "simple_python": ([first], [first]),
        "multiple": ([first], [first, *others[: rng.randint(1, 3)]]),
        "parallel": ([first] * rng.randint(2, 4), [first]),
        "parallel_multiple": (
            [first, others[0], *rng.sample([first, others[1]], rng.randint(0, 2))],
            [first, *others[: rng.randint(2, 3)]],
        ),
        "irrelevance": ([first], [rng.choice(others[:3])]),
    }[category]
    sentences, expected = [], []
    for function in asked:
        sentence, call = _request(function, rng)
        while call in expected or _SPLIT_OF_BUCKET[derive_seed(seed, call) % 6] != split:
            sentence, call = _request(function, rng)
        sentences += [rng.choice(_LINKS), sentence] if sentences else [sentence]
        expected.append(call)
    schemas = tuple(map(_schema, rng.sample(offered, len(offered))))
    answer = () if category == "irrelevance" else tuple(expected)
    return Case(category, " ".join(sentences), schemas, answer)


def _schema(function: Entry) -> Schema:
    name, parameters = function["name"], _object_schema(function["parameters"])
    return {"name": name, "description": function["description"], "parameters": parameters}


def _object_schema(parameters: Entry) -> Entry:
    properties = {}
    for name, entry in parameters.items():
        properties[name] = {key: entry[key] for key in _SCHEMA_KEYS if key in entry}
        if "items" in entry:
            properties[name]["items"] = {"type": entry["items"]}
        if "keys" in entry:
            properties[name] |= _object_schema(entry["keys"])
    required = [name for name, entry in parameters.items() if "default" not in entry]
    return {"type": "dict", "properties": properties, "required": required}


def _request(function: Entry, rng: random.Random) -> tuple[str, Expected]:
    """Draw a request for a function, and the call that answers it.

    An optional argument is either asked for in a sentence of its own, or left at its default.
    """
    allowed: dict[str, list[Any]] = {}
    spoken: dict[str, str] = {}
    extras, used = [], []
    for name, entry in function["parameters"].items():
        if "default" in entry and rng.random() < 0.5:
            allowed[name] = [OMITTED, entry["default"]]
        elif "keys" in entry:
            values = {key: _draw(inner, used, rng) for key, inner in entry["keys"].items()}
            allowed[name] = [{key: [value] for key, value in values.items()}]
            spoken |= {key: _say(value) for key, value in values.items()}
        else:
            value = _draw(entry, used, rng)
            allowed[name], spoken[name] = [value], _say(value)
            if "default" in entry:
                extras.append(entry["asked"].format(spoken[name]))
    sentence = rng.choice(function["requests"]).format(**spoken)
    return " ".join([sentence, *extras]), Expected(function["name"], allowed)


def _draw(entry: Entry, used: list[Any], rng: random.Random) -> Any:
    """Draw an argument's value.

    No value comes twice in a call, so that nobody flies from a city to itself.
    """
    if entry["type"] == "boolean":
        return not entry["default"]
    if entry["type"] == "array":
        item = entry | {"type": entry["items"]}
        return [_draw(item, used, rng) for _ in range(rng.randint(2, 4))]
    while True:
        if "range" in entry:
            value = rng.randint(*entry["range"])
            value = round(value + rng.randint(1, 9) / 10, 1) if entry["type"] == "float" else value
        elif entry.get("pool") == "date":
            value = f"{rng.randint(2030, 2032)}-{rng.randint(1, 12):02d}-{rng.randint(1, 28):02d}"
        else:
            value = rng.choice(entry.get("enum") or _catalogue()["pools"][entry["pool"]])
        if value not in used and value != entry.get("default"):
            used.append(value)
            return value


def _say(value: Any) -> str:
    if isinstance(value, list):
        return f"{', '.join(map(str, value[:-1]))} and {value[-1]}"
    return str(value)
