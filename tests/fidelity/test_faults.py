"""Flaky endpoints, signals, full disks and commands that share a folder or a cache."""

import itertools
import json
import re
import resource
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from support import TWINGYM, findings_of
from support.faults import FAULTS, Faulty, every_role, run
from support.marks import thorough
from support.server import completion, error
from twingym.cli.main import main
from twingym.core import InputError
from twingym.core.hashing import stream

pytestmark = pytest.mark.usefixtures("quick_retries")
each_command = pytest.mark.parametrize("command", ["check", "judge", "eval"])

KEY = "sk-live-0123456789/abcdefSECRET"
ROLES = {"check": ["simulator"], "judge": ["judge"], "eval": ["simulator", "model", "judge"]}


def flags(command, server, out, *more):
    names = {role: "agent" if role == "model" else role for role in ROLES[command]}
    roles = [f"--{role}=openai/{name}@{server.url}" for role, name in names.items()]
    extra = ["--exploit-budget=60"] * (command == "check")
    given = {flag.rpartition("=")[0] for flag in more}
    sizes = [f for f in ("--tasks=5", "--set=max_steps=12") if f.rpartition("=")[0] not in given]
    return [command, "Maze", *roles, *extra, *sizes, "--out", out, *more]


def start(arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*TWINGYM, *arguments], **pipes, **options)


def bodies(requests):
    return Counter(json.dumps(body, sort_keys=True) for body in requests)


def saved_calls(folder):
    return Path(folder, "calls.jsonl").read_bytes().count(b"\n")


@pytest.mark.slow
@each_command
def test_with_a_fifth_of_calls_failing_the_numbers_are_a_clean_runs(serve, command):
    faulty = Faulty(every_role)
    clean, flaky = serve(every_role), serve(faulty)
    usages = [run(command, s.url, out).report["usage"] for s, out in ((clean, "a"), (flaky, "b"))]
    assert faulty.injected.keys() == FAULTS.keys()
    assert faulty.injected.total() / len(flaky.requests) == pytest.approx(0.2, abs=0.06)
    assert findings_of("b") == findings_of("a")
    assert usages[1]["calls"] == usages[0]["calls"] and usages[1]["failed"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "rate", "share"),
    [
        ("check", "step_faults", 0.15),
        thorough("judge", "false_accept", 0.3),
        thorough("eval", "success", 0.05),
    ],
)
def test_lasting_failures_widen_the_interval_and_are_shown(serve, capsys, command, rate, share):
    def refusing(body):
        is_refused = stream("refused", body["messages"]).random() < share
        return completion(None, "content_filter") if is_refused else every_role(body)

    clean, failing = (
        run(command, serve(respond).url, out, tasks=12)
        for respond, out in ((every_role, "clean"), (refusing, "failing"))
    )
    wide, narrow = failing.rates[rate], clean.rates[rate]
    assert failing.complete and wide.high - wide.low > narrow.high - narrow.low
    assert wide.low <= narrow.value <= wide.high and failing.report["usage"]["failed"] > 0
    main(["report", "failing"])
    for shown in (capsys.readouterr().out, Path("failing/report.html").read_text()):
        assert "filtered" in shown


@pytest.mark.slow
@pytest.mark.parametrize(("command", "blow"), [("judge", signal.SIGKILL), ("eval", signal.SIGINT)])
def test_a_signal_and_a_torn_line_lose_no_finished_call(serve, command, blow):
    """test_resume.py does this to a check."""
    counter, stalled, release = itertools.count(1), threading.Semaphore(0), threading.Event()
    answered = []

    def respond(body):
        if next(counter) > 40 and not release.is_set():
            stalled.release()
            release.wait(60)
            return None
        answered.append(body)
        return every_role(body)

    unbroken, server = serve(every_role), serve(respond)
    process = start(flags(command, server, "broken", "--concurrency=1"))
    assert stalled.acquire(timeout=60)
    process.send_signal(blow)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == (3 if blow == signal.SIGINT else -blow)
    release.set()
    for name in ("calls", "episodes", "prompts", "scope"):
        with Path("broken", f"{name}.jsonl").open("a") as file:
            file.write('{"torn": "li')
    assert main(flags(command, server, "broken")) == main(flags(command, unbroken, "whole")) == 0
    assert findings_of("broken") == findings_of("whole")
    assert bodies(answered) == bodies(unbroken.requests)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "room"),
    [("check", 30_000), thorough("judge", 30_000), thorough("eval", 30_000), ("eval", 100)],
)
def test_a_full_disk_stops_the_run_and_loses_nothing_that_was_saved(serve, command, room):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    unbroken, server = serve(every_role), serve(every_role)
    process = start(flags(command, server, "full"), preexec_fn=fill_the_disk)
    said = "".join(process.communicate(timeout=60))
    assert process.returncode == 3 and "Traceback" not in said
    assert re.search("No space left|File too large", said) and "same command resumes" in said
    assert not list(Path("full").glob("*.partial"))
    kept, before = saved_calls("full") if room > 100 else 0, len(server.requests)
    assert main(flags(command, server, "full")) == main(flags(command, unbroken, "whole")) == 0
    assert findings_of("full") == findings_of("whole") and (kept > 0) == (room > 100)
    assert len(server.requests) - before == len(unbroken.requests) - kept


@pytest.mark.slow
@each_command
def test_a_second_command_on_the_same_folder_is_refused_and_harms_nothing(serve, command):
    refusals = []

    def respond(body):
        if next(counter) == 20:
            with pytest.raises(InputError, match="Another command is writing") as refusal:
                run(command, server.url, "shared", tasks=2)
            refusals.append(refusal)
        return every_role(body)

    counter, server = itertools.count(), serve(respond)
    run(command, server.url, "shared", tasks=2)
    run(command, server.url, "alone", tasks=2)
    assert refusals and findings_of("shared") == findings_of("alone")


@pytest.mark.slow
def test_two_processes_share_a_cache_and_a_third_run_is_free(serve):
    server, both_began = serve(lambda body: overlapping(body)), threading.Barrier(2)
    arrivals = itertools.count()

    def overlapping(body):
        if next(arrivals) < 2:  # each process has one call at a time, so these are one of each
            both_began.wait(60)
        return every_role(body)

    processes = [start(flags("eval", server, n, "--cache=cache", "--concurrency=1")) for n in "ab"]
    for process in processes:
        process.communicate(timeout=120)
        assert process.returncode == 0
    paid = len(server.requests)
    assert main(flags("eval", server, "c", "--cache=cache")) == 0 and len(server.requests) == paid
    assert findings_of("a") == findings_of("b") == findings_of("c") and not both_began.broken


@each_command
@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_no_key_appears_in_any_file_or_message(serve, monkeypatch, capsys, command, status):
    def indiscreet(body):
        if next(counter) < 6:
            return every_role(body)
        said = f"Your key {KEY} and your password hunter2SECRETpassword"
        return said if status == 200 else error(status, said)

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    counter, server = itertools.count(), serve(indiscreet)
    server.url = server.url.replace("//", "//me:hunter2SECRETpassword@") + "?api_key=querySECRET"
    ended = main(flags(command, server, "run", "--cache=cache", "--set=max_steps=3", "--tasks=2"))
    assert next(counter) > 6 and (ended == 2) == (status in (400, 401))
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert len(files) > 3 and not [path for path in files if b"SECRET" in path.read_bytes()]
    assert "SECRET" not in "".join(capsys.readouterr())
