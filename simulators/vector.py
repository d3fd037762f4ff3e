"""Many twins that wait for their model at the same time."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate

from .twin import Twin


class _Member(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A twin whose step is taken on a thread before the vector asks for it."""

    def __init__(self, twin: Twin) -> None:
        super().__init__(twin)
        self.twin = twin
        self.has_ended = False
        self.pending: Future[Any] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.has_ended = False
        return self.twin.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        assert self.pending
        result, self.pending = self.pending.result(), None
        self.has_ended = result[2] or result[3]
        return result


class ThreadedTwins(SyncVectorEnv):
    """Copies of one twin, each with a thread. They share its client, cache and budget."""

    def __init__(self, twin: Twin, count: int, autoreset_mode: str | AutoresetMode) -> None:
        self._members = [_Member(twin.fresh()) for _ in range(count)]
        self._threads = ThreadPoolExecutor(count, "twin")
        makers = [functools.partial(self._members.__getitem__, index) for index in range(count)]
        super().__init__(makers, autoreset_mode=autoreset_mode)

    def step(self, actions: Any) -> Any:
        """Step every twin at once. If one raises, all episodes are left as they were."""
        each = zip(self._members, iterate(self.action_space, actions), strict=True)
        moving = [(member, action) for member, action in each if not member.has_ended]
        before = [member.twin.snapshot() for member, _ in moving]
        steps = [self._threads.submit(member.twin.step, action) for member, action in moving]
        wait(steps)
        if error := next(filter(None, (step.exception() for step in steps)), None):
            for (member, _), snapshot in zip(moving, before, strict=True):
                member.twin.restore(snapshot)
            raise error
        for (member, _), step in zip(moving, steps, strict=True):
            member.pending = step
        return super().step(actions)

    def close_extras(self, **settings: Any) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._members[0].close()  # and with it all that they share
