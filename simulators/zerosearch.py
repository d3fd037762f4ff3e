"""ZeroSearch's twin (arXiv 2505.04588): a simulator that knows the answer writes the documents."""

from dataclasses import dataclass

from ..core.errors import InputError, whole_number
from ..core.hashing import stream
from ..core.records import Start, Step
from ..envs.contract import DocumentWriter
from ..envs.parts import Benchmark
from ..models.protocol import Message
from .replies import Malformed

MODE = "zerosearch"


@dataclass(frozen=True)
class ZeroSearch:
    """Prompts for a search's documents, which are noisy with chance `noise`."""

    writer: DocumentWriter
    noise: float

    def messages(self, start: Start, action: str, seed: int) -> tuple[Message, ...] | None:
        """Return a search's prompt, or None for an action that the ordinary prompt answers."""
        prompt = self.writer.prompt(start, action, stream("noise", seed).random() < self.noise)
        return None if prompt is None else (Message("user", prompt),)

    def read(self, action: str, reply: str) -> Step:
        """Read a reply as a search's documents.

        The simulator stands in for the search engine alone, so it cannot end the episode.
        """
        if not reply.strip():
            raise Malformed("it holds no documents")
        return Step(action, self.writer.wrap(reply.strip()))


def open_zerosearch(benchmark: Benchmark, noise: float | None, informed: bool) -> ZeroSearch:
    """Set ZeroSearch up, or raise `InputError` if this twin cannot use it."""
    open_writer = benchmark.parts.briefing.document_writer
    if open_writer is None:
        raise InputError(f"mode={MODE} writes search results, and {benchmark.name} has none.")
    if not informed:
        raise InputError(f"mode={MODE} tells the simulator the answer, so it cannot be blind.")
    return ZeroSearch(open_writer(), float(noise or 0))


def chance(name: str, value: object) -> float:
    """Return `value` if it is a probability, and otherwise raise `InputError`."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return value


def noise_at(update: int, updates: int, first: float = 0.0, last: float = 0.5) -> float:
    """Return ZeroSearch's chance of noisy documents at one update of training.

    Args:
        update: How many updates have been made.
        updates: How many it takes to reach `last`. The chance then stays there.
        first: The chance at the start.
        last: The chance at the end.

    Returns:
        first + (4^(update / updates) - 1) / 3 * (last - first).

    Example:
        >>> noise_at(100, 100)
        0.5
    """
    progress = min(whole_number("update", update, 0) / whole_number("updates", updates, 1), 1)
    return chance("first", first) + (4**progress - 1) / 3 * (chance("last", last) - first)
