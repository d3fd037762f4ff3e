"""Keeps a file's episodes on the disk, so that a large file can be read in any order."""

import hashlib
import json
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from ...core.errors import InputError
from ...core.records import Start, Step
from ..tool_lists import describe_tools
from .reading import read_transcripts
from .record import Transcript, Turn

EPISODE_LIMIT = 500_000


class TranscriptStore:
    """The episodes that are `wanted`, by task. Threads may share it.

    `counts` are of the whole file: its `episodes`, `unanswered` calls and `unasked` results.
    """

    def __init__(self, path: Path, wanted: Callable[[Transcript], bool]) -> None:
        self.by_task: dict[str, list[int]] = {}  # each episode's place
        self.counts: Counter[str] = Counter()
        self.formats: set[str] = set()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts until `close`)
        self._lock = threading.Lock()
        self._places: list[int] = []
        hasher = hashlib.blake2b(digest_size=16)
        try:
            for episode in read_transcripts(path):
                self.formats.add(episode.format)
                self.counts.update(
                    episodes=1, unanswered=episode.unanswered, unasked=episode.unasked
                )
                if wanted(episode):
                    hasher.update(self._add(episode))
                if len(self) > EPISODE_LIMIT:
                    raise InputError(f"{path} has over {EPISODE_LIMIT:,} episodes. Split it.")
        except BaseException:
            self.close()
            raise
        self.digest = hasher.hexdigest()

    def __len__(self) -> int:
        return len(self._places)

    def _add(self, episode: Transcript) -> bytes:
        steps = [(s.action, s.observation, s.reason, s.changed) for s in episode.steps]
        line = json.dumps(vars(episode) | {"steps": steps}, default=str).encode() + b"\n"
        self._places.append(self._file.tell())
        self.by_task.setdefault(episode.task, []).append(self._places[-1])
        self._file.write(line)
        return line

    def read(self, place: int) -> Transcript:
        with self._lock:
            self._file.seek(place)
            line = self._file.readline()
        fields = json.loads(line)
        fields["steps"] = tuple(
            Step(action, text, reason=reason, changed=changed)
            for action, text, reason, changed in fields["steps"]
        )
        fields["turns"] = tuple(Turn(*turn) for turn in fields["turns"])
        return Transcript(**fields | {"tools": tuple(fields["tools"])})

    def spread(self, count: int) -> Iterator[Transcript]:
        """Yield at most `count` episodes, evenly spaced through the file."""
        return map(self.read, self._places[:: -(-len(self) // count) or 1])

    def close(self) -> None:
        self._file.close()


def start_of(episode: Transcript, rules: str | None) -> Start:
    """Return what a twin is told: the given rules or else the file's, and the tools' schemas."""
    parts = [episode.rules if rules is None else rules]
    if episode.tools:
        parts.append(describe_tools(episode.tools))
    return Start(episode.task, episode.opening, (), "\n\n".join(filter(None, parts)))
