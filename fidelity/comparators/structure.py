"""Comparing observations without a fact parser: normalised text, and JSON by structure."""

import json
from collections.abc import Iterator
from typing import Any

from ...core.files import loads
from .labels import Comparison, StepPair, from_text
from .words import normalise


class StructureComparator:
    """Settles JSON, and prose that differs only in case, spacing or quotes."""

    def compare(self, pair: StepPair) -> Comparison | None:
        return from_text(pair, *compare_plainly(pair.native.observation, pair.twin.observation))


def compare_plainly(native: str, twin: str) -> tuple[str, tuple[str, ...]]:
    """Return a label and the values that differ. Prose that still differs is `unparsed`."""
    wanted, given = _as_json(native), _as_json(twin)
    if wanted is not None and given is not None:
        differences = list(_differences(wanted[0], given[0]))
        labels = {label for label, _ in differences}
        ranked = [label for label in ("wrong_value", "invented", "omitted") if label in labels]
        return (*ranked, "paraphrase")[0], tuple(text for _, text in differences)
    if normalise(native) == normalise(twin):
        return "paraphrase", ()
    return "malformed" if wanted and isinstance(wanted[0], dict | list) else "unparsed", ()


def _as_json(text: str) -> tuple[Any] | None:
    text = text.strip().removeprefix("```json").strip("`").strip()
    try:
        value = loads(text, parse_constant=str) if text[:1] in "{[-0123456789tf" else ""
    except (ValueError, RecursionError):
        return None
    return None if isinstance(value, str) else (value,)


def _differences(native: Any, twin: Any) -> Iterator[tuple[str, str]]:
    if isinstance(native, dict) and isinstance(twin, dict):
        for key in native | twin:
            if key in native and key in twin:
                yield from _differences(native[key], twin[key])
            else:
                yield "omitted" if key in native else "invented", key
    elif isinstance(native, list) and isinstance(twin, list):
        if len(native) != len(twin):
            yield "omitted" if len(native) > len(twin) else "invented", ""
        else:
            for pair in zip(native, twin, strict=True):
                yield from _differences(*pair)
    elif native != twin or isinstance(native, bool) != isinstance(twin, bool):
        for value in (native, twin):
            yield "wrong_value", value if isinstance(value, str) else json.dumps(value)[:80]
