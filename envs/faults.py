"""Rewrites native text in other words, for the paraphrasing reference twin."""

import random
import re
from collections.abc import Mapping, Sequence


def reword(
    text: str,
    kinds: Mapping[str, re.Pattern[str]],
    wordings: Mapping[str, Sequence[str]],
    rng: random.Random,
) -> str:
    """Replace each match of a kind's pattern with one of its wordings, filled with its groups.

    A text keeps to one wording of each kind, as a model would. Nothing is rewritten twice.
    """
    chosen = {kind: rng.choice(wordings[kind]) for kind in kinds}
    matches = sorted(
        (match.start(), order, kind, match)
        for order, (kind, pattern) in enumerate(kinds.items())
        for match in pattern.finditer(text)
    )
    pieces, end = [], 0
    for begin, _, kind, match in matches:
        if begin >= end:
            pieces += [text[end:begin], chosen[kind].format(**match.groupdict(""))]
            end = match.end()
    return "".join(pieces) + text[end:]
