"""Describes an episode by traits whose frequencies a twin must share with native.

Each family of traits is one way to tell two distributions apart. A family is None for an episode
whose wording leaves it unknown, so that wording alone never counts as wrong odds.
"""

import math
from collections import Counter
from collections.abc import Sequence

from ...core.records import Episode, Start, Step
from ...envs.survey import reply_of
from ..comparators.chain import ComparatorChain
from ..records import StepRecord
from .numbers import numbers_in, skeleton
from .possible import find_same
from .samples import NativeSamples, Replies, Reply

OUTCOME, FAMILIARITY, REPLY, CHANGE, TRANSITION = FAMILIES = (
    "outcome",
    "familiarity",
    "reply",
    "change",
    "transition",
)
_QUOTED = 80  # characters
_COMPARED_NUMBERS = 12

Traits = dict[str, list[str] | None]


def episode_pair(
    samples: NativeSamples, chain: ComparatorChain, native: Episode, twin: Episode
) -> list[Traits]:
    """Return the traits of two whole episodes with the same opening and the same plan."""
    return [_traits(samples, chain, native.start, side.steps) for side in (native, twin)]


def step_pairs(
    samples: NativeSamples, chain: ComparatorChain, native: Episode, rows: Sequence[StepRecord]
) -> list[list[Traits]]:
    """Return the traits of both sides' replies at each step of native's history."""
    pairs = []
    for row in rows:
        if row["label"] in ("failed", "malformed"):
            continue
        index, outcome = row["step"] - 1, (row.get("twin_done", False), "twin_won" in row)
        twin = Step(row["action"], row["twin"] or "", row.get("twin_reward", 0.0), *outcome)
        previous = native.steps[index - 1] if index else None
        sides = (native.steps[index], twin)
        pairs.append([_traits(samples, chain, native.start, [side], previous) for side in sides])
    return pairs


def _traits(
    samples: NativeSamples,
    chain: ComparatorChain,
    start: Start,
    steps: Sequence[Step],
    previous: Step | None = None,
) -> Traits:
    """Return the traits of `steps`, which follow `previous`, or else `start`."""
    found: Traits = {family: [] for family in FAMILIES}
    before = previous.observation.strip() if previous else samples.opening_text(start)
    for step in steps:
        nearby = (
            Counter() if before is None else samples.after.get((before, step.action), Counter())
        )
        match = find_same(samples, chain, step, nearby)
        text = match[0] if isinstance(match, tuple) else step.observation.strip()
        if not match and skeleton(text) not in samples.skeletons:
            text = None  # it may be one of native's replies in other words
        after = f'action "{chain.verb(step.action)}" gives'
        is_known = text is not None and before is not None
        traits = {
            OUTCOME: [f"{after} {_outcome(step)}"],
            FAMILIARITY: None if match is None or before is None else [_familiarity(match, nearby)],
            REPLY: None if text is None else [f"{after} {text[:_QUOTED]!r}"],
            CHANGE: _changes(after, before or "", text or "") if is_known else None,
            TRANSITION: [f"after {before!r:.{_QUOTED}}, {after} {text!r:.{_QUOTED}}"]
            if is_known
            else None,
        }
        for family, new in traits.items():
            old = found[family]
            found[family] = None if old is None or new is None else old + new
        before = text
    return found


def _outcome(step: Step) -> str:
    _, reward, ends, _ = reply_of(step)
    return f"a reward of {reward:.2g}" + (" and ends" if ends else "")


def _familiarity(match: Reply | bool, nearby: Replies) -> str:
    if not isinstance(match, tuple):
        often = "many" if nearby.total() >= 30 else "a few" if nearby else "no"
        return f"a reply is one that native never gave in {often} tries"
    share = nearby[match] / nearby.total()
    if share == 1:
        return "a reply is native's only one"
    return f"a reply is one that native gives in about 1 try of {2 ** round(-math.log2(share))}"


def _changes(after: str, before: str, text: str) -> list[str]:
    """How each number of a reply differs from the same number of the reply before it."""
    pairs = zip(numbers_in(before), numbers_in(text)[:_COMPARED_NUMBERS], strict=False)
    changes = [
        f"{after} a reply whose number {place} has changed by {new - old:+.1g}"
        for place, (old, new) in enumerate(pairs, 1)
    ]
    return changes or [f"{after} {'the same' if text == before else 'another'} reply"]
