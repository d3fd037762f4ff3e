"""Finds the one release of bfcl-eval whose code may run, and reads its files.

The bytes are hashed in memory and then used as they are, so nothing can change in between.
"""

import hashlib
import importlib.metadata
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from ...core.errors import InputError
from ...core.files import MEGABYTE, read_bytes
from ...core.own_work import cache_folder

RELEASE = "bfcl-eval 2026.3.23"
WHEEL = "bfcl_eval-2026.3.23-py3-none-any.whl"
WHEEL_HASH = "3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a"
# Of the files in `_NEEDED`, by which an installed copy is recognised.
_FILES_HASH = "be13848d7a10d96f6bdc95013910738cebd095d30a8e9dbc7b9d62701999e1d3"

CATEGORIES = ("base", "long_context", "miss_func", "miss_param")
MODULES = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "TwitterAPI": "posting_api",
    "VehicleControlAPI": "vehicle_control",
}
PADDING = "long_context"  # the module that holds the filler of that category

SOURCE = "bfcl_eval/eval_checker/multi_turn_eval/func_source_code/{}.py"
SCHEMAS = "bfcl_eval/data/multi_turn_func_doc/{}.json"
QUESTIONS = "bfcl_eval/data/BFCL_v4_multi_turn_{}.json"
ANSWERS = "bfcl_eval/data/possible_answer/BFCL_v4_multi_turn_{}.json"
PROMPTS = "bfcl_eval/constants/default_prompts.py"
_NEEDED = (
    *map(SOURCE.format, (PADDING, *MODULES.values())),
    *map(SCHEMAS.format, MODULES.values()),
    *map(QUESTIONS.format, CATEGORIES),
    *map(ANSWERS.format, CATEGORIES),
    PROMPTS,
)

_REMEDY = (
    "Run: twingym data BFCLMultiTurn. Or fetch the wheel with `pip download --no-deps "
    "bfcl-eval==2026.3.23`, and pass it as data (--data FILE)."
)

Files = Mapping[str, bytes]


def wheel_at(data: Path) -> Path | None:
    """Return the wheel that `data` is, or that it holds if it is a folder."""
    if data.is_dir():
        return data / WHEEL if (data / WHEEL).exists() else None
    return data if data.suffix.lower() == ".whl" else None


def is_present() -> bool:
    """Return whether the release has been downloaded or installed."""
    try:
        return bool(release_files())
    except InputError:
        return False


def release_files(wheel: Path | None = None) -> Files:
    """Return the release's files, from `wheel`, or else the cache, or else an installed copy."""
    cached = cache_folder() / "bfclmultiturn" / "wheel" / WHEEL
    if wheel or cached.exists():
        return _from_wheel(wheel or cached)
    if files := _installed():
        return files
    raise InputError(f"BFCLMultiTurn needs the wheel of {RELEASE}, which is missing. {_REMEDY}")


def _from_wheel(path: Path) -> Files:
    content = read_bytes(path, "wheel", 64 * MEGABYTE)
    if hashlib.sha256(content).hexdigest() != WHEEL_HASH:
        raise InputError(
            f"{path} is not the wheel of {RELEASE}: its SHA-256 hash differs, so its code was "
            f"not run. {_REMEDY}"
        )
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in _NEEDED}


def _installed() -> Files | None:
    try:
        package = importlib.metadata.distribution("bfcl-eval")
        files = {name: Path(str(package.locate_file(name))).read_bytes() for name in _NEEDED}
    except (importlib.metadata.PackageNotFoundError, OSError):
        return None
    hashes = b"".join(hashlib.sha256(content).digest() for content in files.values())
    return files if hashlib.sha256(hashes).hexdigest() == _FILES_HASH else None
