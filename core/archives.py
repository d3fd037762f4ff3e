"""Reading files out of zip and tar archives. Nothing is ever extracted to disk."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from .errors import InputError
from .files import MEGABYTE

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2")
MEMBER_LIMIT = 2048 * MEGABYTE  # a file in an archive is held in memory
UNPACKED_LIMIT = 8192 * MEGABYTE
MEMBER_COUNT_LIMIT = 1_000_000

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError)

# A member's name, its size, and a reader that is None for folders and links.
_Member = tuple[str, int, Callable[[], bytes] | None]


def read_members(
    path: Path, wanted: Callable[[PurePosixPath], bool], limit: int
) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Yield the name and bytes of each wanted file, of at most `limit` bytes each."""
    unpacked = 0
    try:
        members = _zip_members(path) if zipfile.is_zipfile(path) else _tar_members(path)
        for count, (raw_name, size, read) in enumerate(members):
            name = _contained(path, raw_name)
            unpacked += size
            if unpacked > UNPACKED_LIMIT or count >= MEMBER_COUNT_LIMIT:
                raise InputError(
                    f"{path} passes the limit of {UNPACKED_LIMIT // MEGABYTE} MB or "
                    f"{MEMBER_COUNT_LIMIT} files unpacked. Unpack it and name the folder."
                )
            if not wanted(name):
                continue
            if read is None:
                raise InputError(f"{name} in {path} is a link. Pack the file itself.")
            if size > limit:
                raise InputError(f"{name} in {path} passes the limit of {limit // MEGABYTE} MB.")
            yield name, read()
    except (*_DAMAGE, RuntimeError) as error:  # the last for encryption or unknown compression
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"{path} is not a whole zip or tar archive ({cause}). Download or pack it again."
        ) from None


def _contained(archive: Path, raw_name: str) -> PurePosixPath:
    name = PurePosixPath(raw_name.replace("\\", "/"))
    if name.is_absolute() or ".." in name.parts or re.match(r"[A-Za-z]:", raw_name):
        raise InputError(
            f"{archive} holds {raw_name!r}, which points outside the archive's folder. "
            "Pack it again with relative paths."
        )
    return name


def _zip_members(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            is_link = entry.external_attr >> 28 == 0xA
            read = None if is_link or entry.is_dir() else lambda entry=entry: archive.read(entry)
            yield entry.filename, entry.file_size, read


def _tar_members(path: Path) -> Iterator[_Member]:
    with tarfile.open(path) as archive:
        for entry in archive:
            file = archive.extractfile(entry) if entry.isfile() else None
            yield entry.name, entry.size, file.read if file else None
        # tarfile takes a cut between two members for the end; a whole archive ends in zeros.
        source = archive.fileobj
        source.seek(archive.offset)
        if source.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it stops before its end marker")
