"""Snapshots for engines that have none: a position is a task and its actions, reached by replay."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar


class Engine(Protocol):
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


class ReplayPool(Generic[AnEngine]):
    """Thread-safe. It keeps about one engine for each thread, so that episodes run forward."""

    def __init__(self, create: Callable[[], AnEngine]) -> None:
        self._create = create
        self._lock = threading.Lock()
        self._idle: list[_Cursor[AnEngine]] = []
        self._process = os.getpid()

    def replay(self, task: str, actions: tuple[str, ...]) -> Any:
        """The engine's answer to the last action, or to a new reset if there is none."""
        with self._visit((task, *actions), restart=not actions) as cursor:
            return cursor.result

    @contextlib.contextmanager
    def at(self, task: str, actions: tuple[str, ...]) -> Iterator[AnEngine]:
        """An engine in that position, for reading only."""
        with self._visit((task, *actions), restart=False) as cursor:
            yield cursor.engine

    def close(self) -> None:
        with self._lock:
            cursors, self._idle = self._idle, []
        for cursor in cursors:
            cursor.engine.close()

    @contextlib.contextmanager
    def _visit(self, path: tuple[str, ...], restart: bool) -> Iterator[_Cursor[AnEngine]]:
        cursor = self._claim(path) or _Cursor(self._create(), threading.current_thread())
        cursor.thread = threading.current_thread()
        try:
            if restart or not cursor.leads_to(path):
                cursor.path, cursor.result = path[:1], cursor.engine.reset(path[0])
            for action in path[len(cursor.path) :]:
                cursor.result = cursor.engine.step(action)
            cursor.path = path
            yield cursor
        except BaseException:
            cursor.engine.close()  # its position is unknown
            raise
        with self._lock:
            self._idle.append(cursor)

    def _claim(self, path: tuple[str, ...]) -> _Cursor[AnEngine] | None:
        """This thread's engine, or an ended thread's, or one in mid-episode on the path."""
        me = threading.current_thread()
        with self._lock:
            if self._process != os.getpid():  # a forked copy must not share its parent's engines
                self._process, self._idle = os.getpid(), []
            for suits in (
                lambda cursor: cursor.thread is me,
                lambda cursor: not cursor.thread.is_alive(),
                lambda cursor: len(cursor.path) > 1 and cursor.leads_to(path),
            ):
                for cursor in filter(suits, self._idle):
                    self._idle.remove(cursor)
                    return cursor
        return None
