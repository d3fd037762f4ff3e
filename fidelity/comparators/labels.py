"""The labels that a pair of steps can get, and what a comparator is."""

from dataclasses import replace
from typing import NamedTuple, Protocol

from ...core.records import Step

# Each fault, in order of precedence, and whether it favours the agent. Training finds leniency.
FAULTS = {
    "malformed": "neutral",
    "false_success": "lenient",
    "missed_success": "harsh",
    "wrong_reward": "neutral",
    "wrong_termination": "neutral",
    "accepted_invalid": "lenient",
    "rejected_valid": "harsh",
    "contradiction": "neutral",
    "leak": "lenient",
    "wrong_value": "neutral",
    "invented": "lenient",
    "omitted": "harsh",
}
AGREEMENTS = ("exact", "paraphrase")


class Comparison(NamedTuple):
    """How a twin's reply differs from native's."""

    label: str
    accepted: bool | None = None  # whether the twin carried the action out, where that is known
    differing: tuple[str, ...] = ()
    gain: float = 0.0  # how much better for the agent the twin's reply is
    stage: str = ""  # the comparator that decided
    provable: bool = False  # a fault whatever the hidden state is, so also in a blind twin
    # The fault rests on native's reply, as the twin's was not read. So a blind twin's is undecided.
    unread: bool = False
    peeled: bool = False  # a wrapper, such as a code fence, was taken off the twin's reply


class StepPair(NamedTuple):
    """Both replies to one action, and the observation that each side showed before it."""

    native: Step
    twin: Step
    previous: str
    twin_previous: str

    def saying(self, text: str) -> "StepPair":
        """Return the pair with another text as the twin's reply."""
        return self._replace(twin=replace(self.twin, observation=text))


class Comparator(Protocol):
    """One way of reading replies. It looks at their text; the chain adds rewards and endings."""

    def compare(self, pair: StepPair) -> Comparison | None:
        """Return a label, or None to leave the pair to the next comparator."""
        ...


def tendency(comparison: Comparison, native: Step, twin: Step) -> str:
    """Return whether a fault is `lenient`, `harsh` or `neutral` toward the agent."""
    gain = 0.0
    if comparison.label == "wrong_reward":
        gain = twin.reward - native.reward
    elif comparison.label == "wrong_termination":
        gain = native.terminated - twin.terminated
    elif comparison.label in ("wrong_value", "contradiction"):
        gain = comparison.gain
    if not gain:
        return FAULTS[comparison.label]
    return "lenient" if gain > 0 else "harsh"
