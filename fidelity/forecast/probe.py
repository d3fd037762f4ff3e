"""The probe: a linear softmax policy that learns from the episodes that beat their group."""

import bisect
import functools
import itertools
import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .features import features_of, words_of

RATE = 0.5
DAMPING = 1.0  # AdaGrad's first sum of squares, so that a tiny reward moves the weights little
_BITS = 20  # features share this many bits' worth of weights, by hashing

Hashes = NDArray[np.uint64]
# Some features of the actions on offer: a function that gives their hashes, and its arguments.
Block = tuple[Any, ...]


class View(NamedTuple):
    """All that the probe knows when it chooses."""

    opening: str
    observation: str
    actions: tuple[str, ...]  # those on offer
    last: str  # the action that led here
    is_unchanged: bool  # the observation is the one before that action
    tried: frozenset[str]  # the actions that it has taken at this observation, in this episode

    def blocks(self) -> tuple[Block, ...]:
        """Return its features, in blocks that each come up often, so that they can be cached."""
        return (
            (_of_whole, self.actions, self.observation),
            (_of_observation, self.actions, self.observation),
            (_of_opening, self.actions, self.opening),
            (_of_last_step, self.actions, self.last, self.is_unchanged),
            (_of_tried, self.actions, self.tried),
        )


class Choice(NamedTuple):
    """One decision: what the probe saw, and which of the actions it took."""

    view: View
    taken: int


class Probe:
    """An action's score is the sum of its features' weights. Threads may `choose` at once."""

    def __init__(self) -> None:
        self._weights = np.zeros(2**_BITS, np.float32)
        self._squares = np.zeros(2**_BITS, np.float32)
        self._scores: dict[Block, list[float]] = {}  # until it next learns

    def choose(self, view: View, draw: float) -> Choice:
        """Sample an action, where `draw` is uniform from 0 to 1."""
        *bounds, total = itertools.accumulate(self._odds(view))
        return Choice(view, bisect.bisect(bounds, draw * total))

    def learn(self, credited: Iterable[tuple[Choice, float]]) -> None:
        """Take one policy-gradient step, by AdaGrad, from choices and their advantages."""
        pushes: dict[Block, list[list[float]]] = {}
        for (view, taken), advantage in credited:
            odds = self._odds(view)
            share = -advantage / sum(odds)
            push = [share * each for each in odds]
            push[taken] += advantage
            for block in view.blocks():
                pushes.setdefault(block, []).append(push)
        if not pushes:
            return
        places, amounts = [], []
        for block, each in pushes.items():
            places.append(_places(block).ravel())
            amounts += list(map(sum, zip(*each, strict=True))) * len(_places(block))
        moved, which = np.unique(np.concatenate(places), return_inverse=True)
        gradient = np.bincount(which, amounts)
        self._squares[moved] += gradient**2
        self._weights[moved] += RATE * gradient / np.sqrt(DAMPING + self._squares[moved])
        self._scores.clear()

    def _odds(self, view: View) -> list[float]:
        """Each action's chance, up to a common factor."""
        parts = [self._scores.get(block) or self._score(block) for block in view.blocks()]
        scores = list(map(sum, zip(*parts, strict=True)))
        top = max(scores)
        return [math.exp(score - top) for score in scores]

    def _score(self, block: Block) -> list[float]:
        weights = self._weights[_places(block)]
        # A long observation must not make the policy surer, or quicker to settle.
        say = _SAY[block[0]] / len(weights) ** 0.5
        self._scores[block] = (say * weights.sum(axis=0)).tolist()
        return self._scores[block]


def worth_credit(choices: Sequence[Choice], rewards: Sequence[float]) -> list[Choice]:
    """Return an episode's choices, without those that led back to their observation for no gain.

    A random walk that wins is mostly such detours. Leaving them out lets one win teach a route.
    """
    kept, to_come, to_come_from = [], 0.0, {}
    for choice, reward in zip(reversed(choices), reversed(rewards), strict=True):
        to_come += reward
        if to_come > to_come_from.get(choice.view.observation, -math.inf):
            kept.append(choice)
        to_come_from[choice.view.observation] = to_come
    return kept


@functools.lru_cache(maxsize=16384)
def _places(block: Block) -> NDArray[np.int32]:
    """Where a block's weights lie: a row for each feature, and a column for each action."""
    return (block[0](*block[1:]) >> np.uint64(64 - _BITS)).astype(np.int32)


def _of_whole(actions: tuple[str, ...], text: str) -> Hashes:
    return _hashes((f"all {text}",))[:, None] * _hashes(actions)


def _of_observation(actions: tuple[str, ...], text: str) -> Hashes:
    crossed = _hashes(features_of(text))[:, None] * _hashes(actions)
    return np.vstack([crossed, _each(actions, functools.partial(_mentions, "seen", text))])


def _of_opening(actions: tuple[str, ...], text: str) -> Hashes:
    return _each(actions, functools.partial(_mentions, "opening", text))


def _of_last_step(actions: tuple[str, ...], last: str, is_unchanged: bool) -> Hashes:
    def names(action: str) -> tuple[str, ...]:
        verbs = f"{action.partition(' ')[0]} after {last.partition(' ')[0]}"
        return f"{action} after {last} {is_unchanged}", f"{action == last} {is_unchanged}", verbs

    return _each(actions, names)


def _of_tried(actions: tuple[str, ...], tried: frozenset[str]) -> Hashes:
    return _each(actions, lambda action: (f"tried {action in tried}",))


# How far each block's weights count. One that is in every view would otherwise settle the policy
# before the rarer ones had learnt anything.
_SAY = {_of_whole: 3.0, _of_observation: 0.7, _of_opening: 0.3, _of_last_step: 0.4, _of_tried: 2.0}


def _mentions(where: str, text: str, action: str) -> tuple[str, ...]:
    """A feature that carries over to actions which the probe has never been offered."""
    verb, _, rest = action.partition(" ")
    return (f"{verb} names {len(words_of(rest) & words_of(text))} words of the {where}",)


def _each(actions: Sequence[str], names: Callable[[str], tuple[str, ...]]) -> Hashes:
    return np.array([_hashes(names(action)) for action in actions]).T


@functools.lru_cache(maxsize=4096)
def _hashes(names: tuple[str, ...]) -> Hashes:
    """Odd 64-bit numbers, the same in every process, whose products' top bits are well mixed."""
    sums = np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint64)
    mixed = (sums + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) | np.uint64(1)
