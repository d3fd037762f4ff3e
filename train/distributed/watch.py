"""Ends every process when one fails while the others wait for it inside a collective."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable

import torch
import torch.distributed as dist

PULSE = 0.5  # seconds
GRACE = 20.0  # seconds for a process to come out of a collective, before it is ended by force
_CAUSE_BYTES = 4096
_STOPPED = 3  # the exit status of a run that can be resumed


class Watch:
    """Notices that another process has failed.

    A thread in each process compares notes with the others', over a group of their own.

    `cause` says why the processes can no longer work together, and `is_shared` whether they all
    heard it. The main thread sets `is_busy` while it depends on another process.
    """

    def __init__(self, group: dist.ProcessGroup, abort: Callable[[], None]) -> None:
        self.cause: str | None = None
        self.is_shared = self.is_busy = False
        self._group, self._abort = group, abort
        self._alarm: str | None = None
        self._heard, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def sound(self, alarm: str) -> str:
        """Gives the cause that all have heard, which may be another process's earlier one."""
        self._alarm = alarm
        self._heard.wait(GRACE / 2)
        self.cause = self.cause or alarm
        return self.cause

    def close(self) -> None:
        self._closing.set()
        self._thread.join(GRACE)

    def _run(self) -> None:
        try:
            self.cause = self._listen()
            self.is_shared = True
        except RuntimeError:
            self.cause = "Another process died, or its machine cannot be reached."
        if self.cause is None:
            return
        self._heard.set()
        threading.Thread(target=self._try_abort, daemon=True).start()
        # The launcher kills the rest at the first exit, so rank 0 gets to speak first.
        is_first = self._group.rank() == 0
        if not self._closing.wait(GRACE if is_first else 1.5 * GRACE) and self.is_busy:
            print(f"twingym: {self.cause} The same command resumes.", file=sys.stderr, flush=True)
            os._exit(_STOPPED)

    def _listen(self) -> str | None:
        """Until there is an alarm, or every process is closing."""
        rank, size = self._group.rank(), self._group.size()
        while True:
            self._closing.wait(PULSE)
            alarm = self._alarm
            notes = torch.tensor([size - rank if alarm else 0, not self._closing.is_set()])
            dist.all_reduce(notes, dist.ReduceOp.MAX, self._group)
            if notes[0]:
                own = (alarm or "").encode(errors="replace")[:_CAUSE_BYTES].ljust(_CAUSE_BYTES)
                text = torch.tensor(list(own), dtype=torch.uint8)
                dist.broadcast(text, size - int(notes[0]), self._group)
                return bytes(text.tolist()).decode(errors="replace").strip()
            if not notes[1]:
                return None

    def _try_abort(self) -> None:
        """It frees a main thread that waits on the GPU. It may fail or hang itself."""
        with contextlib.suppress(Exception):
            self._abort()
