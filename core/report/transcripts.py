"""Picks the episodes and prompts that a page shows, in bounded memory."""

from collections import defaultdict
from typing import Any

from ..files import MEGABYTE
from ..journal import Journal
from ..offsets import Offsets

EPISODE_LIMIT = 1000
TEXT_LIMIT = 4000  # characters of one text; the records have it whole
PAGE_LIMIT = 16 * MEGABYTE  # for episodes, and again for prompts


class Transcripts:
    """Once the page is full, the commonest combination of tags gives way, so rare ones stay."""

    def __init__(self) -> None:
        self._total = self._count = self._size = 0
        self._groups: defaultdict[tuple[str, ...], list[tuple[int, int, Any]]] = defaultdict(list)

    def add(self, view: dict[str, Any]) -> None:
        view = shortened(view)
        size = len(str(view))
        self._groups[tuple(view["tags"].values())].append((self._total, size, view))
        self._total, self._count, self._size = self._total + 1, self._count + 1, self._size + size
        while self._count > EPISODE_LIMIT or self._size > PAGE_LIMIT:
            self._size -= max(self._groups.values(), key=len).pop()[1]
            self._count -= 1

    def page_data(self, prompts: Journal) -> dict[str, Any]:
        views = [
            view for *_, view in sorted(kept for group in self._groups.values() for kept in group)
        ]
        return {
            "transcripts": views,
            "transcript_total": self._total,
            "prompts": gather_prompts(prompts, prompts_in(views)),
        }


def prompts_in(views: list[dict[str, Any]]) -> list[str]:
    parts = (part for view in views for part in (view, *view["steps"]))
    return [call["prompt"] for part in parts for call in part["calls"] if call["prompt"]]


def gather_prompts(prompts: Journal, wanted: list[str]) -> dict[str, Any]:
    """The messages behind the wanted prompts, whole prompts only, until the page is full."""
    if not wanted:
        return {}
    offsets = Offsets((record["id"], offset) for offset, record in prompts.with_offsets())
    gathered: dict[str, Any] = {}
    size = 0
    for node in wanted:
        if size > PAGE_LIMIT:
            break
        while node and node not in gathered and (offset := offsets.get(node)) is not None:
            message = gathered[node] = prompts.read(offset)
            size += len(message["content"])
            node = message["after"]
    return gathered


def shortened(value: Any) -> Any:
    """With every long text in it cut."""
    if isinstance(value, dict):
        return {key: shortened(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [shortened(inner) for inner in value]
    return f"{value[:TEXT_LIMIT]} [cut]" if isinstance(value, str) and value[TEXT_LIMIT:] else value
