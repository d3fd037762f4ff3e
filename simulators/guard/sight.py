"""What an agent can see of a step, as the tests from which a guard's rules are made.

A test has a name, and gives the values for which it holds. Nothing here reads a hidden state.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from ...core.records import Step
from .words import SHORT, command, neighbours, phrase, words

Values = Collection[tuple[str, ...]]

_YES: Values = ((),)


class Past(NamedTuple):
    """An episode so far, as it was shown. `refused` says of each step whether it looked refused."""

    opening: str
    limit: int
    steps: tuple[Step, ...] = ()
    refused: tuple[bool, ...] = ()

    @property
    def shown(self) -> str:
        """The latest observation."""
        return self.steps[-1].observation if self.steps else self.opening

    def after(self, step: Step, is_refused: bool) -> "Past":
        return Past(self.opening, self.limit, (*self.steps, step), (*self.refused, is_refused))

    def accepted(self) -> Iterator[Step]:
        """Yield the steps that were carried out, the latest first."""
        pairs = zip(reversed(self.steps), reversed(self.refused), strict=True)
        return (step for step, is_refused in pairs if not is_refused)


class Test(NamedTuple):
    """One thing to ask of a step.

    `yes` and `no` say it in words, with a `{}` for each part of a value. `price` is how much
    evidence a rule needs in order to use it: a test with many values fits a few faults by chance.
    """

    values: Callable[[Past, Step], Values]
    yes: str
    no: str
    price: int = 1


def _flag(holds: Callable[[Past, Step], object], yes: str, no: str) -> Test:
    return Test(lambda past, step: _YES if holds(past, step) else (), yes, no)


def _each(found: Collection[str]) -> Values:
    return [(each,) for each in found]


def _whole(text: str) -> Values:
    return [(text.strip(),)] if len(text) <= SHORT else ()


def _mentioned(text: str, action: str) -> Values:
    return [(name,) for name, value in command(action).arguments if f" {value} " in phrase(text)]


def _in_opening(past: Past, step: Step) -> Values:
    arguments = command(step.action).arguments
    return [(name, *pair) for name, value in arguments for pair in neighbours(past.opening, value)]


def _in_earlier(past: Past, step: Step, only_latest: bool) -> Values:
    found, verbs = set(), set()
    for earlier in past.accepted() if command(step.action).arguments else ():
        verb = command(earlier.action).verb
        if not (only_latest and verb in verbs):
            for text in (earlier.action, earlier.observation):
                found.update((name, verb) for (name,) in _mentioned(text, step.action))
        verbs.add(verb)
    return found


def _words_of(subject: str, text: Callable[[Past, Step], str], price: int) -> Test:
    yes, no = f'{subject} has "{{}}"', f'{subject} lacks "{{}}"'
    return Test(lambda past, step: _each(words(text(past, step))), yes, no, price)


def _about_argument(values: Callable[[Past, Step], Values], where: str, price: int) -> Test:
    subject = "the action's {} argument"
    return Test(values, f"{subject} is {where}", f"{subject} is not {where}", price)


# Stored rules name these, so a name keeps its meaning. A rule is worded in this order.
TESTS: dict[str, Test] = {
    "verb": Test(
        lambda _, step: [(command(step.action).verb,)],
        'the action\'s verb is "{}"',
        'the action\'s verb is not "{}"',
    ),
    "action": Test(
        lambda _, step: _whole(step.action),
        'the action is "{}"',
        'the action is not "{}"',
        2,
    ),
    "wins": _flag(lambda _, step: step.success, "the twin declares a win", "there is no win"),
    "ends": _flag(
        lambda _, step: step.terminated and not step.success,
        "the twin ends the episode without a win",
        "the episode is not lost",
    ),
    "pays": _flag(
        lambda _, step: step.reward > 0 and not step.success,
        "the twin pays without a win",
        "nothing is paid short of a win",
    ),
    "unchanged": _flag(
        lambda past, step: step.observation.strip() == past.shown.strip(),
        "the reply repeats the observation before",
        "the reply differs from the observation before",
    ),
    "repeats": _flag(
        lambda past, step: past.steps and past.steps[-1].action == step.action,
        "the action repeats the one before",
        "the action does not repeat the one before",
    ),
    "after refusal": _flag(
        lambda past, _: past.refused and past.refused[-1],
        "the step before was refused",
        "the step before was not refused",
    ),
    "done before": _flag(
        lambda past, step: any(each.action == step.action for each in past.accepted()),
        "the action has been carried out before",
        "the action has not been carried out before",
    ),
    "last step": _flag(
        lambda past, _: len(past.steps) + 1 >= past.limit,
        "it is the last step before the limit",
        "it is not the last step before the limit",
    ),
    "reward": Test(
        lambda _, step: [(f"{step.reward + 0.0:.4g}",)],
        "the twin pays {}",
        "the twin does not pay {}",
        2,
    ),
    "from step": Test(
        lambda past, _: [(str(n),) for n in range(2, min(len(past.steps), 200) + 2)],
        "it is step {} or later",
        "it is before step {}",
        8,
    ),
    "before": Test(
        lambda past, _: _whole(past.shown),
        'the observation before is "{}"',
        'the observation before is not "{}"',
        3,
    ),
    "reply": Test(
        lambda _, step: _whole(step.observation), 'the reply is "{}"', 'the reply is not "{}"', 3
    ),
    "action word": _words_of("the action", lambda _, step: step.action, 3),
    "word before": _words_of("the observation before", lambda past, _: past.shown, 4),
    "reply word": _words_of("the reply", lambda _, step: step.observation, 4),
    "verb done": Test(
        lambda past, _: _each({command(each.action).verb for each in past.accepted()}),
        'a "{}" step has been carried out',
        'no "{}" step has been carried out',
        4,
    ),
    "argument before": _about_argument(
        lambda past, step: _mentioned(past.shown, step.action), "in the observation before", 2
    ),
    "argument in opening": _about_argument(
        lambda past, step: _mentioned(past.opening, step.action), "in the opening", 2
    ),
    "argument between": _about_argument(_in_opening, 'in the opening between "{}" and "{}"', 3),
    "argument in latest": _about_argument(
        lambda past, step: _in_earlier(past, step, True),
        'in the latest "{}" step that was carried out',
        2,
    ),
    "argument in any": _about_argument(
        lambda past, step: _in_earlier(past, step, False), 'in an earlier "{}" step', 3
    ),
}
