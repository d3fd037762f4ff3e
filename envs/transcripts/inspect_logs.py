"""Inspect's logs: one JSON object, or an `.eval` archive with a file for each sample."""

import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files import MEGABYTE, decode, parse_json
from ...core.records import JsonObject
from .chat import add_messages
from .record import Builder
from .values import Broken, inside, objects

SAMPLE_LIMIT = 256 * MEGABYTE

_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}


def is_inspect(record: JsonObject) -> bool:
    return {"eval", "plan"} <= record.keys() or {"epoch", "messages", "id"} <= record.keys()


def read_inspect(record: JsonObject) -> Iterator[Builder]:
    """A whole log, or one of its samples."""
    if "eval" in record and record.get("samples") is None:
        raise Broken("this Inspect log has no samples. Run it again without --no-log-samples")
    for sample in objects(record["samples"], "samples") if "eval" in record else [record]:
        reward = None if sample.get("error") else _reward(sample.get("scores"))
        episode, attached = Builder("Inspect", sample.get("id"), reward), sample.get("attachments")
        for event in objects(sample.get("events"), "events"):
            if event.get("event") == "model":
                episode.offer(objects(_resolved(event.get("tools"), attached), "tools"))
        add_messages(episode, objects(_resolved(sample.get("messages"), attached), "messages"))
        yield episode


def _reward(scores: Any) -> float | None:
    """The first scorer's value, where that is a grade or a number."""
    first = next(iter(scores.values()), None) if isinstance(scores, dict) else None
    word = str(inside(first, "value")).lower()
    return float(word) if re.fullmatch(r"-?\d{1,9}(\.\d+)?", word) else _GRADES.get(word)


def _resolved(value: Any, attachments: Any) -> Any:
    """Inspect stores a long text once, and refers to it elsewhere."""
    if isinstance(value, str) and value.startswith("attachment://"):
        return inside(attachments, value.removeprefix("attachment://")) or value
    if isinstance(value, dict):
        return {key: _resolved(each, attachments) for key, each in value.items()}
    return [_resolved(each, attachments) for each in value] if isinstance(value, list) else value


def archived_samples(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the name and the content of each sample in an `.eval` file."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile  # the usual zipfile lacks Zstandard

    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is stored twice, and the later one holds.
            for name, entry in {each.filename: each for each in archive.infolist()}.items():
                if not re.fullmatch(r"samples/.+_epoch_\d+\.json", name):
                    continue
                where = f"{path}, {name},"
                if entry.file_size > SAMPLE_LIMIT:
                    raise InputError(f"{where} passes the limit of {SAMPLE_LIMIT // MEGABYTE} MB.")
                yield name, parse_json(decode(archive.read(entry), where), where)
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole Inspect log ({error}). Copy it again.") from None
