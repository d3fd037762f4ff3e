"""Snapshots for engines that have none: a position is a task and its actions, reached by replay."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from ...core.errors import InputError


class Engine(Protocol):
    """Something that plays one episode at a time, and can only go back by a reset."""

    can_replay: bool  # false if its actions have effects that a reset does not undo

    def reset(self, task: str) -> Any: ...

    def step(self, action: str) -> Any: ...

    def close(self) -> None: ...


AnEngine = TypeVar("AnEngine", bound=Engine)


@dataclass(eq=False)
class _Cursor(Generic[AnEngine]):
    engine: AnEngine
    thread: threading.Thread
    path: tuple[str, ...] = ()  # the task, then its actions
    result: Any = None

    def leads_to(self, path: tuple[str, ...]) -> bool:
        return bool(self.path) and path[: len(self.path)] == self.path

    def is_within(self, path: tuple[str, ...], actions: int) -> bool:
        """Return whether `path` is at most that many actions ahead."""
        return self.leads_to(path) and len(path) - len(self.path) <= actions


class ReplayPool(Generic[AnEngine]):
    """Engines that threads share, about one for each thread, so that episodes run forward.

    If the engines cannot replay, a thread's episode ends at its next reset, and a position that no
    engine stands at is an `InputError`.
    """

    def __init__(self, create: Callable[[], AnEngine]) -> None:
        self._create = create
        self._lock = threading.Lock()
        self._idle: list[_Cursor[AnEngine]] = []
        self._process = os.getpid()

    def replay(self, task: str, actions: tuple[str, ...]) -> Any:
        """The engine's answer to the last action, or to a new reset if there is none."""
        with self._visit((task, *actions), restart=not actions, unsent=1) as cursor:
            return cursor.result

    @contextlib.contextmanager
    def at(self, task: str, actions: tuple[str, ...]) -> Iterator[AnEngine]:
        """An engine in that position, for reading only."""
        with self._visit((task, *actions), restart=False, unsent=0) as cursor:
            yield cursor.engine

    def close(self) -> None:
        with self._lock:
            cursors, self._idle = self._idle, []
        for cursor in cursors:
            cursor.engine.close()

    @contextlib.contextmanager
    def _visit(
        self, path: tuple[str, ...], restart: bool, unsent: int
    ) -> Iterator[_Cursor[AnEngine]]:
        """Lend an engine at `path`, whose last `unsent` actions no engine has had yet."""
        cursor = self._claim(path, unsent) or _Cursor(self._create(), threading.current_thread())
        task, *actions = path
        if actions and not cursor.engine.can_replay and not cursor.is_within(path, unsent):
            self._release(cursor)
            raise InputError(
                f"Going back in {task} would send {actions[0][:100]!r} a second time, and this "
                "environment's actions cannot be replayed. Play each episode forward from a reset."
            )
        cursor.thread = threading.current_thread()
        try:
            if restart or not cursor.leads_to(path):
                cursor.path, cursor.result = path[:1], cursor.engine.reset(task)
            for action in path[len(cursor.path) :]:
                cursor.result = cursor.engine.step(action)
            cursor.path = path
            yield cursor
        except BaseException:
            cursor.engine.close()  # its position is unknown
            raise
        self._release(cursor)

    def _release(self, cursor: _Cursor[AnEngine]) -> None:
        with self._lock:
            self._idle.append(cursor)

    def _claim(self, path: tuple[str, ...], unsent: int) -> _Cursor[AnEngine] | None:
        """Take this thread's engine, or an ended thread's, or one in mid-episode on the path.

        Of engines that cannot replay, only those that stand at the path's end will do, if any does.
        """
        me = threading.current_thread()
        with self._lock:
            if self._process != os.getpid():  # a forked copy must not share its parent's engines
                self._process, self._idle = os.getpid(), []
            idle = self._idle
            waiting = [c for c in idle if not c.engine.can_replay and c.is_within(path, unsent)]
            if waiting and len(path) > 1:
                choices = [c for c in waiting if c.thread is me] or waiting
            else:
                choices = (
                    [c for c in idle if c.thread is me]
                    or [c for c in idle if not c.thread.is_alive()]
                    or [c for c in idle if len(c.path) > 1 and c.leads_to(path)]
                )
            if not choices:
                return None
            idle.remove(choices[0])
            return choices[0]
