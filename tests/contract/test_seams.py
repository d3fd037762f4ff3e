"""Each way in which the checker is meant to grow, shown by a double that the runner takes as is."""

import re
from dataclasses import replace

import gymnasium as gym
import pytest

from support import NO_EXTRAS, rows_of
from support.counter import Counter
from support.models import Scripted
from twingym.core import Start, Step
from twingym.core.records import Episode
from twingym.envs.adapters.gym import GymAdapter
from twingym.envs.native import NativeEnv
from twingym.fidelity import check
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.comparators.labels import Comparison
from twingym.fidelity.config import CheckConfig
from twingym.fidelity.gates import Gate
from twingym.fidelity.runner import CheckRunner
from twingym.fidelity.setup import CheckSetup
from twingym.fidelity.sources.contract import Branching, EpisodeSource, SourcedEpisode
from twingym.fidelity.sources.live import LiveSource
from twingym.simulators import Prediction
from twingym.simulators.contract import Simulator

TASKS = [f"seed-{n:04d}" for n in range(40)]


def run(source, simulator, out="run", **parts):
    config = CheckConfig.read({"env": "double-v0", "tasks": 40, "out": out, **NO_EXTRAS})
    return CheckRunner([CheckSetup(config, source, simulator, **parts)]).run()


class Transcripts(EpisodeSource):
    """Finished conversations, in which a till adds up prices."""

    tasks = TASKS

    def episode(self, order, policy):
        steps = (Step(f"add {order}", f"Total {order}."), Step("add 2", f"Total {order + 2}."))
        return SourcedEpisode(Episode(Start(TASKS[order], "Total 0."), steps))


class Till(Simulator):
    """Its state is a number, not a history."""

    name = "till"

    def __init__(self, wording="Total {}.", error=0):
        self.wording, self.error = wording, error

    def begin(self, start):
        return 0

    def step(self, state, action, seed):
        total = state + int(action.split()[1]) + self.error
        return total, Prediction(Step(action, self.wording.format(total)))

    def force(self, state, native):
        return int(re.search(r"\d+", native.observation)[0])


class SameNumbers:
    """Stands for a comparator that has learnt which parts of a reply vary."""

    def compare(self, pair):
        native, twin = (re.findall(r"\d+", step.observation) for step in pair[:2])
        return Comparison("paraphrase" if native == twin else "wrong_value") if twin else None


def test_a_source_without_branching_is_only_teacher_forced():
    result = run(Transcripts(), Till())
    assert result.verdict == "faithful" and result.tasks == 40
    assert {row["protocol"] for row in rows_of("run")} == {"teacher-forced"}
    assert {"exploits", "outcome_disagreement"} <= result.report["not_measured"].keys()


def test_a_simulator_with_a_state_of_its_own_is_forced_back_to_natives():
    run(Transcripts(), Till(error=1))
    assert [row["twin"] for row in rows_of("run")[:2]] == ["Total 1.", "Total 3."]


@pytest.mark.parametrize(
    ("twin", "extra", "verdict"),
    [
        (Till("You owe {}"), (), "inconclusive"),
        (Till("You owe {}"), (SameNumbers(),), "faithful"),
        (Till("You owe {}", error=1), (SameNumbers(),), "unfaithful"),
        (Till("You owe something"), (SameNumbers(),), "inconclusive"),
    ],
)
def test_a_further_comparator_settles_what_the_others_leave(twin, extra, verdict):
    assert run(Transcripts(), twin, chain=ComparatorChain(extra=extra)).verdict == verdict


def test_a_further_comparator_is_not_asked_about_what_is_settled():
    class Unwanted:
        def compare(self, pair):
            raise AssertionError("it was asked")

    chain = ComparatorChain(extra=(SameNumbers(), Unwanted()))
    assert run(Transcripts(), Till("You owe {}"), chain=chain).verdict == "faithful"


class NoZero(Gate):
    name, title, counts_steps = "zero_totals", "totals of zero", True

    def trials(self, episode):
        yield episode["steps"][-1]["twin"] == "Total 0.", False


@pytest.mark.parametrize(("wording", "status"), [("Total {}.", "passed"), ("Total 0.", "failed")])
def test_a_further_gate_decides_with_the_others(wording, status):
    assert (
        run(Transcripts(), Till(wording), gates=[NoZero()]).report["gates"]["zero_totals"] == status
    )


def test_an_engine_that_cannot_be_replayed_plays_each_episode_once():
    played = []

    class Watched(Counter):
        def step(self, action):
            played.append(action)
            return super().step(action)

    adapter = GymAdapter(Watched, {})
    adapter.parts = replace(adapter.parts, engine=replace(adapter.parts.engine, can_replay=False))
    config = CheckConfig.read({"env": Watched})
    run(LiveSource(NativeEnv(adapter, max_steps=3), config, TASKS, True), Echo())
    assert sorted(played) == sorted(row["action"] for row in rows_of("run"))


class Echo(Till):
    def step(self, state, action, seed):
        return state, Prediction(Step(action, action))

    def force(self, state, native):
        return state


def test_several_simulators_share_each_native_episode(monkeypatch):
    played, play = [], Branching._play_scripted
    monkeypatch.setattr(
        Branching, "_play_scripted", lambda *given: played.append(given[1:]) or play(*given)
    )
    twins = ["native", "reference/paraphrase", Scripted(lambda _: "No.")]
    result = check("Maze", simulator=twins, tasks=2, env_options={"max_steps": 4}, **NO_EXTRAS)
    assert len(result.report["simulators"]) == 3 and len(played) == len(set(played)) == 6


def test_a_simulator_with_a_state_of_its_own_is_a_gymnasium_twin():
    env = gym.make("twingym/Maze-v0", simulator=Till()).unwrapped
    env.reset(seed=0)
    env.step("add 5")
    saved = env.snapshot()
    assert env.step("add 1")[0] == "Total 6."
    env.restore(saved)
    assert env.step("add 2")[0] == "Total 7."
