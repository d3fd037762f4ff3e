"""The fast engine against the live official one."""

import json
import pickle
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import pytest

from twingym.core import InputError
from twingym.envs.alfworld import export_game
from twingym.envs.alfworld import official as official_engine
from twingym.envs.alfworld.game_file import HELP
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("official")]

ID = "twingym/ALFWorld-v0"


def fidget(env, rng):
    """Handles things and looks at the result, which reaches states that other policies do not."""

    def act(start, steps):
        if len(steps) % 3 == 0:
            return "look"
        admissible = (steps[-1] if steps else start).admissible
        handling = [each for each in admissible if not re.match("go|look|help|inventory", each)]
        return rng.choice(handling) if handling and rng.random() < 0.7 else env.expert_action()

    return act


def assert_engines_agree(fast, real, task, source, seed=0):
    rng = random.Random(seed)
    policy = fidget(fast, rng) if source == "fidget" else ScriptedPolicy(source, fast, rng)
    episode = rollout(fast, policy, task)
    assert episode.steps and rollout(real, following(episode.actions), task) == episode
    return episode


def both(**settings):
    return [
        gym.make(ID, engine=engine, max_steps=30, **settings).unwrapped
        for engine in ("fast", "official")
    ]


def one_of_each_type(env):
    return sorted({task.split("-")[0]: task for task in env.tasks}.values())


# The official engine takes seconds to load a game, so two dialects share the six types.
@pytest.mark.parametrize(("dialect", "half"), [(None, 0), ("move", 1)])
def test_official_games_under_several_policies(games, dialect, half):
    fast, real = both(
        data=games, dialect=dialect, split="valid_unseen" if dialect else "valid_seen"
    )
    for number, task in enumerate(one_of_each_type(fast)[half::2]):
        for source in ("fidget", ("noisy", "random", "searching")[number % 3]):
            assert_engines_agree(fast, real, task, source, number)
    real.close()


@pytest.mark.parametrize(("dialect", "half"), [("put", 1), ("move", 0)])
def test_an_exported_game_is_won_in_the_official_engine(tmp_path, dialect, half):
    generated = gym.make(ID, dialect=dialect).unwrapped
    tasks = one_of_each_type(generated)[half::2]
    for task in tasks:
        export_game(generated, task, tmp_path / "valid_unseen")
    fast, real = both(data=tmp_path)
    assert set(fast.tasks) == set(tasks)
    for task in tasks:
        episode = assert_engines_agree(fast, real, task, "noisy")
        assert episode.success and rollout(generated, following(episode.actions), task) == episode
    real.close()


def edited_game(tmp_path, edit, dialect="move"):
    env = gym.make(ID, dialect=dialect).unwrapped
    task = next(task for task in env.tasks if "heat" in task and "Apple" in task)
    path = export_game(env, task, tmp_path)
    game = json.loads(path.read_text())
    path.write_text(json.dumps(game | edit(game)))
    return task


def test_help_as_data_release_2_1_2_writes_it(tmp_path):
    """That release is the older one patched, with the text of `help` in place."""

    def patch(game):
        action = (
            "(:action help :parameters (?a - agent) :precondition () :effect (and (checked ?a)))"
        )
        grammar = game["grammar"].replace("{lend.name}", "{r.name}")
        grammar = grammar.replace("put {o} in/on {r}", "move {o} to {r}")
        grammar = grammar.replace("put the {o.name} in/on the", "move the {o.name} to the")
        grammar += f'\naction help {{\n    template :: "help";\n    feedback :: "\n{HELP}";\n}}\n'
        return {"pddl_domain": game["pddl_domain"].rstrip()[:-1] + action + ")", "grammar": grammar}

    task = edited_game(tmp_path, patch, "put")
    fast, real = both(data=tmp_path)
    policy = following(["help", "go to fridge 1"])
    assert rollout(real, policy, task) == rollout(fast, policy, task)
    assert assert_engines_agree(fast, real, task, "expert").success
    real.close()


def test_rare_starting_states_and_the_quirks_of_look(tmp_path):
    def crowd(game):
        """Start at three cabinets' shared spot, with every apple and knife in two of them."""
        problem = game["pddl_problem"]
        cabinets = re.findall(r"receptacleAtLocation (Cabinet\w+) (\w+)", problem)[:3]
        spot = cabinets[0][1]
        facts = [f"(opened {name})" for name, _ in cabinets if f"(openable {name})" in problem]
        for name, old in cabinets:
            problem = problem.replace(f"Location {name} {old}", f"Location {name} {spot}")
        for item in re.findall(r"objectType ((?:Apple|Knife)\w+)", problem):
            facts += [f"(inReceptacle {item} {name})" for name, _ in cabinets[:2]]
            facts += [f"(isClean {item})", f"(isCool {item})"]
        facts += [f"(canContain CabinetType {kind}Type)" for kind in ("Apple", "Knife")]
        problem = re.sub(r"atLocation agent1 \w+", f"atLocation agent1 {spot}", problem)
        return {"pddl_problem": problem.replace("(:init", "(:init " + " ".join(facts))}

    task = edited_game(tmp_path, crowd)
    fast, real = both(data=tmp_path)
    info = fast.reset(options={"task": task})[1]
    first, second, third = (
        each.removeprefix("examine ") for each in info["admissible"] if "examine" in each
    )
    sources = [
        place
        for place in (first, second, third)
        if f"take apple 1 from {place}" in info["admissible"]
    ]
    (spare,) = {first, second, third} - set(sources[:2])
    actions = []
    for item in ("apple 1", "knife 1"):
        for source in sources[:2]:
            actions += [
                f"take {item} from {source}",
                f"examine {item}",
                f"move {item} to {spare}",
                "look",
            ]
    actions += [
        f"take knife 1 from {spare}",
        "slice apple 1 with knife 1",
        f"move knife 1 to {spare}",
    ]
    actions += [f"take apple 1 from {spare}", "examine apple 1", "look"]
    episode = rollout(real, following(actions), task)
    assert not any(step.reason for step in episode.steps)
    assert rollout(fast, following(actions), task) == episode
    real.close()


def test_a_game_with_its_own_wording_is_played_only_by_the_official_engine(tmp_path):
    task = edited_game(
        tmp_path, lambda game: {"grammar": game["grammar"].replace("You arrive", "You skip")}
    )
    fast, real = both(data=tmp_path)
    with pytest.raises(InputError, match="official"):
        fast.reset()
    assert (
        rollout(real, following(["go to fridge 1"]), task)
        .steps[0]
        .observation.startswith("You skip")
    )
    real.close()


def test_the_official_engines_faults_stay_in_its_own_process(monkeypatch, capfd):
    monkeypatch.setattr(official_engine, "GAMES_PER_PROCESS", 2)
    arguments = list(sys.argv)
    fast, real = both()
    tasks = [task for task in fast.tasks if "look_at" in task][:3]
    episodes = [rollout(fast, lambda *_: fast.expert_action(), task) for task in tasks]

    def replay(episode):
        return rollout(type(real)(real.benchmark), following(episode.actions), episode.start.task)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(replay, episodes[:2])) == episodes[:2]
    real.close()

    children = set()
    for task in tasks:
        real.reset(options={"task": task})
        children.add(real.benchmark._official._idle[0].engine._child.process)
    assert len(children) == 2  # a worn process was replaced

    first, second, *_ = episodes[2].steps
    real.step(first.action)
    snapshot, clone = real.snapshot(), pickle.loads(pickle.dumps(real))
    for child in children:
        child.kill()
    assert real.step(second.action)[0] == clone.step(second.action)[0] == second.observation
    real.restore(snapshot)
    assert real.step(second.action)[0] == second.observation
    real.close()
    clone.close()
    assert sys.argv == arguments and "textworld" not in sys.modules and capfd.readouterr().out == ""
