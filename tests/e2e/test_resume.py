import itertools
import json
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from support import NO_EXTRAS, TWINGYM, findings_of, rows_of
from support.marks import thorough
from support.models import maze_server
from support.server import error
from twingym.core import InputError
from twingym.fidelity import check

SETTINGS = {"tasks": 4, "exploit_budget": 60}


def run(server, out, **settings):
    return check("Maze", simulator=server.model, out=out, **SETTINGS | settings)


def bodies(server):
    return Counter(json.dumps(body, sort_keys=True) for body in server.requests)


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGKILL, thorough(signal.SIGINT)])
def test_a_killed_run_resumes_to_the_same_report_and_repeats_no_finished_call(serve, blow):
    unbroken = serve(maze_server(0.1))
    run(unbroken, "unbroken")
    counter, stalled, release = itertools.count(1), threading.Semaphore(0), threading.Event()
    answered = []

    def respond(body):
        if next(counter) > 70 and not release.is_set():
            stalled.release()
            release.wait(60)
            return None
        answered.append(json.dumps(body, sort_keys=True))
        return maze_server(0.1)(body)

    server = serve(respond)
    flags = ["--simulator", server.model, "--tasks=4", "--exploit-budget=60", "--concurrency=3"]
    command = [*TWINGYM, "check", "Maze", *flags, "--out", "killed"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    # Once all three threads wait on the server, every earlier reply has been saved.
    assert all(stalled.acquire(timeout=60) for _ in range(3))
    process.send_signal(blow)
    assert process.wait(30) == (3 if blow == signal.SIGINT else -signal.SIGKILL)
    release.set()
    for name in ("calls", "episodes", "prompts"):
        with Path("killed", f"{name}.jsonl").open("a") as file:
            file.write('{"torn": "li')

    assert subprocess.run(command, capture_output=True).returncode == 0
    assert findings_of("killed") == findings_of("unbroken") and rows_of("killed") == rows_of(
        "unbroken"
    )
    assert Counter(answered) == bodies(unbroken)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("budget", "limit", "most_calls"), [("call_budget", 25, 25), ("token_budget", 8000, 72)]
)
def test_a_budget_stops_the_run_and_a_larger_one_resumes_it(serve, budget, limit, most_calls):
    unbroken, server = serve(maze_server(0.1)), serve(maze_server(0.1))
    run(unbroken, "unbroken")
    for _ in range(2):
        stopped = run(server, "stopped", **{budget: limit})
        assert not stopped.complete and stopped.verdict == "inconclusive"
        assert 20 < stopped.report["usage"]["calls"] == len(server.requests) <= most_calls
        assert budget.replace("_", "-") in stopped.report["stopped"]
    assert run(server, "stopped").complete and findings_of("stopped") == findings_of("unbroken")
    assert bodies(server) == bodies(unbroken)


def test_the_address_may_change_but_no_setting_that_decides_the_result(serve):
    run(serve(maze_server()), "run", call_budget=10)
    moved = serve(maze_server())
    result = run(moved, "run", concurrency=2)
    assert result.resumed and result.report["usage"]["calls"] == len(moved.requests) + 10
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        run(moved, "run", seed=1)


@pytest.mark.slow
def test_an_outage_stops_the_run_and_leaves_no_mark_once_it_is_over(serve, quick_retries):
    counter, down = itertools.count(), [True]
    server = serve(
        lambda body: error(500, "down") if down and next(counter) > 30 else maze_server()(body)
    )
    assert "in a row failed" in run(server, "run").report["stopped"]
    down.clear()
    run(server, "run")
    run(server, "sound")
    assert findings_of("run") == findings_of("sound")


@pytest.mark.slow
def test_a_shared_cache_makes_a_second_run_free(serve):
    server = serve(maze_server(0.1))
    first, second = (run(server, out, cache="cache", **NO_EXTRAS).report["usage"] for out in "ab")
    assert (second["calls"], second["cached"]) == (0, first["calls"]) and findings_of(
        "a"
    ) == findings_of("b")


def test_a_refused_run_leaves_its_folder_free_and_no_file_holds_a_secret(
    serve, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-SECRET")
    with pytest.raises(InputError, match="does not serve"):
        check("Maze", simulator=f"openai/typo@{serve(lambda _: error(404, 'no')).url}", out="run")
    server = serve(lambda _: "Success [SUCCESS]")
    model = {"model": server.model.replace("//", "//me:SECRET@"), "extra": {"api_key": "SECRET"}}
    assert check("Maze", simulator=model, out="run", tasks=1, exploit_budget=90).exploits
    assert not [path for path in tmp_path.rglob("*.*") if b"SECRET" in path.read_bytes()]


@pytest.mark.slow
def test_without_out_only_an_unfinished_run_is_resumed(serve):
    server = serve(maze_server())
    stopped, finished, again = (run(server, None, call_budget=budget) for budget in (5, None, 5))
    assert stopped.folder == finished.folder != again.folder
    assert finished.resumed and finished.complete and not again.resumed
