"""Times the phases of an update."""

import contextlib
import time
from collections.abc import Iterator


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        name = f"seconds/{phase}"
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - began, 3)
