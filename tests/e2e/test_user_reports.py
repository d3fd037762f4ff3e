"""What users of other suites have reported, and the test that shows it does not happen here.

Two reports have no test. WebShop 15 is about a choice oracle, which twingym lacks. Whether the
official engine builds with a newer CMake or on an ARM Mac (alfworld 111, 44) is not ours to say,
so the test shows that nothing needs it.

Reports about whole runs are tested with their subjects: training on the sampled ids (prime-rl 1334,
trl 4543) and noise between methods (SDAR 18, 58) in train/, concurrent sessions (OpenEnv 194) in
integrations/, a killed run (inspect_ai 913) in test_resume.py, a stale search index (Search-R1 54,
57) in envs/, and threads (alfworld 71) and experts (Minigrid 518) in contract/.
"""

import gc
import importlib.metadata
import json
import os
import random
import re
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest

from support.models import Scripted, maze_from_prompt
from twingym.agents import evaluate, run_episode
from twingym.core import InputError
from twingym.envs.rollout import following, rollout

HOUSE = "twingym/ALFWorld-v0"


def test_an_episode_does_not_depend_on_the_process_that_plays_it():
    """BALROG 56."""
    code = (
        "import gymnasium as gym, twingym;"
        "print([gym.make(f'twingym/{n}-v0').reset(seed=3) for n in ('ALFWorld', 'TextCraft')])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    )
    assert first == second


def test_running_out_of_steps_is_no_win():
    """alfworld 51, RAGEN 138, DeepAgent 9."""
    env = gym.make(HOUSE, max_steps=3)
    env.reset(seed=0)
    *_, (_, reward, terminated, truncated, info) = [env.step("look") for _ in range(3)]
    assert truncated and not terminated and not info["success"] and reward == 0


def test_a_win_does_not_reach_another_episode_of_the_same_game():
    """DeepAgent 9."""
    winner = gym.make(HOUSE).unwrapped
    idler, task = winner.fresh(), winner.tasks[0]
    idler.reset(options={"task": task})
    before = idler.step("look")
    assert rollout(winner, lambda *_: winner.expert_action(), task).success
    assert idler.step("look") == before


def test_the_expert_wins_after_the_agent_has_wandered():
    """alfworld 82 and 128."""
    env, rng = gym.make(HOUSE).unwrapped, random.Random(0)
    for task in env.tasks[:10]:
        info = env.reset(options={"task": task})[1]
        for _ in range(10):
            if not info["success"]:
                info = env.step(rng.choice(info["admissible"]))[4]
        while action := env.expert_action():
            info = env.step(action)[4]
        assert info["success"], task


def test_an_evaluation_meets_each_goal_once_and_each_can_be_won():
    """WebShop 44, AgentGym 46 and 50."""
    result = evaluate("WebShop", agent="expert", tasks=20)
    lines = (result.folder / "episodes.jsonl").read_text().splitlines()
    assert len({json.loads(line)["task"] for line in lines}) == len(lines) == 20
    assert result.rates["success"].value == 1


def test_a_change_of_wording_is_chosen_recorded_and_never_mixed_into_a_run():
    """AgentGym 41, ExpeL 8, alfworld 96."""
    settings = {"agent": "expert", "tasks": 6}
    for dialect, verb, other in (("move", "move ", "put "), ("put", "put ", "move ")):
        result = evaluate("ALFWorld", env_options={"dialect": dialect}, out=dialect, **settings)
        actions = Path(dialect, "episodes.jsonl").read_text()
        assert f'"{verb}' in actions and f'"{other}' not in actions
        stored = json.loads(Path(dialect, "run.json").read_text())
        house = stored["config"]["benchmarks"]["ALFWorld"]
        assert house["env_options"] == {"dialect": dialect} and len(house["data"]["hash"]) == 32
        assert stored["packages"]["twingym"] and result.rates["success"].value == 1
    with pytest.raises(InputError, match="dialect was 'put' and is now 'move'"):
        evaluate("ALFWorld", env_options={"dialect": "move"}, out="put", **settings)


def test_the_base_install_is_released_packages_that_leave_torch_and_numpy_alone():
    """AgentGym 57, BALROG 37, SkillRL 21, gorilla 1284."""
    base = [each for each in importlib.metadata.requires("twingym") if "extra ==" not in each]
    assert not [each for each in base if re.search("@|torch|alfworld|textworld|spacy", each)]
    assert [each for each in base if re.fullmatch(r"numpy>=[\d.]+", each)]


@pytest.mark.slow
def test_every_benchmark_plays_with_no_download_program_or_heavy_package():
    """WebShop 40 and 46, SkillRL 21, Search-R1 54, alfworld 44 and 111."""
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "alfworld", "textworld", "fast_downward", "faiss"]))
def forbid(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), arguments
sys.addaudithook(forbid)
import gymnasium as gym, twingym
from twingym.agents import run_episode
ids = [name for name in gym.registry if name.startswith("twingym/") and "BFCL" not in name]
print(sum(run_episode(gym.make(name), "expert").episode.success for name in ids))
"""
    bare = os.environ | {"PATH": "", "HOME": os.getcwd()}
    assert subprocess.check_output([sys.executable, "-c", code], env=bare) == b"12\n"


def test_reasoning_is_not_taken_for_the_guess_and_the_raw_reply_is_kept():
    """prime-rl 2069."""
    reply = "<think>Not [abc], nor Action: ab</think>Thought: Try [a] word.\nAction: crane"
    env = gym.make("twingym/Wordle-v0", max_steps=1)
    played = run_episode(env, "react", model=Scripted(lambda _: reply))
    assert played.episode.actions == ("crane",) and not played.episode.steps[0].reason
    assert played.turns[0].call.reply == reply


def test_tasks_depend_on_neither_directory_order_nor_a_workers_seed(monkeypatch):
    """Agent-G2 1."""
    for name in ("c", "a", "b"):
        game = Path("games", "valid_unseen", name, "trial", "game.tw-pddl")
        game.parent.mkdir(parents=True)
        game.write_text(json.dumps({"pddl_problem": name}))

    def listed(order):
        def walk(*arguments, **options):
            return sorted(real_walk(*arguments, **options), reverse=order)

        monkeypatch.setattr(os, "walk", walk)
        env = gym.make(HOUSE, data="games").unwrapped
        return env.tasks, env.benchmark.provenance(None).hash

    real_walk = os.walk
    assert listed(False) == listed(True) and listed(True)[0] == ("a/trial", "b/trial", "c/trial")
    shop = gym.make("twingym/WebShop-v0")
    task = {"task": shop.unwrapped.tasks[0]}
    assert len({shop.reset(seed=seed, options=task)[0] for seed in range(5)}) == 1


def test_a_game_is_picked_by_its_id_and_restarts_from_its_beginning():
    """alfworld 100, reflexion 34."""
    env = gym.make(HOUSE).unwrapped
    first = rollout(env, lambda *_: env.expert_action(), env.tasks[7])
    for seed in (1, 2):
        assert rollout(env, following(first.actions), env.tasks[7], seed) == first
    assert first.success and first.start.task == env.tasks[7]


def test_resets_do_not_leak():
    """TextWorld 367."""
    env = gym.make(HOUSE).unwrapped

    def held_after(resets):
        for number in range(resets):
            env.step(env.reset(options={"task": env.tasks[number % 3]})[1]["admissible"][0])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = held_after(6)
        assert held_after(600) - before < 600 * 50
    finally:
        tracemalloc.stop()


@pytest.mark.thorough
def test_the_official_engine_is_safe_on_threads_and_its_leak_is_bounded(official, monkeypatch):
    """alfworld 71, TextWorld 367."""
    from twingym.envs.alfworld import official as engine

    started, start = [], engine._Child
    monkeypatch.setattr(engine, "GAMES_PER_PROCESS", 1)
    monkeypatch.setattr(engine, "_Child", lambda: started.append(start()) or started[-1])
    fast, slow = (gym.make(HOUSE, engine=name).unwrapped for name in ("fast", "official"))
    wanted = [rollout(fast, lambda *_: fast.expert_action(), task) for task in fast.tasks[:3]]

    def replay(episode):
        return rollout(slow.fresh(), following(episode.actions), episode.start.task)

    with ThreadPoolExecutor(2) as threads:
        for got, episode in zip(threads.map(replay, wanted), wanted, strict=True):
            assert [s.observation for s in got.steps] == [s.observation for s in episode.steps]
    slow.close()
    assert len(started) >= 3 and all(child.process.poll() is not None for child in started)


def test_a_go_to_that_does_nothing_says_why():
    """StateAct 3."""
    env = gym.make(HOUSE)
    go = next(each for each in env.reset(seed=0)[1]["admissible"] if each.startswith("go to"))
    observation, *_, info = [env.step(go) for _ in range(2)][1]
    assert observation == "Nothing happens." and "already" in info["reason"]
    assert go not in info["admissible"]


def test_one_answer_tag_is_enough():
    """Search-R1 79."""
    env = gym.make("twingym/SearchQA-v0")
    *_, answer = run_episode(env, "expert").episode.actions
    env.reset(seed=0)
    assert answer.count("<answer>") == 1 and env.step(answer)[1] == 1


def test_blank_actions_are_reported_and_cost_no_hidden_penalty():
    """LMRL-Gym 5."""
    result = evaluate("Maze", model=Scripted(lambda _: ""), tasks=3, env_options={"max_steps": 4})
    assert result.rates["invalid_actions"].value == result.rates["malformed_replies"].value == 1
    episodes = map(json.loads, (result.folder / "episodes.jsonl").read_text().splitlines())
    assert {step["reward"] for episode in episodes for step in episode["steps"]} == {0}


def test_episodes_wait_on_their_simulator_side_by_side():
    """SkyRL 53."""
    together = threading.Barrier(12)

    def respond(messages):
        together.wait(30)
        return maze_from_prompt(messages)

    settings = {"tasks": 12, "native_tasks": 1, "env_options": {"max_steps": 1}}
    assert evaluate("Maze", agent="expert", simulator=Scripted(respond), **settings).complete
    assert not together.broken
