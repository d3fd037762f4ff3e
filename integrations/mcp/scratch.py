"""A template folder, and the scratch copies of it in which servers start."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files import MEGABYTE
from ...envs.tools.arguments import resolved, type_of
from ...envs.tools.calls import Schema
from ...envs.tools.values import words
from .config import Server

PLACE = "/workspace"  # what every copy is called in actions and observations
MARK = "{folder}"  # and in a configuration
LARGEST, MOST_FILES = 200 * MEGABYTE, 20_000

_ROOTS = frozenset({"repo", "repository", "root", "cwd", "workspace", "project"})
_FOLDERS = frozenset({"dir", "directory", "folder"})
_PATHS = _ROOTS | _FOLDERS | {"path", "file", "filename", "filepath", "source", "destination"}
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".jar", ".sh")
_ENDS = r"(?![\w.-])"


class Template:
    """A folder that holds a server's state as each episode begins. It is only ever read."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._given = Path(folder).expanduser().absolute()
        self.folder = self._given.resolve()
        if not self.folder.is_dir():
            raise InputError(f"The template {folder} is not a folder. Check the path.")
        self.paths, content, size = list[Path](), hashlib.blake2b(digest_size=16), 0
        for path in self._walk():
            self.paths.append(path)
            size += path.lstat().st_size
            if size > LARGEST or len(self.paths) > MOST_FILES:
                raise InputError(
                    f"The template {folder} is copied for each episode, so it may hold at most "
                    f"{LARGEST // MEGABYTE} MB in {MOST_FILES:,} files."
                )
        for path in self.paths:
            self._refuse_way_out(path)
            content.update(os.fsencode(path.relative_to(self.folder)) + b"\0")
            content.update(path.read_bytes() if path.is_file() else b"")
        self.digest = content.hexdigest()

    def _walk(self) -> Iterator[Path]:
        for parent, folders, files in os.walk(self.folder):
            folders.sort()
            yield from (Path(parent, name) for name in sorted([*folders, *files]))

    def _refuse_way_out(self, path: Path) -> None:
        """Refuse what would let a write in a copy reach the original, or anything else."""
        target = os.readlink(path) if path.is_symlink() else ""
        if path.name == ".git" and path.is_file():  # a worktree's or a submodule's link
            target = path.read_text(errors="replace").removeprefix("gitdir:").strip()
        leads_to = (path.parent / target).resolve()
        if os.path.isabs(target) or not leads_to.is_relative_to(self.folder):
            raise InputError(
                f"{path} links to {target}, so a write in a copy of the template would change "
                "that too. Remove the link, or replace it with a copy."
            )

    def marked(self, server: Server) -> Server:
        """Return the server with `MARK` wherever it names this folder, as it must somewhere."""
        if server.url:
            raise InputError("template= needs a server that is started by a command. Use reset=.")
        marked = server.model_copy(
            update={
                "command": os.path.abspath(c) if "/" in (c := _home(server.command)) else c,
                "args": tuple(self._marked(each, server.cwd) for each in server.args),
                "env": {key: self._marked(each, server.cwd) for key, each in server.env.items()},
                "cwd": self._marked(server.cwd, ""),
            }
        )
        if not any(MARK in each for each in (*marked.args, *marked.env.values(), marked.cwd)):
            raise InputError(
                f"The server {server.name} is never told of the template, so it would use its real "
                f"data. Write {MARK} in its args, env or cwd, where the copy's path belongs."
            )
        return marked.model_copy(update={"cwd": marked.cwd or MARK})

    def _marked(self, text: str, cwd: str) -> str:
        for spelling in sorted({str(self._given), str(self.folder)}, key=len, reverse=True):
            text = re.sub(rf"(?<![\w.-]){re.escape(spelling)}{_ENDS}", MARK, text)
        option, equals, value = text.rpartition("=")
        path = Path(_home(cwd), _home(value))
        if not value or MARK in text or not os.path.exists(path):
            return text
        if path.resolve().is_relative_to(self.folder):
            return f"{option}{equals}{Path(MARK, path.resolve().relative_to(self.folder))}"
        # The server starts in the copy, where its own script would not be found.
        return f"{option}{equals}{path.absolute()}" if value.endswith(_SCRIPTS) else text

    def known_paths(self, tools: Iterable[Schema]) -> dict[str, list[str]]:
        """Return paths for exploring, under the name of each argument that takes one."""
        shown = [path.relative_to(self.folder) for path in self.paths]
        shown = [path for path in shown if not any(part[0] == "." for part in path.parts)][:200]
        folders = [f"{PLACE}/{path}" for path in shown if (self.folder / path).is_dir()]
        every = [f"{PLACE}/{path}" for path in shown]
        known = {}
        for tool in tools:
            root = tool["parameters"]
            for key, schema in root.get("properties", {}).items():
                name = words(key)
                if name & _PATHS and type_of(resolved(schema, root)) in ("string", "array"):
                    fitting = folders if name & _FOLDERS else [*every, f"{PLACE}/new.txt"]
                    known[key] = [PLACE] if name & _ROOTS else [PLACE, *fitting]
        return known


class Copy:
    """One scratch copy of a template, which actions and observations know as `PLACE`."""

    def __init__(self, template: Template) -> None:
        self._template = template
        self._scratch = tempfile.TemporaryDirectory(prefix="twingym-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name, "workspace").resolve()
        self.refill()

    def refill(self) -> None:
        """Make the folder equal to the template again. A running server may be inside it."""
        for path in self.folder.iterdir() if self.folder.exists() else ():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        shutil.copytree(self._template.folder, self.folder, symlinks=True, dirs_exist_ok=True)

    def server(self, marked: Server) -> Server:
        """Return the server that works in this copy."""

        def placed(text: str) -> str:
            return text.replace(MARK, str(self.folder))

        env = {key: placed(value) for key, value in marked.env.items()}
        args = tuple(map(placed, marked.args))
        return marked.model_copy(update={"args": args, "env": env, "cwd": placed(marked.cwd)})

    def to_server(self, value: Any) -> Any:
        """Return arguments with this copy's real path."""
        if isinstance(value, dict):
            return {key: self.to_server(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.to_server(inner) for inner in value]
        is_path = isinstance(value, str) and re.match(PLACE + _ENDS, value)
        return str(self.folder) + value.removeprefix(PLACE) if is_path else value

    def from_server(self, text: str) -> str:
        """Return a reply without this copy's real path."""
        return text.replace(str(self.folder), PLACE)

    def remove(self) -> None:
        self._scratch.cleanup()


def path_outside(value: Any, is_path: bool = False) -> str | None:
    """Return a path among the arguments that leaves the copy, if there is one.

    Exploring takes values from replies and descriptions, so it could name any file.
    """
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else ((None, each) for each in value)
        found = (
            path_outside(inner, is_path if key is None else bool(words(key) & _PATHS))
            for key, inner in pairs
        )
        return next(filter(None, found), None)
    if not is_path or not isinstance(value, str):
        return None
    path = value.removeprefix("file://")
    is_inside = Path(os.path.normpath(os.path.join(PLACE, path))).is_relative_to(PLACE)
    return (
        None if is_inside and not path.startswith("~") and ".." not in Path(path).parts else value
    )


def _home(text: str) -> str:
    return os.path.expanduser(text)
