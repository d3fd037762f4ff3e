"""Damages a good sample: as text, or value by value if it is JSON."""

import contextlib
import json
import re

_PIECES = [
    *"{}[]()<>\"'`\\,;:.|#*-=_\t\r\n \0\ud800\u0130\u00df\u00b2\u0663\u2028\ufeff",
    *(
        "",
        "0",
        "-1",
        ".0",
        ",000",
        "1e999",
        "nan",
        "9" * 5000,
        "[" * 2000,
        '{"a":' * 2000,
        " and ",
        "```",
    ),
]
_DEEP = [json.loads("[" * depth + "]" * depth) for depth in (90, 480)]
_DEEP += [json.loads('{"a":' * depth + "1" + "}" * depth) for depth in (90, 480)]
_VALUES = [None, True, 0, -1, 2.5, 1e308, 10**30, float("nan"), "", " ", "x", "\ud800", [], {}]


def mutated(sample, rng, others=()):
    """`others` lend it words."""
    if rng.random() < 0.7 and (values := _as_json(sample)):
        at = rng.randrange(len(values))
        values[at] = _changed(values[at], rng, others)
        with contextlib.suppress(RecursionError):
            return "\n".join(map(json.dumps, values))
    return _spliced(sample, rng, others)


def _spliced(text, rng, others):
    words = re.findall(r"\w+|\W", text)
    for _ in range(rng.choice((1, 1, 2, 5))):
        at, donor = rng.randint(0, len(words)), re.findall(r"\w+|\W", rng.choice([text, *others]))
        begin = rng.randint(0, len(donor))
        new = rng.choice(([], [rng.choice(_PIECES)], donor[begin : begin + rng.randint(1, 12)]))
        words[at : at + rng.choice((0, 1, 1, 4, len(words)))] = new
    return "".join(words)


def _as_json(text):
    for parts in ([text], text.splitlines()):
        try:
            return [json.loads(part) for part in parts]
        except (ValueError, RecursionError):
            continue
    return None


def _changed(value, rng, others):
    if value and isinstance(value, dict | list) and rng.random() < 0.9:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.1:
            del value[key]
        else:
            value[key] = _changed(value[key], rng, others)
        return value
    if isinstance(value, str) and rng.random() < 0.5:
        return _spliced(value, rng, others)
    return rng.choice(
        [*_VALUES, *_DEEP, [value], [value, value], {"a": value}, [rng.choice(_VALUES)]]
    )
