"""A guard as plain data: its rules, and the ways in which native words a refusal."""

import functools
from dataclasses import dataclass, replace
from typing import Literal

from ...core.records import Step
from .sight import TESTS, Past


@dataclass(frozen=True)
class Condition:
    """One of `TESTS` with one of its values, which must hold or must not."""

    test: str
    value: tuple[str, ...] = ()
    holds: bool = True

    def __post_init__(self) -> None:
        if self.test not in TESTS or TESTS[self.test].yes.count("{}") != len(self.value):
            raise ValueError(f"{self.test!r:.60} with {len(self.value)} values is no known test")

    def is_met(self, past: Past, step: Step) -> bool:
        return (self.value in TESTS[self.test].values(past, step)) == self.holds

    def __str__(self) -> str:
        test = TESTS[self.test]
        return (test.yes if self.holds else test.no).format(*map(_on_one_line, self.value))


@dataclass(frozen=True)
class Wording:
    """A refusal's text: `before`, then what it quotes, then `after`.

    It quotes nothing, the observation before, or the action without `skips` words at each end.
    """

    before: str = ""
    quotes: Literal["nothing", "observation", "action"] = "observation"
    after: str = ""
    skips: tuple[int, int] = (0, 0)

    def write(self, shown: str, action: str) -> str:
        quoted = ""
        if self.quotes == "observation":  # which may be such a refusal itself
            quoted = shown.removeprefix(self.before).removesuffix(self.after).strip()
        elif self.quotes == "action":
            parts = action.split()
            quoted = " ".join(parts[self.skips[0] : len(parts) - self.skips[1]])
        return f"{self.before}{quoted}{self.after}"

    @property
    def only_repeats(self) -> bool:
        return self.quotes == "observation" and not (self.before + self.after).strip()

    def __str__(self) -> str:
        if self.only_repeats:
            return "the observation before"
        quoted = {"nothing": "", "observation": "<the observation before>", "action": "<...>"}
        return f'"{_on_one_line(f"{self.before}{quoted[self.quotes]}{self.after}".strip())}"'


@dataclass(frozen=True)
class Rule:
    """A kind of step to distrust, and what to answer.

    With a `wording` it refuses. Without one the twin's text stands, its reward is cut to `reward`,
    and if the rule `ends`, the episode is lost there. `faults` counts the replayed steps of this
    kind that favoured the agent, and `sound` those that the rule spoils.
    """

    conditions: tuple[Condition, ...]
    wording: Wording | None
    reward: float = 0.0
    ends: bool = False
    faults: int = 0
    sound: int = 0

    def covers(self, past: Past, step: Step) -> bool:
        for each in self.conditions:  # noqa: SIM110 (a loop is faster, and every step comes here)
            if not each.is_met(past, step):
                return False
        return True

    @property
    def only_cuts(self) -> bool:
        """Whether it changes nothing but the reward."""
        return self.wording is None and not self.ends

    def __str__(self) -> str:
        when = ", and ".join(map(str, self.conditions)) or "any step is taken"
        if self.ends:
            return f"When {when}: end the episode without a win, and pay {min(self.reward, 0):g}."
        if self.wording is None:
            return f"When {when}: keep the step, and pay at most {self.reward:g}."
        return f"When {when}: refuse with {self.wording}, and pay {min(self.reward, 0):g}."


@dataclass(frozen=True)
class Situation:
    """An action, and the observation before it."""

    shown: str
    action: str

    @classmethod
    def of(cls, past: Past, step: Step) -> "Situation":
        return cls(past.shown.strip(), step.action)


@dataclass(frozen=True)
class Guard:
    """Rules, of which the first that objects to a step decides.

    `wordings` are native's refusals. `real_wins` are the exceptions: a rule covers them, but native
    won there whenever it was asked.
    """

    rules: tuple[Rule, ...] = ()
    wordings: tuple[Wording, ...] = ()
    real_wins: tuple[Situation, ...] = ()

    def explain(self) -> list[str]:
        """Return a sentence for each rule, and for each exception."""
        return [str(rule) for rule in self.rules] + [
            f'A win by "{_on_one_line(each.action):.200}" stands where the observation before is '
            f'"{_on_one_line(each.shown):.200}".'
            for each in self.real_wins
        ]

    def looks_refused(self, past: Past, step: Step) -> bool:
        """Return whether a reply repeats the observation before, or is worded as a refusal."""
        text, shown = step.observation.strip(), past.shown
        if text == shown.strip():
            return True
        others = self._own_words
        return bool(others) and any(text == e.write(shown, step.action).strip() for e in others)

    @functools.cached_property
    def _own_words(self) -> list[Wording]:
        return [each for each in self.wordings if not each.only_repeats]

    def after(self, past: Past, step: Step) -> Past:
        return past.after(step, self.looks_refused(past, step))

    def answer(self, past: Past, step: Step) -> tuple[Rule, Step] | None:
        """Return the rule that objects to a twin's step and its answer, or None if it stands."""
        for rule in self.rules:
            if not rule.covers(past, step):
                continue
            if rule.only_cuts:
                if step.reward > rule.reward:
                    return rule, replace(step, reward=rule.reward)
                continue
            if step.success and Situation.of(past, step) in self.real_wins:
                continue
            reward = min(rule.reward, step.reward, 0.0)
            if rule.ends or rule.wording is None:
                lost = replace(step, reward=reward, terminated=True, success=False)
                return None if lost == step else (rule, lost)
            if step.reward <= reward and not step.terminated and self.looks_refused(past, step):
                return None  # the twin's own refusal may give a better reason
            return rule, Step(step.action, rule.wording.write(past.shown, step.action), reward)
        return None


def _on_one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)
