"""The official engine, kept in a child process.

It is not thread-safe, leaks memory with each new game, overwrites `sys.argv` and cannot be copied.
So a position is a task and its actions, reached by replay, and the child is replaced regularly.
"""

import contextlib
import importlib.metadata
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import InputError, MissingExtra, TwingymError, require_extra
from .game_file import GameFile, split_task, to_put_dialect, with_task
from .problem import Unsupported

GAMES_PER_PROCESS = 50
TIMEOUT_SECONDS = 300


class Reply(NamedTuple):
    observation: str
    admissible: tuple[str, ...]
    won: bool


def require_official() -> None:
    """Raise `MissingExtra` unless a safe version of the official engine is installed."""
    require_extra("official", 'engine="official"', "alfworld", "textworld", "fast_downward")
    if tuple(map(int, importlib.metadata.version("textworld").split(".")[:2])) < (1, 8):
        raise MissingExtra(
            "textworld before 1.8 runs code found in game files. "
            'In the twingym checkout, run: pip install ".[official]"'
        )


def official_content(file: GameFile, dialect: str | None) -> dict[str, Any]:
    """The game as the official engine reads it. Other rules come from the alfworld package."""
    domain, grammar, sentence = file.domain, file.grammar, file.sentence
    if dialect or sentence is not None:
        require_extra("official", "Writing a game for the official engine", "alfworld")
        if sentence is None:
            try:
                sentence = split_task(grammar)[1]
            except Unsupported as reason:
                raise InputError(f"Cannot change the dialect of {file.where}: {reason}.") from None
        # Found without importing alfworld, which would create folders.
        spec = importlib.util.find_spec("alfworld")
        assert spec and spec.origin
        data = Path(spec.origin).with_name("data")
        domain, grammar = ((data / name).read_text() for name in ("alfred.pddl", "alfred.twl2"))
        if dialect == "put":
            domain, grammar = to_put_dialect(domain, grammar)
        grammar = with_task(grammar, sentence)
    return {
        "pddl_domain": domain,
        "grammar": grammar,
        "pddl_problem": file.problem,
        "solvable": True,
    }


class _Died(Exception):
    """The child died or hung. The message is the end of its output."""


class _Child:
    """A child process that runs the official engine."""

    def __init__(self) -> None:
        scratch = tempfile.mkdtemp(prefix="twingym-alfworld-")
        self._log = Path(scratch, "stderr")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                # -P keeps this folder's modules from hiding the engine's own.
                [sys.executable, "-P", str(Path(__file__).with_name("official_worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=scratch,
                env=os.environ | {"TMPDIR": scratch, "ALFWORLD_DATA": scratch},
                text=True,
                start_new_session=True,  # Ctrl-C is for the parent; the child ends with its input
            )
        self.games = 0
        self.close = weakref.finalize(self, _end, self.process, scratch, os.getpid())

    def ask(self, request: dict[str, Any]) -> Any:
        assert self.process.stdin and self.process.stdout
        if "game" in request:
            self.games += 1
        watchdog = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            return json.loads(self.process.stdout.readline())
        except (OSError, ValueError):
            raise _Died(self._log.read_text(errors="replace")[-500:].strip()) from None
        finally:
            watchdog.cancel()


def _end(process: subprocess.Popen[str], scratch: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked copy must not end its parent's engine
        process.kill()
        with contextlib.suppress(OSError):
            process.communicate()
        shutil.rmtree(scratch, ignore_errors=True)


class OfficialEngine:
    """The official engine, for one episode at a time. If its process dies, a new one replays."""

    can_replay = True

    def __init__(self, content_of: Callable[[str], dict[str, Any]]) -> None:
        self._content_of = content_of
        self._child: _Child | None = None
        self._task = ""
        self._episode: list[dict[str, Any]] = []

    def reset(self, task: str) -> Reply:
        if task == self._task:
            del self._episode[1:]
            return self._ask({"reset": True})
        if self._child and self._child.games >= GAMES_PER_PROCESS:
            self.close()
        self._task, self._episode = task, []
        return self._ask({"game": self._content_of(task)})

    def step(self, action: str) -> Reply:
        return self._ask({"action": action})

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def _ask(self, request: dict[str, Any]) -> Reply:
        self._episode.append(request)
        try:
            reply = self._child.ask(request) if self._child else self._restart()
        except _Died:
            try:
                reply = self._restart()
            except _Died as death:
                raise TwingymError(
                    f"The official engine died or hung twice on {self._task}. Last output: {death}"
                ) from None
        if isinstance(reply, dict):
            reason = reply["error"][:500]
            raise InputError(f"The official engine cannot play {self._task}: {reason}")
        return Reply(reply[0], tuple(reply[1]), reply[2])

    def _restart(self) -> Any:
        self.close()
        child = self._child = _Child()
        return [child.ask(request) for request in self._episode][-1]
