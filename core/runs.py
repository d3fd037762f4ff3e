"""The run folder: one command's configuration, records and reports."""

import importlib.metadata
import itertools
import json
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import filelock

from .errors import FolderBusy, InputError
from .files import MEGABYTE, parse_json, read_text, write_json
from .hashing import digest
from .journal import Journal

FORMAT_VERSION = 1

_PACKAGES = (
    "twingym gymnasium openai torch transformers peft accelerate vllm alfworld textworld minigrid "
    "bm25s math-verify"
).split()
_OUTPUTS = (
    "report.json report.html steps.jsonl episodes.jsonl calls.jsonl metrics.jsonl checkpoints "
    "model start traces.jsonl"
).split()


class Run:
    """A locked run folder. Entering it again with the same `config` resumes it.

    `config` is everything that decides the result; `limits` may differ between attempts.
    """

    def __init__(
        self, folder: Path, command: str, config: dict[str, Any], limits: dict[str, Any]
    ) -> None:
        self.folder = folder
        self.resumed = False
        self._journals: dict[str, Journal] = {}
        self._lock = filelock.FileLock(folder / ".lock", timeout=0)
        manifest = {"version": FORMAT_VERSION, "command": command, "config": config}
        # Through JSON, so that it compares equal to what a later attempt reads back.
        self.manifest: dict[str, Any] = json.loads(
            json.dumps(manifest | {"limits": limits, "packages": _versions()}, default=str)
        )

    def __enter__(self) -> Self:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise FolderBusy(
                f"Another command is writing to {self.folder}. Wait for it, or change --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.folder}: {error.strerror}. Change --out."
            ) from None
        try:
            self._adopt_or_refuse()
            write_json(self.folder / "run.json", self.manifest)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for journal in self._journals.values():
            journal.close()
        self._lock.release()

    def journal(self, name: str) -> Journal:
        return self._journals.setdefault(name, Journal(self.folder / f"{name}.jsonl"))

    def discard(self) -> None:
        """Remove what this run wrote. For one that was refused before it had any result."""
        for journal in self._journals.values():
            journal.close()
            journal.path.unlink(missing_ok=True)
        (self.folder / "run.json").unlink()

    def _adopt_or_refuse(self) -> None:
        if not (self.folder / "run.json").exists():
            if taken := [name for name in _OUTPUTS if (self.folder / name).exists()]:
                raise InputError(
                    f"{self.folder} holds {taken[0]} but is not a twingym run. Change --out."
                )
            return
        stored = read_manifest(self.folder)
        changes = list(differences("command", stored["command"], self.manifest["command"]))
        changes += differences("", stored["config"], self.manifest["config"])
        if changes:
            raise InputError(
                f"{self.folder} holds a different run: {'; '.join(changes)}. "
                "Repeat its settings to resume it, or change --out."
            )
        self.resumed = True


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "run.json"
    manifest = parse_json(read_text(path, "run file", 64 * MEGABYTE), str(path))
    version = manifest.get("version") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade twingym to open it.")
    if not isinstance(version, int) or not {"command", "config"} <= manifest.keys():
        raise InputError(f"{path} was not written by twingym. Name another folder.")
    return manifest


def unfinished(folder: Path) -> InputError:
    return InputError(f"The run in {folder} was killed before it ended. Repeat its command first.")


def default_folder(command: str, label: str, identity: object) -> Path:
    """Named by its settings, so that the same command resumes an unfinished run.

    A finished one is never reused unasked: the model behind a name may have changed since.
    """
    name = f"{command}-{slug(label)}-{digest(identity)[:8]}"
    folders = (Path("runs", name if n == 1 else f"{name}-{n}") for n in itertools.count(1))
    return next(folder for folder in folders if not _is_finished(folder / "report.json"))


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", name.rpartition("/")[2].lower()).strip("-.")[:40]


def _is_finished(report: Path) -> bool:
    return report.exists() and parse_json(report.read_text("utf-8"), str(report))["complete"]


def differences(name: str, before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in sorted(before.keys() | now.keys()):
            yield from differences(f"{name}.{key}".lstrip("."), before.get(key), now.get(key))
    elif before != now:
        yield f"{name} was {before!r:.80} and is now {now!r:.80}"


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            continue
    return versions
