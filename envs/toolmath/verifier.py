"""Asks math-verify whether two answers are equal, through a few worker processes."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from pathlib import Path

from ...core.errors import Stopped

CPU_SECONDS = 5.0  # for one check; processor time, so that a busy machine gives the same verdict
WALL_SECONDS = 120.0 if os.name == "posix" else 30.0  # Windows has no other limit
WORKERS = 4

_PROGRAM = Path(__file__).with_name("verifier_worker.py")


class _Worker:
    """One process that runs math-verify."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                # -P keeps this folder's modules from hiding those that math-verify imports.
                [sys.executable, "-P", str(_PROGRAM)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,  # Ctrl-C is for the parent; the child ends with its input
            )
            self.close = weakref.finalize(self, _end, self._process, os.getpid())
            if not self._read():
                self.close()
                log.seek(0)
                cause = log.read()[-500:].decode(errors="replace").strip()
                raise Stopped(f"math-verify, which checks the answers, did not start: {cause}")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, gold: str, given: str) -> bool | None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # if it has ended, reading says so
            self._process.stdin.write(json.dumps([gold, given, CPU_SECONDS]).encode() + b"\n")
        return self._read()

    def _read(self) -> bool | None:
        assert self._process.stdout
        watchdog = threading.Timer(WALL_SECONDS, self._process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            return {b"true": True, b"false": False}.get(self._process.stdout.readline().strip())
        finally:
            watchdog.cancel()


def _end(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:  # a forked copy must not end its parent's worker
        with process:
            process.kill()


class _Pool:
    """The workers that threads share."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._places = threading.Semaphore(min(WORKERS, os.cpu_count() or 1))
        self._idle: list[_Worker] = []

    def ask(self, gold: str, given: str) -> bool | None:
        with self._places:
            worker, verdict = self._claim(), None
            try:
                verdict = worker.ask(gold, given)
            finally:
                if verdict is None:
                    worker.close()
                else:
                    self._idle.append(worker)
            return verdict

    def _claim(self) -> _Worker:
        with contextlib.suppress(IndexError):
            while not (worker := self._idle.pop()).alive:
                worker.close()
            return worker
        return _Worker()


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_POOL.reset)


def verify(gold: str, given: str) -> bool | None:
    """Return whether two answers are equal, or None if that took too long. It is thread-safe."""
    return _POOL.ask(gold, given)
