"""Where an episode stands, from the replies that the agent was shown (arXiv 2608.05219)."""

from collections.abc import Iterator, Sequence

from ...core.records import Step
from ..contract import Facts, Signature
from ..teaching import plain_summary
from .facts import read_facts
from .lexicon import OUTCOME_OF, Intent, read_intent

START = "the middle of the room"

_CANCELS = {"hot": "cold", "cold": "hot"}


def carried_out(steps: Sequence[Step]) -> Iterator[tuple[Intent, Facts]]:
    """Each action whose reply, in any wording, says that it was done."""
    for step in steps:
        intent, facts = read_intent(step.action), read_facts(step.observation, step.action)
        if facts.accepted and facts.slots.get("event", intent.verb) == intent.verb:
            yield intent, facts


def read_signature(steps: Sequence[Step]) -> Signature:
    """Return where the agent is, what it holds and what it has done to objects.

    Doors are left out. A reference lists only what it has moved, so other objects are free.
    """
    location, held = START, "nothing"
    placements: dict[str, str] = {}
    properties: set[tuple[str, str]] = set()
    used: set[str] = set()
    for (verb, item, target), _ in carried_out(steps):
        if verb == "go" and target:
            location = target
        elif verb == "take" and item:
            held = item
            placements.pop(item, None)
        elif verb == "place" and item and target:
            held, placements[item] = "nothing", target
        elif verb == "use" and item:
            used.add(item)
        elif verb in OUTCOME_OF and item:
            properties.discard((item, _CANCELS.get(OUTCOME_OF[verb], "")))
            properties.add((item, OUTCOME_OF[verb]))
    progress = (
        *(("placement", f"{item} in {place}") for item, place in placements.items()),
        *(("property", f"{item} is {condition}") for item, condition in properties),
        *(("used", device) for device in used),
    )
    return Signature((("inventory", held), ("location", location)), frozenset(progress))


def summarise(signature: Signature, path: Sequence[str]) -> str:
    """Describe an agent's state in one line.

    As in the paper: only the objects that the reference handles, and no devices.
    """
    tracked = tuple(f"{item} " for action in path if (item := read_intent(action).item))
    told = (
        (kind, fact)
        for kind, fact in signature.at_least
        if kind != "used" and str(fact).startswith(tracked)
    )
    return plain_summary(Signature(signature.exactly, frozenset(told)))
