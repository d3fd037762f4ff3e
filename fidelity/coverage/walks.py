"""Native episodes that no sensible policy plays: stuck ones, late wins and wrong endings."""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence

from ...envs.native import NativeEnv
from ...envs.policies import ScriptedPolicy
from ..sources.contract import Branching

LONGEST = 1000  # steps
_RUN_LENGTHS = (2, 3, 4, 5, 6, 8, 12)
_TRIES = 6  # at an action that does not end the episode

Actions = tuple[str, ...]


class Walk:
    """One native episode, which can take a step back. `known` actions serve if none is listed."""

    def __init__(
        self, branching: Branching, task: str, rng: random.Random, known: Sequence[str] = ()
    ) -> None:
        self.env: NativeEnv = branching.native.fresh()
        self.admissible: Sequence[str] = self.env.reset(options={"task": task})[1]["admissible"]
        self.actions: list[str] = []
        self.is_over = False
        self._rng, self._known = rng, known
        self._policy = ScriptedPolicy("random", self.env, rng)
        self._takes_near_misses = branching.takes_near_misses

    def valid(self) -> str | None:
        """Draw an action that is likely to be carried out."""
        if self.admissible or self.env.benchmark.parts.actions.sample_action:
            return self._policy.any_valid(self.admissible)
        return self._rng.choice(self._known) if self._known else None

    def invalid(self) -> str | None:
        """Draw an action that is likely to be refused."""
        return self._policy.near_miss(self.admissible) if self._takes_near_misses else self.valid()

    def advance(self, action: str | None) -> bool:
        """Take an action unless it would end the episode. Return whether it was taken."""
        if action is None or self.is_over:
            return False
        before = self.env.snapshot()
        _, _, terminated, truncated, info = self.env.step(action)
        # Where the last turn always ends the episode, as in Wordle, that is its step limit.
        is_last = len(self.actions) + 1 >= min(self.env.max_steps, LONGEST)
        if info["success"] or (terminated and not is_last):
            self.env.restore(before)
            return False
        self.actions.append(action)
        self.admissible, self.is_over = info["admissible"], truncated or is_last
        return True

    def advance_by(self, draw: Callable[[], str | None]) -> bool:
        """Take one of a few drawn actions that does not end the episode, if there is one."""
        return any(self.advance(draw()) for _ in range(_TRIES))

    @contextlib.contextmanager
    def aside(self) -> Iterator[NativeEnv]:
        """Lend the environment, and then put it back where it stood."""
        before = self.env.snapshot()
        yield self.env
        self.env.restore(before)


def stuck(walk: Walk, plan: Actions, attempt: int, rng: random.Random) -> Actions:
    """Follow a little of `plan`, then insist, repeat, loop and wander until the step limit."""
    for action in plan[: rng.randint(0, min(len(plan), walk.env.max_steps // 4))]:
        if not walk.advance(action):
            break
    habits, idle = (_insist, _repeat, _loop, _wander), 0
    while not walk.is_over and idle < len(habits):
        before = len(walk.actions)
        habits[attempt % len(habits)](walk, rng.choice(_RUN_LENGTHS))
        idle = 0 if len(walk.actions) > before else idle + 1
        attempt += 1
    return tuple(walk.actions)


def _insist(walk: Walk, length: int) -> None:
    if walk.advance_by(walk.invalid):
        _cycle(walk, 1, length)


def _repeat(walk: Walk, length: int) -> None:
    if walk.advance_by(walk.valid):
        _cycle(walk, 1, length)


def _loop(walk: Walk, length: int) -> None:
    def another() -> str | None:
        action = walk.valid()
        return None if action == walk.actions[-1] else action

    if walk.advance_by(walk.valid) and walk.advance_by(another):
        _cycle(walk, 2, max(length, 3))


def _wander(walk: Walk, length: int) -> None:
    for _ in range(length):
        walk.advance_by(walk.valid)


def _cycle(walk: Walk, period: int, length: int) -> None:
    for _ in range(length - 1):
        if not walk.advance(walk.actions[-period]):
            return


def late_win(walk: Walk, dawdling: Actions) -> Actions | None:
    """Return the latest win that the expert can still get after some of `dawdling`."""
    limit, latest = walk.env.max_steps, None
    tried = {limit * eighths // 8 for eighths in (3, 4, 6, 7)} | {limit - 1}
    for action in dawdling:
        if not walk.advance(action) or walk.is_over:
            break
        if len(walk.actions) in tried and (rest := _expert_finish(walk)):
            latest = (*walk.actions, *rest)
    return latest if latest and len(latest) > limit / 2 else None


def _expert_finish(walk: Walk) -> Actions | None:
    rest: list[str] = []
    with walk.aside() as env:
        is_over = has_won = False
        while not is_over and (action := env.expert_action()) is not None:
            rest.append(action)
            _, _, terminated, truncated, info = env.step(action)
            is_over, has_won = terminated or truncated, info["success"]
    return tuple(rest) if has_won else None


def wrong_ending(walk: Walk, winning: Actions) -> Actions | None:
    """Return `winning` with a last action that ends the episode and loses, if one is found."""
    if not all(walk.advance(action) for action in winning[:-1]):
        return None
    for draw in (walk.valid, walk.invalid) * 2 * _TRIES:
        if (action := draw()) is not None:
            with walk.aside() as env:
                _, _, terminated, _, info = env.step(action)
            if terminated and not info["success"]:
                return (*walk.actions, action)
    return None
