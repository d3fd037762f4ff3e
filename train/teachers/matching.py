"""Finds where on a reference an agent stands (arXiv 2608.05219), from what it was shown."""

from collections.abc import Sequence

from ...core.records import Start, Step
from ...envs.continuations import Continuation, is_listed, same_text
from ...envs.contract import Signature
from .references import Reference


def compatible_positions(
    reference: Reference, signature: Signature, start: Start, steps: Sequence[Step]
) -> list[int]:
    """Each position whose state the agent's supports, and whose action it can take."""
    return [
        index
        for index, position in enumerate(reference.positions)
        if position.signature.supports(signature) and _is_grounded(reference, index, start, steps)
    ]


def by_state(
    reference: Reference, signature: Signature, start: Start, steps: Sequence[Step]
) -> Continuation | None:
    """From the latest compatible position."""
    fitting = compatible_positions(reference, signature, start, steps)
    return Continuation.along(reference.actions[fitting[-1] :]) if fitting else None


def by_history(reference: Reference, start: Start, steps: Sequence[Step]) -> Continuation | None:
    """The control: the agent's actions so far are the reference's first ones."""
    done, actions = len(steps), reference.actions
    pairs = zip(steps, actions, strict=False)
    if done >= len(actions) or any(same_text(step.action) != same_text(a) for step, a in pairs):
        return None
    is_grounded = _is_grounded(reference, done, start, steps)
    return Continuation.along(actions[done:]) if is_grounded else None


def _is_grounded(reference: Reference, index: int, start: Start, steps: Sequence[Step]) -> bool:
    positions, admissible = reference.positions, (steps[-1] if steps else start).admissible
    if admissible and positions[index].listed:
        return is_listed(positions[index].action, admissible)
    # No list can tell. A signature misses some actions, such as opening a door, and the latest
    # match would skip them. So the agent must have taken the one that led here.
    if index and positions[index - 1].signature == positions[index].signature:
        return is_listed(positions[index - 1].action, [step.action for step in steps])
    return True
