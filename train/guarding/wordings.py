"""Learns how native words its refusals."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...simulators.guard.rules import Wording

_MOST_WORDS = 12  # of an action, at each end of what a refusal may quote
_LONGEST = 2000  # characters of a refusal's own words


class Refusal(NamedTuple):
    """Native's refusal of an action, and the observation before it."""

    shown: str
    action: str
    text: str


def explanations(refusal: Refusal) -> Iterator[Wording]:
    """Yield each wording that would have written a refusal, those that quote most first."""
    shown, action, text = refusal
    before, found, after = text.partition(shown.strip() or "\0")
    if found:
        yield Wording(before, "observation", after)
        return
    if len(text) > _LONGEST:
        return
    parts = action.split()
    ends = range(min(len(parts), _MOST_WORDS))
    for skips in sorted(((a, b) for a in ends for b in ends if a + b < len(parts)), key=sum):
        before, found, after = text.partition(" ".join(parts[skips[0] : len(parts) - skips[1]]))
        if found and not before[-1:].isalnum() and not after[:1].isalnum():
            yield Wording(before, "action", after, skips)
    yield Wording(text, "nothing")


def commonest(explained: Iterable[tuple[Wording, ...]], count: int, least: int) -> list[Wording]:
    """Return the few wordings that explain most refusals, each at least `least` more of them."""
    left, chosen = list(explained), []
    while len(chosen) < count:
        votes = Counter(wording for each in left for wording in each).most_common(1)
        if not votes or votes[0][1] < least:
            break
        chosen.append(votes[0][0])
        left = [each for each in left if chosen[-1] not in each]
    return chosen
