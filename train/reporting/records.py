"""The records of a training run that count."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...core.journal import Journal
from ...core.runs import unfinished

Record = dict[str, Any]


def by_update(metrics: Iterable[Record]) -> list[Record]:
    """In order. An update that a resumed run did again counts once, as it was last done.

    A value that is null or not finite was not measured, so its key is left out.
    """
    latest = {record["update"]: record for record in metrics}
    return [
        {name: value for name, value in latest[update].items() if is_known(value)}
        for update in sorted(latest)
    ]


def is_known(value: object) -> bool:
    return math.isfinite(value) if isinstance(value, float) else value is not None


class Records:
    """Past a finished run's last update lies only an extension that was killed, which is ignored.

    A stopped run shows the updates after its last checkpoint too: they may say why it stopped.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        scopes = list(self.journal("scope"))
        if not scopes:
            raise unfinished(folder)
        self.scope = scopes[-1]
        self.metrics = by_update(self.counted("metrics"))
        # An attempt that ended with a choice has looked at the test tasks.
        self.earlier_ends = sorted(
            {each["updates"] for each in scopes if each["chosen"] is not None}
            - {self.scope["planned"]}
        )

    def journal(self, name: str) -> Journal:
        return Journal(self.folder / f"{name}.jsonl")

    def counted(self, name: str) -> Iterator[Record]:
        return (each for each in self.journal(name) if self.counts(each))

    def counts(self, record: Record) -> bool:
        return self.scope["stopped"] is not None or record["update"] <= self.scope["updates"]
