"""The values of Gymnasium's spaces as plain JSON data, and back."""

import itertools
import math
import random
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces

MOST_LISTED = 256  # actions; a larger space is sampled

_ARRAYS = (spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
_GRAPH_KEYS = ("nodes", "edges", "edge_links")


def is_text(space: Space[Any] | None) -> bool:
    """Return whether a space holds strings. One of an unknown kind, such as a mission, does."""
    containers = (spaces.Tuple, spaces.Dict, spaces.Sequence, spaces.OneOf, spaces.Graph)
    return not isinstance(space, (spaces.Discrete, *_ARRAYS, *containers))


def to_plain(space: Space[Any] | None, value: Any) -> Any:
    """Return a value as JSON data. It may lie outside the space's bounds, as many real ones do."""
    if isinstance(space, spaces.Discrete):
        return _whole(np.asarray(value).item())
    if isinstance(space, _ARRAYS):
        return _plain(np.asarray(value, space.dtype))
    if isinstance(space, spaces.Tuple):
        return [to_plain(*pair) for pair in zip(space.spaces, value, strict=True)]
    if isinstance(space, spaces.Dict):
        return {str(key): to_plain(inner, value[key]) for key, inner in space.items()}
    if isinstance(space, spaces.Sequence):
        items = _unstacked(space, value) if space.stack else value
        return [to_plain(space.feature_space, item) for item in items]
    if isinstance(space, spaces.OneOf):
        return [int(value[0]), to_plain(space.spaces[value[0]], value[1])]
    if isinstance(space, spaces.Graph):
        return {key: _plain(part) for key, part in zip(_GRAPH_KEYS, value, strict=True)}
    return _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f" and value.dtype.itemsize < 8:
            value = value.astype(str).astype(float)  # the shortest digits that read back the same
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    return value


def from_plain(space: Space[Any], data: Any, bounded: bool = True) -> Any:
    """Return the value that JSON data spells, or raise `ValueError` if the space has none such.

    Text is never checked against a space's letters or length, which few environments keep to.
    """
    if isinstance(space, spaces.Discrete):
        number = _whole(data)
        _require(not bounded or 0 <= number - int(space.start) < int(space.n), space)
        return number
    if isinstance(space, _ARRAYS):
        array = _array(data, space)
        _require(array.shape == space.shape and (not bounded or space.contains(array)), space)
        return array
    if isinstance(space, spaces.Dict):
        _require(isinstance(data, dict) and data.keys() == set(map(str, space.keys())), space)
        return {key: from_plain(inner, data[str(key)], bounded) for key, inner in space.items()}
    if isinstance(space, spaces.Graph):
        return _graph(space, data, bounded)
    if isinstance(space, spaces.Tuple | spaces.Sequence | spaces.OneOf):
        _require(isinstance(data, list | tuple), space)
        return _from_list(space, data, bounded)
    _require(isinstance(data, str) or not _holds_strings(space), space)
    return data


def _holds_strings(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Text) or space.dtype is None or space.dtype.kind == "U"


def _from_list(space: Any, data: Any, bounded: bool) -> Any:
    if isinstance(space, spaces.Tuple):
        _require(len(data) == len(space.spaces), space)
        return tuple(from_plain(*pair, bounded) for pair in zip(space.spaces, data, strict=True))
    if isinstance(space, spaces.OneOf):
        _require(len(data) == 2 and 0 <= _whole(data[0]) < len(space.spaces), space)
        return np.int64(data[0]), from_plain(space.spaces[int(data[0])], data[1], bounded)
    items = tuple(from_plain(space.feature_space, item, bounded) for item in data)
    return _stacked(space.feature_space, items) if space.stack else items


def _graph(space: spaces.Graph, data: Any, bounded: bool) -> spaces.GraphInstance:
    _require(isinstance(data, dict) and data.keys() == set(_GRAPH_KEYS), space)

    def rows(inner: Any, listed: Any) -> Any:
        _require(isinstance(listed, list), space)
        return _stacked(inner, [from_plain(inner, row, bounded) for row in listed])

    nodes, edges, links = (data[key] for key in _GRAPH_KEYS)
    nodes = rows(space.node_space, nodes)
    if edges is not None or links is not None:
        _require(space.edge_space is not None, space)
        edges = rows(space.edge_space, edges)
        links = rows(spaces.Box(0, max(len(nodes) - 1, 0), (2,), np.int32), links)
        _require(len(edges) == len(links), space)
    return spaces.GraphInstance(nodes, edges, links)


def _stacked(space: Space[Any], items: Any) -> Any:
    from gymnasium.vector.utils import concatenate, create_empty_array

    empty = create_empty_array(space, len(items))
    return concatenate(space, items, empty) if items else empty


def _unstacked(space: spaces.Sequence, value: Any) -> Any:
    from gymnasium.vector.utils import iterate

    return iterate(space.stacked_feature_space, value)


def _whole(data: Any) -> int:
    if not (isinstance(data, int) or (isinstance(data, float) and data.is_integer())):
        raise ValueError(f"{data!r:.40} is not a whole number")
    return int(data)


def _array(data: Any, space: Space[Any]) -> np.ndarray[Any, Any]:
    given = np.asarray(data)
    _require(given.dtype.kind in "biuf", space)
    if given.size == 1 and math.prod(space.shape or ()) == 1:
        given = given.reshape(space.shape or ())  # 0.5 for [0.5]
    with np.errstate(all="ignore"):
        array = given.astype(space.dtype)
    # A cast would turn 1.5 into 1, 300 into a byte's 44, and 1e99 into infinity.
    is_float = array.dtype.kind == "f"
    kept = np.isinf(array) == np.isinf(given) if is_float else array == given
    _require(bool(np.all(kept)), space)
    return array


def _require(holds: bool, space: Space[Any]) -> None:
    if not holds:
        raise ValueError(f"expected {describe(space)}")


def describe(space: Space[Any] | None) -> str:
    """Say in words how a space's values are written as JSON."""
    if isinstance(space, spaces.Discrete):
        return f"a whole number from {space.start} to {space.start + space.n - 1}"
    if isinstance(space, _ARRAYS):
        return _describe_array(space)
    if isinstance(space, spaces.Tuple):
        return f"a list of [{'; '.join(map(describe, space.spaces))}]"
    if isinstance(space, spaces.Dict):
        fields = "; ".join(f'"{key}": {describe(inner)}' for key, inner in space.items())
        return f"an object of {{{fields}}}"
    if isinstance(space, spaces.Sequence):
        return f"a list of any length, each item {describe(space.feature_space)}"
    if isinstance(space, spaces.OneOf):
        return " or ".join(f"[{n}, {describe(inner)}]" for n, inner in enumerate(space.spaces))
    if isinstance(space, spaces.Graph):
        edge = f"a list, each item {describe(space.edge_space)}, or " if space.edge_space else ""
        return (
            f'an object of {{"nodes": a list, each item {describe(space.node_space)}; "edges": '
            f'{edge}null; "edge_links": a pair of node numbers for each edge, or null}}'
        )
    return "a string"


def _describe_array(space: Any) -> str:
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    else:
        low, high = np.array(0), np.array(1)
    kind = "number" if space.dtype.kind == "f" else "whole number"
    sizes = " by ".join(map(str, space.shape))
    nested = "nested " if len(space.shape) > 1 else ""
    what = f"a {nested}list of {sizes} {kind}s" if space.shape else f"a {kind}"
    if not low.size or (np.all(np.isinf(low)) and np.all(np.isinf(high))):
        return what
    if low.size > 16 or (np.all(low == low.flat[0]) and np.all(high == high.flat[0])):
        low, high = low.min(), high.max()
    return f"{what} from {_plain(low)} to {_plain(high)}"


def count_numbers(space: Space[Any] | None) -> int:
    """Return how many numbers a value holds, counting one item of a sequence or graph."""
    if isinstance(space, spaces.Dict):
        return sum(map(count_numbers, space.values()))
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        return sum(map(count_numbers, space.spaces))
    if isinstance(space, spaces.Sequence):
        return count_numbers(space.feature_space)
    if isinstance(space, spaces.Graph):
        return count_numbers(space.node_space) + count_numbers(space.edge_space)
    return math.prod(space.shape or ()) if space is not None else 0


def listed(space: Space[Any]) -> list[Any] | None:
    """Return every value of a small finite space as JSON data, or else None."""
    if isinstance(space, spaces.Discrete):
        first = int(space.start)
        return list(range(first, first + int(space.n))) if space.n <= MOST_LISTED else None
    if isinstance(space, spaces.Tuple):
        return _product([listed(inner) for inner in space.spaces])
    if isinstance(space, spaces.Dict):
        rows = _product([listed(inner) for inner in space.values()])
        return rows and [dict(zip(map(str, space.keys()), row, strict=True)) for row in rows]
    if isinstance(space, spaces.MultiBinary):
        columns: list[Any] = [[0, 1]] * math.prod(space.shape)
    elif isinstance(space, spaces.MultiDiscrete):
        pairs = zip(space.start.flat, space.nvec.flat, strict=True)
        columns = [range(int(first), int(first) + int(count)) for first, count in pairs]
    else:
        return None
    rows = _product(columns)
    return rows and [np.reshape(row, space.shape).tolist() for row in rows]


def _product(columns: list[Any]) -> list[Any] | None:
    if any(each is None for each in columns) or math.prod(map(len, columns)) > MOST_LISTED:
        return None
    return [list(row) for row in itertools.product(*columns)]


def draw(space: Space[Any], rng: random.Random) -> Any:
    """Draw a value with `rng` alone, leaving the space's own generator as it was."""
    space = deepcopy(space)
    space.seed(rng.getrandbits(31))
    return space.sample()
