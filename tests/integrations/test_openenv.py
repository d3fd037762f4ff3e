"""`twingym serve` against OpenEnv's own client, and a remote environment as a check's native."""

import contextlib
import importlib.util
import json
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import httpx2
import pytest

from support import NO_EXTRAS, ROOT, TWINGYM, example, needs, rows_of
from support.models import Scripted, maze_from_prompt, maze_server
from support.server import Server, error
from twingym.cli.main import main
from twingym.core import InputError
from twingym.core.hashing import stream
from twingym.fidelity import check

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def servers():
    """They start side by side, since importing OpenEnv is slow."""
    needs(importlib.util.find_spec("openenv"), 'pip install ".[openenv]"')
    simulator = Server(lambda body: simulator.respond(body))
    commands = {
        "native": [*TWINGYM, "serve", "ALFWorld", "--port=0"],
        "twin": [*TWINGYM, "serve", "Maze", "--port=0", f"--simulator={simulator.model}"],
        "dial": [sys.executable, "-P", ROOT / "tests" / "support" / "dial_server.py", "2"],
    }
    started = [subprocess.Popen(c, stdout=subprocess.PIPE, text=True) for c in commands.values()]
    try:
        addresses = [re.search(r"http\S+\d", each.stdout.readline())[0] for each in started]
        yield dict(zip(commands, addresses, strict=True)) | {"simulator": simulator}
        started[0].send_signal(signal.SIGINT)
        assert started[0].wait(30) == 0
    finally:
        simulator.stop()
        for process in started:
            process.kill()
            process.communicate()


def client(address):
    from openenv.core.generic_client import GenericEnvClient

    return GenericEnvClient(base_url=address).sync()


def play_both(address, local, seed, steps=6):
    """The same random actions, there and here."""
    with client(address) as remote:
        text, info = local.reset(seed=seed)
        result, rng = remote.reset(seed=seed), stream(seed)
        assert (result.observation["text"], result.observation["task"]) == (text, info["task"])
        for count in range(1, steps + 1):
            action = rng.choice(info["admissible"] or ("move up", "move down"))
            text, reward, terminated, truncated, info = local.step(action)
            result = remote.step({"text": action})
            seen = result.observation["text"], result.reward, result.observation["truncated"]
            assert seen == (text, reward, truncated) and result.done == (terminated or truncated)
            assert remote.state()["step_count"] == count
            if result.done:
                break
        return info["task"]


def test_concurrent_episodes_each_match_a_local_one(servers):
    def episode(seed):
        return play_both(servers["native"], gym.make("twingym/ALFWorld-v0"), seed)

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(episode, range(4)))) == 4


def test_a_twins_episodes_wait_on_their_model_side_by_side(servers):
    def respond(body):
        together.wait(30)
        return maze_server(0.5)(body)

    def episode(seed):
        faulty = Scripted(lambda messages: maze_from_prompt(messages, 0.5))
        return play_both(servers["twin"], gym.make("twingym/Maze-v0", simulator=faulty), seed, 1)

    together, servers["simulator"].respond = threading.Barrier(8), respond
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(episode, range(8)))) == 8 and not together.broken


def test_a_simulators_failure_is_an_error_and_the_step_can_be_repeated(servers):
    servers["simulator"].respond = lambda _: error(400, "maximum context length")
    with client(servers["twin"]) as remote:
        remote.reset(seed=0)
        with pytest.raises(RuntimeError, match="context_overflow"):
            remote.step({"text": "move up"})
        servers["simulator"].respond = maze_server()
        assert remote.step({"text": "move up"}).observation["text"]
        assert remote.state()["step_count"] == 1


def test_the_manuals_example_runs(servers):
    address, names = ("http://127.0.0.1:8000", servers["native"]), {}
    exec(example("how-to/integrations.md", "GenericEnvClient", address=address), names)
    assert "Your task" in names["opening"] and "middle of a room" in str(names["result"])


def test_bad_requests_get_clear_errors(servers):
    with client(servers["native"]) as remote:
        with pytest.raises(RuntimeError, match="Reset first"):
            remote.step({"text": "crane"})
        with pytest.raises(RuntimeError, match="Unknown task"):
            remote.reset(task="no such")
        remote.reset()
        with pytest.raises(RuntimeError, match="VALIDATION_ERROR"):
            remote.step({"text": "a" * 100_001})


def test_it_listens_on_loopback_and_refuses_other_sites_pages(servers):
    from websockets.exceptions import InvalidStatus
    from websockets.sync.client import connect

    address = servers["native"]
    assert address.startswith("http://127.0.0.1:") and httpx2.get(f"{address}/health").is_success
    assert (
        httpx2.get(f"{address}/health", headers={"Origin": "https://a.example"}).status_code == 403
    )
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws{address[4:]}/ws", origin="https://a.example").__enter__()


def test_an_environments_own_setting_never_moves_the_server(servers, capsys):
    assert main(["serve", "Maze", "--set", "host=127.0.0.2"]) == 2
    assert "Unknown setting 'host'" in capsys.readouterr().err


def test_a_port_that_is_taken_is_refused(servers, capsys):
    assert main(["serve", "Maze", "--port", servers["native"].rpartition(":")[2]]) == 2
    assert "Change --host or --port" in capsys.readouterr().err


def dial(stride):
    def respond(messages):
        first = max(n for n, text in enumerate(messages) if text.startswith("A new episode"))
        value = int(re.search(r'"value": (-?\d+)', messages[first])[1])
        for text in messages[first::2]:
            value += {"up": stride, "down": -1}.get(text.rpartition("Action: ")[2], 0)
        return json.dumps({"value": value, "admissible": ["up", "down"]}) + "[SUCCESS]" * (
            value > 2
        )

    return Scripted(respond)


@pytest.mark.parametrize(("stride", "is_faulty"), [(1, False), (2, True)])
def test_a_strangers_server_with_two_sessions_is_the_native_side(servers, stride, is_faulty):
    Path("rules.txt").write_text("Turn the dial to 3.")
    settings = {"rules": "rules.txt", "env_options": {"max_steps": 6}, **NO_EXTRAS}
    result = check(servers["dial"], simulator=dial(stride), tasks=12, concurrency=6, **settings)
    rows = rows_of(result.folder, "teacher-forced")
    assert result.complete and result.tasks == 12 and any(row["native_reward"] for row in rows)
    assert (result.rates["step_faults"].value > 0.2) == is_faulty
    assert (result.rates["step_faults"].value == 0) != is_faulty


def test_a_dropped_line_is_replayed_and_a_dead_server_stops_the_run(servers, monkeypatch):
    from twingym.core import Stopped
    from twingym.integrations.openenv import lines
    from twingym.integrations.openenv.remote import RemoteEnv

    monkeypatch.setattr(lines, "FIRST_PAUSE", 0.01)
    with contextlib.closing(RemoteEnv(servers["dial"])) as env:
        start = json.loads(env.reset(seed=3)[0])["value"]
        env.step("down")
        env._conversation._line.socket.socket.shutdown(socket.SHUT_RDWR)
        assert json.loads(env.step("down")[0])["value"] == start - 2
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            dead = f"http://127.0.0.1:{closed.getsockname()[1]}"
            with pytest.raises(Stopped, match="does not answer"):
                lines.Conversation(dead, 1).begin({})
            with pytest.raises(InputError, match="Cannot reach"):
                check(dead, simulator="native")


def test_our_own_server_gives_its_tasks_and_agrees_with_itself(servers):
    address, short = servers["native"], {"env_options": {"max_steps": 5}, **NO_EXTRAS}
    result = check(address, twin=address, tasks=3, **short)
    rows, tasks = rows_of(result.folder), gym.make("twingym/ALFWorld-v0").unwrapped.tasks
    assert len({row["task"] for row in rows} & set(tasks)) == 3
    assert result.rates["raw_disagreement"].value == 0
