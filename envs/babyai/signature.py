"""Where an episode stands. A step is slow to follow, and turns are asked about in order."""

import threading

from ...core.records import Start, Step
from ..contract import Signature
from .game import Style
from .ledger import BabyAIConstraints

_latest = threading.local()


def read_signature(start: Start, steps: tuple[Step, ...], style: Style) -> Signature:
    """Goes on from this thread's latest ledger, if `steps` continue that one's."""
    opening, done, ledger = vars(_latest).pop("fold", (None, (), None))
    if ledger is None or opening != (start, style) or steps[: len(done)] != done:
        done, ledger = (), BabyAIConstraints(start, style)
    for step in steps[len(done) :]:
        ledger.record(step)
    _latest.fold = (start, style), steps, ledger
    return ledger.signature()
