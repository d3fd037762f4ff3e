"""TauRetail and TauAirline against what tau2-bench itself recorded."""

import functools
import json
import lzma
import random
import tarfile

import gymnasium as gym
import pytest

from twingym.envs.downloads import data_sets
from twingym.envs.rollout import following, rollout
from twingym.envs.tools.calls import write_action

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("domain", ["retail", "airline"])]


@functools.cache
def official(data, domain):
    files = data / "tools" / "tau2_data.tar.xz"
    return gym.make(f"twingym/Tau{domain.title()}-v0", data=files, split="all").unwrapped


def recorded(data, domain):
    with lzma.open(data / "tools" / f"tau2_{domain}_episodes.jsonl.xz") as lines:
        return list(map(json.loads, lines))


def action_of(step):
    return write_action(step["name"], step["arguments"])


def test_every_recorded_reply_and_changed_record_is_reproduced(data, domain):
    env, count = official(data, domain), 0
    env.reset(options={"task": "0"})
    first = env.benchmark.database(env.snapshot().state)
    for episode in recorded(data, domain):
        env.reset(options={"task": episode["task"]})
        for step in episode["steps"]:
            reply, *_, info = env.step(action_of(step))
            assert (reply, bool(info["reason"])) == (step["reply"], step["error"])
            count += 1
        changed = {
            f"/{table}/{name}": record
            for table, records in env.benchmark.database(env.snapshot().state).items()
            for name, record in records.items()
            if record != first[table].get(name)
        }
        assert changed == {each["path"]: each["value"] for each in episode["changed"]}
    assert count == {"retail": 3390, "airline": 2590}[domain]


def test_every_reference_ends_in_upstreams_hash(data, domain):
    env = official(data, domain)
    hash_of = functools.cache(env.benchmark.database_hash)
    references = [each for each in recorded(data, domain) if each["source"] == "reference"]
    for episode in references:
        env.reset(options={"task": episode["task"]})
        blank = env.snapshot().state._replace(task="0", to_say=())
        for step in episode["steps"]:
            env.step(action_of(step))
        state = blank._replace(changes=env.snapshot().state.changes)
        assert hash_of(state) == episode["final_hash"]
    assert {each["task"] for each in references} == set(env.tasks)


def test_the_tools_and_the_first_hash_are_upstreams(data, domain):
    env = official(data, domain)
    theirs = json.loads((data / "tools" / f"tau2_{domain}_tools.json").read_text())
    state = env.benchmark.start("0").state

    def outline(tool):
        properties = tool["parameters"]["properties"].items()
        kinds = [(name, each["type"], each.get("enum")) for name, each in properties]
        return tool["name"], kinds, tool["parameters"].get("required", [])

    ours = list(map(outline, env.benchmark.tools(state)))
    assert ours == sorted(outline(each["function"]) for each in theirs["tools"])
    assert env.benchmark.domain.toolkit.writes == set(theirs["writes"])
    assert env.benchmark.database_hash(state) == theirs["initial_hash"]


def test_the_expert_wins_every_task_and_silence_only_some(data, domain):
    env = official(data, domain)
    assert all(rollout(env, lambda *_: env.expert_action(), task).success for task in env.tasks)
    idle, untouched = [], 0
    for task in env.tasks:
        env.reset(options={"task": task})
        info = env.step("Goodbye.")[4]
        idle.append(info["success"])
        untouched += info["details"]["db"]
    assert idle == list(map(env.benchmark.wins_idly, env.tasks))
    assert (untouched, sum(idle)) == {"retail": (11, 7), "airline": (24, 23)}[domain]


def test_the_constraints_accept_every_recorded_episode(data, domain):
    env = official(data, domain)
    for episode in recorded(data, domain):
        actions = [*map(action_of, episode["steps"]), "Goodbye."]
        steps = rollout(env, following(actions), episode["task"]).steps
        for is_informed in (False, True):
            constraints = env.benchmark.constraints(env.describe_start(is_informed))
            for step in steps:
                assert constraints.violation(step.as_shown()) is None, step
                constraints.record(step.as_shown())


def test_every_tool_can_be_sampled_and_every_probe_is_refused(data, domain):
    env, rng, verbs = official(data, domain), random.Random(0), set()
    benchmark = env.benchmark
    for task in env.tasks:
        state = benchmark.start(task).state
        for probe in benchmark.probes(state, rng):
            assert benchmark.step(state, probe.action).reason
        for action in (benchmark.sample_action(state, rng) for _ in range(3)):
            assert not benchmark.step(state, action).reason
            verbs.add(benchmark.verb(action))
    assert verbs >= set(benchmark.parts.reader.verbs)


def test_a_real_agents_calls_get_the_replies_that_it_got(data, domain):
    env, count = official(data, domain), 0
    with lzma.open(data / "traces" / f"tau2_{domain}_gpt-4.1.json.xz") as file:
        simulations = json.load(file)["simulations"]
    for simulation in simulations:
        env.reset(options={"task": simulation["task_id"]})
        messages = simulation["messages"]
        calls = [call for each in messages for call in each.get("tool_calls") or ()]
        replies = [each["content"] for each in messages if each["role"] == "tool"]
        assert [env.step(action_of(call))[0] for call in calls] == replies
        count += len(calls)
    assert count > 100


def test_the_pinned_files_are_these_and_open_where_a_download_puts_them(data, domain):
    (wanted,) = data_sets(f"Tau{domain}")
    with tarfile.open(data / "tools" / "tau2_data.tar.xz") as archive:
        for file in wanted.files:
            (wanted.folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            (member,) = [each for each in archive if each.name.endswith(f"tau2/{file.path}")]
            (wanted.folder / file.path).write_bytes(archive.extractfile(member).read())
    assert wanted.status() == "present"
    benchmark = gym.make(f"twingym/{wanted.benchmark}-v0", data=wanted.data).unwrapped.benchmark
    assert benchmark.provenance(None).hash == official(data, domain).benchmark.provenance(None).hash
