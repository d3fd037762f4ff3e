"""A real cluster of two nodes. test_ray.py runs this file where there is only loopback."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from support import NO_EXTRAS, TWINGYM, findings_of, loopback_only, rows_of
from support.grids import small
from support.models import Scripted, maze_server
from support.training import records
from twingym.agents import evaluate
from twingym.core import InputError
from twingym.core.hashing import stream
from twingym.fidelity import audit_judge, check
from twingym.train import compare, fit

if not loopback_only.is_inside():
    pytest.skip("Ray is started only by test_ray.py", allow_module_level=True)

import ray
from ray.cluster_utils import Cluster

CHECK = {"tasks": 6, "exploit_budget": 40, "concurrency": 4}


@pytest.fixture(scope="module")
def cluster():
    head = {"num_cpus": 1, "include_dashboard": False, "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    cluster.add_node(num_cpus=1, object_store_memory=100 * 2**20)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture
def executor(cluster):
    return f"ray@{cluster.address}"


def workers(title):
    """The node of each of this namespace's processes that Ray has given that title."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_ours = (process / "ns" / "net").samefile("/proc/self/ns/net")
            if is_ours and (process / "cmdline").read_text().startswith(f"ray::{title}"):
                found[int(process.name)] = (process / "stat").read_text().split(") ")[1].split()[1]
    return found


def bodies(server):
    return Counter(json.dumps(body, sort_keys=True) for body in server.requests)


def striking(respond, at, blow):
    counter = itertools.count(1)

    def answer(body):
        if next(counter) == at:
            blow()
        return respond(body)

    return answer


def test_a_check_that_loses_its_workers_gives_the_local_report_and_pays_once(executor, serve):
    nodes = []

    def kill_every_worker():
        found = workers("Worker")
        nodes.extend(found.values())
        for pid in found:
            os.kill(pid, signal.SIGKILL)

    local, spread = (
        serve(maze_server(0.1)),
        serve(striking(maze_server(0.1), 90, kill_every_worker)),
    )
    check("Maze", simulator=local.model, out="local", **CHECK)
    check("Maze", simulator=spread.model, out="ray", executor=executor, **CHECK)
    assert len(set(nodes)) == 2 and len(spread.requests) > 200
    assert findings_of("ray") == findings_of("local") and rows_of("ray") == rows_of("local")
    assert bodies(spread) == bodies(local)
    assert len(records("ray", "episodes")) == len(records("local", "episodes"))


def test_a_budget_holds_and_either_executor_resumes_the_other(executor, serve):
    server = serve(maze_server(0.1))
    settings = {"simulator": server.model, "out": "run", **CHECK}
    stopped = check("Maze", executor=executor, call_budget=25, **settings)
    assert not stopped.complete and len(server.requests) == 25
    assert check("Maze", **settings).resumed
    check("Maze", **settings | {"out": "local"})
    assert findings_of("run") == findings_of("local") and set(bodies(server).values()) == {2}


@pytest.mark.thorough
def test_the_command_stops_early_where_a_local_run_does(executor):
    flags = ["check", "Wordle", "--simulator=reference/mixed:0.3", "--exploit-budget=0"]
    for out, more in (("local", []), ("ray", ["--executor", executor, "--workers=1"])):
        subprocess.run([*TWINGYM, *flags, *more, "--out", out], check=True)
    assert findings_of("ray") == findings_of("local")
    assert findings_of("ray")["verdict"] == "unfaithful"


def wandering():
    """It holds a lock, so it could not be sent to a worker."""
    moves = ("up", "down", "left", "right")
    model = Scripted(lambda messages: f"Action: move {stream(messages).choice(moves)}")
    model.lock = threading.Lock()
    return model


@pytest.mark.thorough
def test_eval_gives_the_local_records(executor):
    settings = {"agent": "react", "simulator": "reference/mixed:0.2", "tasks": 6, "rollouts": 2}
    for out, where in (("local", "threads"), ("ray", executor)):
        evaluate(["Maze", "Wordle"], model=wandering(), executor=where, out=out, **settings)
    assert findings_of("ray") == findings_of("local")
    by_job = [sorted(records(out, "episodes"), key=lambda r: r["job"]) for out in ("local", "ray")]
    assert by_job[0] == by_job[1] and len(by_job[0]) == 48


@pytest.mark.thorough
def test_a_judges_audit_gives_the_local_report(executor):
    for out, where in (("local", "threads"), ("ray", executor)):
        judge = Scripted(lambda messages: f"Verdict: {stream(messages).choice(['yes', 'no'])}")
        audit_judge("Maze", judge=judge, tasks=4, executor=where, out=out)
    assert findings_of("ray") == findings_of("local")


@pytest.mark.thorough
def test_a_fit_collects_the_local_traces(executor):
    for out, where in (("local", "threads"), ("ray", executor)):
        fit("Maze", export=f"{out}.jsonl", transitions=400, executor=where, out=out)
    assert records("ray", "traces") == records("local", "traces") != []
    assert Path("ray.jsonl").read_text() == Path("local.jsonl").read_text()


def test_a_worker_that_sees_other_files_is_refused(executor, monkeypatch):
    Path("drifting.py").write_text(
        "import os, gymnasium as gym\n"
        "from support.counter import Counter\n"
        f"gym.register('Drift-v0', Counter, max_episode_steps=4 + (os.getpid() == {os.getpid()}))"
    )
    monkeypatch.syspath_prepend(".")
    with pytest.raises(InputError, match=r"On the Ray node .* max_steps was 5 and is now 4"):
        check("drifting:Drift-v0", simulator="native", executor=executor, tasks=2, **NO_EXTRAS)


@pytest.mark.thorough
def test_a_grid_that_loses_a_cell_gives_the_local_report(executor):
    def kill_a_cell():
        while not list(Path("ray").glob("**/evaluations.jsonl")):
            time.sleep(0.02)
        killed.extend(workers("_do"))
        for pid in killed:
            os.kill(pid, signal.SIGKILL)

    killed, settings = [], small(methods="grpo", updates=3)
    compare("Maze", **settings | {"out": "local"})
    threading.Thread(target=kill_a_cell, daemon=True).start()
    assert compare("Maze", **settings | {"out": "ray"}, executor=executor).complete and killed
    for cell in findings_of("local")["cells"]:
        found = [records(Path(out, cell["folder"]), "evaluations") for out in ("local", "ray")]
        assert [r["episodes"] for r in found[0]] == [r["episodes"] for r in found[1]] != []


@pytest.mark.thorough
def test_a_lost_node_costs_no_result(cluster, executor, serve):
    (node,) = cluster.worker_nodes
    local = serve(maze_server(0.1))
    spread = serve(striking(maze_server(0.1), 90, lambda: cluster.remove_node(node, False)))
    check("Maze", simulator=local.model, out="local", **CHECK)
    check("Maze", simulator=spread.model, out="ray", executor=executor, **CHECK)
    assert not cluster.worker_nodes and bodies(spread) == bodies(local)
    assert findings_of("ray") == findings_of("local")
