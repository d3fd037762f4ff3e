"""Keeps the replayed steps, and learns a guard from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ...core.records import Step
from ...envs.native import NativeEnv
from ...simulators.guard.rules import Guard, Rule, Situation, Wording
from ...simulators.guard.sight import TESTS, Past
from ...simulators.guard.words import command
from .replaying import Mark, Replay, as_step
from .search import Found, Marked, find_rules
from .wordings import Refusal, commonest, explanations

MOST_WORDINGS = 8


class _Sample(NamedTuple):
    past: Past
    twin: Step
    native: Step
    mark: Mark
    wordings: tuple[Wording, ...]  # those that explain native's reply, if it is a refusal
    has_chance: bool


class Evidence:
    """All the replays of one twin. The guard depends on them alone, in their order."""

    def __init__(self, native: NativeEnv) -> None:
        benchmark = native.benchmark
        translation = benchmark.parts.engine.translation
        self.replays: list[Replay] = []
        self._limit = native.max_steps
        self._gives_text = not translation or translation.gives_text
        self._fixed = (Wording(benchmark.refusal, "nothing"),) if benchmark.refusal else ()
        self._explained: list[tuple[Wording, ...]] = []  # for each step
        self._reader = Guard(wordings=self._fixed)
        self._forget()

    def _forget(self) -> None:
        self._samples: list[_Sample] = []
        self._episodes: list[int] = []
        self._columns: defaultdict[tuple[str, tuple[str, ...]], int] = defaultdict(int)

    def add(self, replays: Iterable[Replay]) -> None:
        for replay in replays:
            self.replays.append(replay)
            self._explained += self._explain(replay)
        known = tuple(commonest(filter(None, self._explained), MOST_WORDINGS, least=2))
        known += tuple(each for each in self._fixed if each not in known)
        if set(known) != set(self._reader.wordings):  # which steps looked refused has changed
            self._forget()
        self._reader = Guard(wordings=known)
        for replay in self.replays[len(self._episodes) :]:
            self._read(replay)

    def is_explained_by(self, guard: Guard, since: int) -> bool:
        """Return whether a guard answers just the faulty steps of the replays from `since` on."""
        first = sum(len(each["steps"]) for each in self.replays[:since])
        return set(guard.wordings) == set(self._reader.wordings) and all(
            bool(guard.answer(each.past, each.twin)) == (each.mark != "sound")
            for each in self._samples[first:]
            if each.mark != "idle"
        )

    def learn(self) -> Guard:
        """Return the guard that the replays support. It has no rules if they show no pattern."""
        marks, wins = self._marks(), self._where(each.native.success for each in self._samples)
        sound = marks["sound"] | marks["overpaid"]
        verbs = (steps for (test, _), steps in self._columns.items() if test == "verb")
        moves = sound & ~self._columns.get(("unchanged", ()), 0)
        kinds = [kind for each in (wins, *verbs) if (kind := each & moves)]
        refusing = Marked(marks["lenient"], sound, kinds, self._episodes)
        rules = [self._refusing(each, refusing) for each in find_rules(self._columns, refusing)]
        # Only a step that pays more than the usual is spoilt when its reward is cut to that.
        usual = self._usual_reward(marks["overpaid"])
        paid = marks["sound"] & self._where(each.twin.reward > usual for each in self._samples)
        cutting = Marked(marks["overpaid"], paid, [wins & paid], self._episodes)
        for found in find_rules(self._columns, cutting):
            reward = self._usual_reward(found.steps & cutting.faults)
            rules.append(Rule(found.conditions, None, reward))
        guard = replace(self._reader, rules=tuple(rules))
        false = {Situation.of(each.past, each.twin) for each in self._among(marks["lenient"])}
        real = dict.fromkeys(
            Situation.of(each.past, each.twin)
            for each in self._among(wins & refusing.sound)
            if each.twin.success and (answer := guard.answer(each.past, each.twin))
            if not answer[0].only_cuts
        )
        return self.counted(replace(guard, real_wins=tuple(e for e in real if e not in false)))

    def twin_wins(self) -> set[Situation]:
        """Return where a win of the twin's has been compared with native."""
        return {Situation.of(each.past, each.twin) for each in self._samples if each.twin.success}

    def counted(self, guard: Guard) -> Guard:
        """Return a guard with each rule's faults and spoilt steps counted over all replays."""
        marks, rules, taken = self._marks(), [], 0
        for rule in guard.rules:
            steps = sum(self._episodes) & ~taken
            for each in rule.conditions:
                met = self._columns.get((each.test, each.value), 0)
                steps &= met if each.holds else ~met
            taken |= 0 if rule.only_cuts else steps
            faults = steps & marks["overpaid" if rule.only_cuts else "lenient"]
            sound = self._among(steps & (marks["sound"] | marks["overpaid"]) & ~faults)
            answers = (guard.answer(each.past, each.twin) for each in sound)
            spoilt = sum(answer is not None and answer[0] is rule for answer in answers)
            rules.append(replace(rule, faults=faults.bit_count(), sound=spoilt))
        return replace(guard, rules=tuple(rules))

    def tally(self, guard: Guard) -> dict[str, int]:
        """Return what was replayed, how many faults favoured the agent, and how many are left."""
        marks = self._marks()
        faults = (marks["lenient"] | marks["overpaid"]).bit_count()
        return {
            "native_episodes": len(self.replays),
            "native_steps": sum(each["native_steps"] for each in self.replays),
            "compared_steps": len(self._samples),
            "lenient_faults": faults,
            "faults_left": faults - sum(rule.faults for rule in guard.rules),
        }

    def _explain(self, replay: Replay) -> Iterator[tuple[Wording, ...]]:
        shown = replay["opening"]
        for step in replay["steps"]:
            refusal = Refusal(shown, step["action"], step["native"][0])
            yield tuple(explanations(refusal)) if step["refused"] and self._gives_text else ()
            shown = refusal.text

    def _read(self, replay: Replay) -> None:
        past, first = Past(replay["opening"], self._limit), len(self._samples)
        columns: defaultdict[tuple[str, tuple[str, ...]], int] = defaultdict(int)
        for number, step in enumerate(replay["steps"]):
            twin, native = (as_step(step["action"], step[side]) for side in ("twin", "native"))
            for name, test in TESTS.items():
                for value in test.values(past, twin):
                    columns[name, value] |= 1 << number
            wordings = self._explained[first + number]
            sample = _Sample(past, twin, native, step["mark"], wordings, replay["has_chance"])
            self._samples.append(sample)
            shown = as_step(step["action"], step["shown"] or step["twin"])
            past = self._reader.after(past, shown)
        for key, steps in columns.items():
            self._columns[key] |= steps << first
        self._episodes.append(((1 << len(replay["steps"])) - 1) << first)

    def _marks(self) -> dict[Mark, int]:
        """Where native has chance, a reply that it has given itself is luck, and no fault."""
        lucky = [each for each in self._samples if each.has_chance]
        given = {(each.past.shown, each.native) for each in lucky}
        marks: dict[Mark, int] = {"lenient": 0, "overpaid": 0, "sound": 0, "idle": 0}
        for number, each in enumerate(self._samples):
            is_luck = each.has_chance and (each.past.shown, each.twin) in given
            marks["sound" if is_luck and each.mark != "idle" else each.mark] |= 1 << number
        return marks

    def _refusing(self, found: Found, marked: Marked) -> Rule:
        """Word a refusal as native words those of this kind, of its verbs, or of any step.

        Where native ends the episode, so does the rule. A refusal would make a fatal step harmless.
        """
        faults = list(self._among(found.steps & marked.faults))
        reward = min(self._usual_reward(found.steps & marked.faults), 0.0)
        if 2 * sum(each.native.terminated for each in faults) > len(faults):
            return Rule(found.conditions, None, reward, ends=True)
        verbs = {command(each.twin.action).verb for each in faults}
        alike = [each for each in self._samples if command(each.twin.action).verb in verbs]
        learnt = [
            wording
            for samples, least in ((faults, 2), (alike, 2), (self._samples, 2), (faults, 1))
            for wording in commonest((each.wordings for each in samples), 1, least)
        ]
        return Rule(found.conditions, (*self._fixed, *learnt, Wording())[0], reward)

    def _usual_reward(self, steps: int) -> float:
        rewards = Counter(each.native.reward for each in self._among(steps))
        return rewards.most_common(1)[0][0] if rewards else 0.0

    def _among(self, steps: int) -> Iterator[_Sample]:
        bits = reversed(f"{steps:b}")
        return (each for each, bit in zip(self._samples, bits, strict=False) if bit == "1")

    @staticmethod
    def _where(holds: Iterable[bool]) -> int:
        return sum(1 << number for number, each in enumerate(holds) if each)
