"""What a blind twin has been shown: the schemas, which rule out some calls whatever the answer."""

from ...core.records import Step
from ...core.replies.calls import read_calls
from ..contract import Constraints
from ..verdicts import verdict_violation
from .case import Case, Schema
from .matching import schema_fault


class ToolCallConstraints(Constraints):
    """The verdicts that the offered schemas rule out."""

    def __init__(self, functions: tuple[Schema, ...]) -> None:
        self._offered = Case("", "", functions, ())
        self._over = False

    def violation(self, step: Step) -> str | None:
        if self._over:
            return None
        calls = read_calls(step.action, self._offered.functions)
        hopeless = schema_fault(self._offered, calls)
        return verdict_violation(step, False if hopeless else None)

    def record(self, step: Step) -> None:
        self._over = True
