"""Gymnasium's spaces as plain data, for files. Reading one runs no code of the file's choosing."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ...core.spaces import AnyText
from .described import MOST_NUMBERS

_DTYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}


def write_space(space: Space[Any] | None) -> Any:
    """Return a space as JSON data. Any kind of text is written as all text."""
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.MultiDiscrete):
        sizes = {"n": space.nvec.tolist(), "start": space.start.tolist()}
        return {"kind": "MultiDiscrete", "dtype": str(space.dtype)} | sizes
    if isinstance(space, spaces.Box):
        # As text, since JSON has no infinity.
        bounds = {"low": space.low.astype(str).tolist(), "high": space.high.astype(str).tolist()}
        return {"kind": "Box", "dtype": str(space.dtype)} | bounds
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "of": [[key, write_space(inner)] for key, inner in space.items()]}
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
        return {"kind": kind, "of": list(map(write_space, space.spaces))}
    if isinstance(space, spaces.Sequence):
        return {"kind": "Sequence", "of": write_space(space.feature_space), "stack": space.stack}
    if isinstance(space, spaces.Graph):
        edges = None if space.edge_space is None else write_space(space.edge_space)
        return {"kind": "Graph", "nodes": write_space(space.node_space), "edges": edges}
    return {"kind": "Text"}


def read_space(data: Any) -> Any:
    """Return the space that `write_space` wrote, or raise `ValueError`."""
    try:
        return _read(data["kind"], data)
    except (AssertionError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"a space cannot be read: {error!r:.100}") from None


def _read(kind: str, data: Any) -> Space[Any]:
    if data.get("dtype", "bool") not in _DTYPES:
        raise ValueError("a space holds no numbers")
    match kind:
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiBinary" if math.prod(np.ravel(data["n"]).tolist()) <= MOST_NUMBERS:
            return spaces.MultiBinary(data["n"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], data["dtype"], start=data["start"])
        case "Box":
            low, high = (_bounds(data[side], data["dtype"]) for side in ("low", "high"))
            return spaces.Box(low, high, dtype=data["dtype"])
        case "Dict":
            return spaces.Dict([(key, read_space(inner)) for key, inner in data["of"]])
        case "Tuple" | "OneOf":
            return (spaces.Tuple if kind == "Tuple" else spaces.OneOf)(
                [*map(read_space, data["of"])]
            )
        case "Sequence":
            return spaces.Sequence(read_space(data["of"]), stack=data["stack"])
        case "Graph":
            return spaces.Graph(
                read_space(data["nodes"]), data["edges"] and read_space(data["edges"])
            )
        case "Text":
            return AnyText()
    raise ValueError(f"a space of kind {kind!r:.40} is unknown or too large")


def _bounds(texts: Any, dtype: str) -> np.ndarray[Any, Any]:
    array = np.array(texts, str)
    return np.asarray(array == "True") if dtype == "bool" else array.astype(dtype)
