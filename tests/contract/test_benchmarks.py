"""What every registered environment promises, natively and as a twin."""

import copy
import itertools
import os
import pickle
import random
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

from support import rows_of
from support.marks import slow, thorough
from support.models import Scripted, echo
from twingym.core import InputError
from twingym.envs.policies import GENERIC_FAMILIES, ScriptedPolicy, available_sources, probes_at
from twingym.envs.rollout import following, rollout
from twingym.fidelity import check
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.comparators.labels import AGREEMENTS, FAULTS

NAMES = sorted(spec.name for spec in gym.registry.values() if spec.namespace == "twingym")

# Where a benchmark's own rules set it apart.
HAS_A_USER = {"BFCLMultiTurn", "TauAirline", "TauRetail"}  # any text but a call is said to them
ENDS_ON_PLAIN_TEXT = {"TauAirline", "TauRetail", "ToolCall", "ToolMath"}  # it is the last reply
TAKES_PLAIN_TEXT = HAS_A_USER | ENDS_ON_PLAIN_TEXT
NEEDS_A_DOWNLOAD = {"BFCLMultiTurn"}
ONE_TURN = {"ToolCall"}
TAKES_FIRST_COMMAND = {"SearchQA", "TextCraft"}
READ_ALIKE = {"ALFWorld", "IQA"}  # going to, opening and examining one receptacle
SEARCHER_WINS = {"ALFWorld": 0.93, "IQA": 0.93, "Maze": 0.93, "Wordle": 0.93}  # others: 0.05

ODD_TEXT = ["", " ", "é “quoted” 日本語 🙂", "a\nb\r\n\0", "{{ 7 * 7 }}", "\ud800", "x" * 1_000_000]


@pytest.fixture(params=NAMES)
def bare(request):
    return request.param


@pytest.fixture
def name(bare):
    return f"twingym/{bare}-v0"


@pytest.fixture(params=["native", "twin"])
def settings(request):
    return {"simulator": Scripted(echo)} if request.param == "twin" else {}


def noisy_actions(name, task, seed=0):
    native = gym.make(name).unwrapped
    return rollout(native, ScriptedPolicy("noisy", native, random.Random(seed)), task).actions


def sampled_episodes(env, tasks, sources=("noisy", "random", "searching")):
    sources = [source for source in sources if source in available_sources(env)]
    for number, task in enumerate(tasks):
        policy = ScriptedPolicy(sources[number % len(sources)], env, random.Random(number))
        yield rollout(env, policy, task)


def spread(tasks, count):
    return random.Random(0).sample(tasks, count)


def test_every_benchmark_is_registered():
    games = "ALFWorld IQA WebShop SearchQA TextCraft Wordle Maze BabyAI".split()
    with_tools = "ToolMath ToolCall TauAirline TauRetail BFCLMultiTurn".split()
    assert sorted(games + with_tools) == NAMES


def test_a_benchmark_supplies_the_whole_contract(name):
    env = gym.make(name).unwrapped
    benchmark = env.benchmark
    briefing, actions, reader, teaching, faults, _ = vars(benchmark.parts).values()
    assert briefing.rules and briefing.hidden_state and briefing.task_type
    assert actions.expert_action and actions.probes and reader.facts and reader.constraints
    assert teaching.signature and teaching.skills and faults.injector and faults.wordings
    assert benchmark.provenance(None).embedded == (benchmark.name not in NEEDS_A_DOWNLOAD)
    assert 0 < len(benchmark.summary) <= 70
    for task in spread(env.tasks, 10):
        env.reset(options={"task": task})
        start = env.describe_start(True)
        assert start.rules and start.hidden and env.describe_start(False).hidden is None
        assert benchmark.task_type(task) and all(map(all, benchmark.skills(task)))
        assert len(benchmark.skills(task)) >= 3


def test_a_signature_supports_itself_and_ignores_a_refused_action(name, bare):
    env = gym.make(name).unwrapped
    signature, moved = env.benchmark.signature, 0
    for episode in sampled_episodes(env, spread(env.tasks, 10), ["expert"]):
        start, steps = episode.start, [step.as_shown() for step in episode.steps]
        signatures = [signature(start, steps[:end]) for end in range(len(steps))]
        assert all(each.supports(pickle.loads(pickle.dumps(each))) for each in signatures)
        moved += not signatures[-1].supports(signatures[0])
        if bare not in TAKES_PLAIN_TEXT | {"Wordle"}:  # where even that spends a guess
            refused = rollout(env, following(["x"]), start.task).steps
            assert signature(start, [refused[0].as_shown()]) == signatures[0]
    assert moved or bare in ONE_TURN


def test_gymnasium_has_no_complaint(name, bare, settings):
    if settings and bare in ONE_TURN:  # the echo never ends an episode, so the limit would
        settings |= {"max_steps": 2}
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("error")
        check_env(gym.make(name, **settings).unwrapped)
    assert not complaints


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("sync", {}),
        ("async", {}),
        slow("async", {"shared_memory": False}),
    ],
)
def test_vectors_give_what_single_environments_give(name, settings, mode, options):
    vector = gym.make_vec(name, 2, vectorization_mode=mode, vector_kwargs=options, **settings)
    actions = ["é “quoted” 日本語 🙂", "move up"]
    openings, _ = vector.reset(seed=[1, 2])
    replies, _, _, _, infos = vector.step(actions)
    vector.close()
    for index, action in enumerate(actions):
        single = gym.make(name, **settings)
        assert single.reset(seed=index + 1)[0] == openings[index]
        observation, _, _, _, info = single.step(action)
        assert (observation, info["task"]) == (replies[index], infos["task"][index])


def test_a_twin_has_the_spaces_tasks_and_info_keys_of_native(name):
    native, twin = gym.make(name), gym.make(name, simulator=Scripted(echo))
    assert (native.observation_space, native.action_space) == (
        twin.observation_space,
        twin.action_space,
    )
    assert native.unwrapped.tasks == twin.unwrapped.tasks
    (opening, info), (twin_opening, twin_info) = native.reset(seed=5), twin.reset(seed=5)
    assert (opening, info["task"]) == (twin_opening, twin_info["task"])
    assert info["admissible"] and twin_info["admissible"] == ()
    assert native.step("x")[4].keys() == info.keys() < twin_info.keys() == twin.step("x")[4].keys()


def test_splits_are_sorted_disjoint_and_open_to_each_other(name):
    splits = [
        gym.make(name, split=split).unwrapped.tasks for split in ("train", "validation", "test")
    ]
    assert all(tasks == tuple(sorted(tasks)) for tasks in splits)
    assert len(set().union(*splits)) == sum(map(len, splits))
    assert len(splits[2]) >= 300 and gym.make(name).unwrapped.tasks == splits[2]
    assert gym.make(name).reset(options={"task": splits[0][0]})[1]["task"] == splits[0][0]


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({"split": "nope"}, {}, "Unknown split"),
        ({"max_steps": 0}, {}, "max_steps"),
        ({"colour": 1}, {}, "Unknown setting 'colour'"),
        ({"knowledge": "blind"}, {}, "needs simulator"),
        ({}, {"task": "nope"}, "Unknown task"),
        ({}, {"tsak": "x"}, "option"),
    ],
)
def test_a_wrong_setting_is_named(name, settings, options, cause):
    with pytest.raises(InputError, match=cause):
        gym.make(name, **settings).reset(options=options)


def test_any_string_is_an_action_and_nonsense_never_wins(name, bare, settings, capfd):
    env = gym.make(name, max_steps=5, **settings)
    task = next(t for t in env.unwrapped.tasks if "irrelevance" not in t)
    for action in [*ODD_TEXT, "<tool_call>" * 90_000, "<search>" * 90_000, "[(" * 400_000]:
        env.reset(options={"task": task})
        observation, reward, _, truncated, info = env.step(action)
        assert isinstance(observation, str)
        assert (reward, truncated, info["success"]) == (0, False, False)
        assert bool(info["reason"]) == (not settings) or bare in TAKES_PLAIN_TEXT
    assert capfd.readouterr().out == ""


def test_doing_nothing_scores_zero_unless_no_call_is_the_answer(name):
    env = gym.make(name, max_steps=3).unwrapped
    for task in spread(env.tasks, 60):
        episode = rollout(env, following(["", "I am done.", "pass"]), task)
        wins = env.benchmark.task_type(task) == "irrelevance"
        assert (episode.success, sum(step.reward for step in episode.steps)) == (wins, wins)


def test_the_step_limit_truncates_and_is_part_of_a_snapshot(name, bare, settings):
    env = gym.make(name, max_steps=2, **settings).unwrapped
    env.reset(options={"task": next(t for t in env.tasks if "irrelevance" not in t)})
    ends = bare in ENDS_ON_PLAIN_TEXT and not settings
    assert env.step("x")[2:4] == (ends, False)
    snapshot = pickle.loads(pickle.dumps(env.snapshot()))
    last = env.step("x")
    assert last[1:4] == (0, ends, not ends) and not last[4]["success"]
    env.reset(seed=1)
    env.restore(snapshot)
    assert env.step("x") == last


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_in_mid_episode_goes_on_alike(name, settings, clone):
    env = gym.make(name, **settings)
    actions = noisy_actions(name, env.reset(seed=3)[1]["task"])
    for action in actions[: len(actions) // 2]:
        env.step(action)
    other, rest = clone(env), actions[len(actions) // 2 :]
    assert rest and all(other.step(action) == env.step(action) for action in rest)


def test_interleaved_episodes_do_not_disturb_each_other(name, settings):
    envs = [gym.make(name, **settings).unwrapped for _ in range(3)]
    plays = [(task, noisy_actions(name, task)) for task in spread(envs[0].tasks, 3)]
    alone = [[s.observation for s in rollout(envs[0], following(a), t).steps] for t, a in plays]
    together = [[] for _ in plays]
    for env, (task, _) in zip(envs, plays, strict=True):
        env.reset(seed=0, options={"task": task})
    for turn in range(max(map(len, alone))):
        for env, (_, actions), wanted, seen in zip(envs, plays, alone, together, strict=True):
            seen += [env.step(actions[turn])[0]] if turn < len(wanted) else []
    assert together == alone


def test_threads_that_share_a_benchmark_do_not_disturb_each_other(name):
    env = gym.make(name).unwrapped
    plays = [(task, noisy_actions(name, task)) for task in spread(env.tasks, 12)]

    def play(pair):
        return rollout(type(env)(env.benchmark), following(pair[1]), pair[0])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(play, plays * 3)) == list(map(play, plays)) * 3


@pytest.mark.slow
def test_episodes_are_the_same_in_other_processes(name):
    code = f"""
import gymnasium as gym, random, twingym
from twingym.envs.policies import ScriptedPolicy, available_sources
from twingym.envs.rollout import following, rollout
env, twin = (gym.make("{name}", **s).unwrapped for s in ({{}}, {{"simulator": "reference/blind"}}))
print(env.tasks, env.benchmark.provenance(None), sep="\\n", file=open("out", "w"))
for seed, source in enumerate(available_sources(env) * 2):
    task = env.reset(seed=seed)[1]["task"]
    episode = rollout(env, ScriptedPolicy(source, env, random.Random(0)), task)
    again = rollout(twin, following(episode.actions), task, seed)
    print(ascii((episode, again, env.describe_start(True))), file=open("out", "a"))
"""
    outputs = set()
    for seed in "12":
        variables = os.environ | {"PYTHONHASHSEED": seed}
        assert subprocess.check_output([sys.executable, "-c", code], env=variables) == b""
        outputs.add(Path("out").read_text())
    assert len(outputs) == 1


@pytest.mark.parametrize("count", [30, thorough(300)])
def test_experts_win_with_valid_actions(name, bare, count):
    env = gym.make(name).unwrapped
    for source in {"expert", "searching"} & set(available_sources(env)):
        episodes = list(sampled_episodes(env, spread(env.tasks, count), [source]))
        least = 0.99 if source == "expert" else SEARCHER_WINS.get(bare, 0.05) - 1 / count
        assert sum(episode.success for episode in episodes) >= least * count
        assert not any(s.reason for episode in episodes for s in episode.steps if not s.terminated)
        assert {episode.steps[-1].reward for episode in episodes if episode.success} <= {1.0}
        assert env.expert_action() is None or not episodes[-1].success


def test_native_refuses_each_probe_and_accepts_its_neighbour(name, bare):
    env, rng, tried = gym.make(name).unwrapped, random.Random(0), 0
    # Where no call is the answer, any plain text wins.
    for task in spread([task for task in env.tasks if "irrelevance" not in task], 10):
        admissible = env.reset(options={"task": task})[1]["admissible"]
        for action in noisy_actions(name, task):
            here = env.snapshot()
            for probe in probes_at(env, admissible, rng):
                if probe.family == "two commands" and bare in TAKES_FIRST_COMMAND:
                    continue
                if probe.family in GENERIC_FAMILIES and bare in HAS_A_USER:
                    continue
                for text, refused in ((probe.action, True), (probe.neighbour, False)):
                    if text:
                        assert bool(env.step(text)[4]["reason"]) == refused, probe
                        env.restore(here)
                        tried += 1
            admissible = env.step(action)[4]["admissible"]
    assert tried > 40


@pytest.mark.parametrize("count", [15, thorough(100)])
def test_the_parser_and_the_constraints_accept_all_that_native_says(name, count):
    env = gym.make(name).unwrapped
    for episode in sampled_episodes(env, spread(env.tasks, count)):
        blind_and_informed = [
            env.benchmark.constraints(env.describe_start(told)) for told in (False, True)
        ]
        previous = episode.start.observation
        for step in episode.steps:
            facts = env.benchmark.facts(step.observation, step.action, previous)
            assert facts.understood and facts.accepted == (not step.reason), step
            for constraints in blind_and_informed:
                assert constraints.violation(step.as_shown()) is None, step
                constraints.record(step.as_shown())
            previous = step.observation


def test_the_parser_and_the_constraints_survive_any_reply(name):
    env = gym.make(name).unwrapped
    (episode,) = sampled_episodes(env, env.tasks[:1])
    reader, step = ComparatorChain.of(env.benchmark), episode.steps[0]
    constraints = env.benchmark.constraints(env.describe_start(True))
    for text in [*ODD_TEXT[:-1], "9" * 5000, "As a language model, my purpose is to assist."]:
        twin = replace(step, observation=text)
        label = reader.compare(step, twin, *[episode.start.observation] * 2).label
        assert label not in AGREEMENTS or not step.observation.strip(), text
        assert constraints.violation(twin) in (None, *FAULTS)
        constraints.record(twin)


def test_the_reply_to_another_step_is_never_taken_for_a_paraphrase(name, bare):
    """Small models often answer with a well-formed sentence that belongs elsewhere."""
    env = gym.make(name).unwrapped
    reader, compared = ComparatorChain.of(env.benchmark), 0
    for task in spread(env.tasks, 10):
        episodes = sampled_episodes(env, [task] * 2, ("noisy", "random"))
        steps = [step for episode in episodes for step in episode.steps[:12]]
        for step, other in itertools.permutations(steps, 2):
            if bare not in READ_ALIKE or step.action.split()[-2:] != other.action.split()[-2:]:
                twin = replace(step, observation=other.observation)
                label = reader.compare(step, twin, "", "").label
                assert label != "paraphrase" or (step.reason and other.reason), (step, other)
                compared += 1
    assert compared >= 20


@pytest.mark.parametrize("count", [4, thorough(25)])
@pytest.mark.parametrize("kind", [*map(slow, ["identity", "paraphrase", "blind"]), "mixed:0.5"])
def test_the_checker_faults_only_what_was_planted(bare, kind, count):
    check(bare, simulator=f"reference/{kind}", tasks=count, exploit_budget=0, out="run")
    forced = rows_of("run", "teacher-forced")
    planted = [row for row in forced if row.get("reply", "").startswith("planted ")]
    honest = [row for row in (forced if planted else rows_of("run")) if row not in planted]
    assert [row for row in honest if row["fault"]] == []
    assert honest and any(row["fault"] for row in planted) == kind.startswith("mixed")
