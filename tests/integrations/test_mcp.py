"""An MCP server as an environment: what is never called, what is never kept, and its faults."""

import copy
import importlib.util
import json
import os
import sys
import tempfile
from pathlib import Path

import pytest

from support import ROOT, needs, rows_of
from support.models import Scripted
from support.tool_use import call, calling
from twingym.agents import evaluate
from twingym.cli.main import main
from twingym.core import InputError, ModelFailure
from twingym.envs import make_mcp_env
from twingym.fidelity import audit_judge, check

KEY = "k3y-0123456789abcdefXYZ"
NOTES = {"reads": "list_notes", "writes": "add_note"}
FILES = {"reads": "read_file", "writes": "append_to_file", "template": "data"}
TASK = {
    "instruction": "Note milk.",
    "calls": [{"name": "add_note", "arguments": {"text": "milk"}}],
    "checks": [{"name": "list_notes", "contains": "milk"}],
}


@pytest.fixture(autouse=True)
def sdk():
    needs(importlib.util.find_spec("mcp"), 'pip install ".[mcp]"')


def config(*args, **more):
    script = ROOT / "tests" / "support" / "scripted_mcp.py"
    args = ["-S", str(script), os.path.abspath("calls.log"), *args]
    return {"mcpServers": {"notes": {"command": sys.executable, "args": args, **more}}}


def saved(*args, **more):
    Path("mcp.json").write_text(json.dumps(config(*args, **more)))
    return "mcp:mcp.json"


def logged():
    return Path("calls.log").read_text().split() if Path("calls.log").exists() else []


@pytest.fixture
def begin():
    envs = []

    def begun(given=None, **settings):
        envs.append(make_mcp_env(given or config(), **settings))
        envs[-1].reset(seed=0)
        return envs[-1]

    yield begun
    for env in envs:
        env.close()


@pytest.fixture
def data_folder():
    Path("data").mkdir()
    Path("data/a.txt").write_text("A")
    return Path("data").resolve()


def test_with_no_list_nothing_is_called_and_the_tools_are_named():
    with pytest.raises(InputError, match=r"only read: list_notes,read_file.*write: add_note,wipe"):
        make_mcp_env(config())
    assert logged() == ["start"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"writes": "add_note"}, "need a way to reset"),
        ({"writes": True, "reset": "reconnect"}, "list of names"),
        ({"writes": "add_note", "reset": ""}, "reset must be"),
        ({"writes": "add_note", "reset": True}, "reset must be"),
        ({"reads": "add_note"}, "add_note changes things"),
        ({"reads": "wipe"}, "wipe changes things"),
        ({"reads": "list_note"}, "Unknown tool 'list_note'"),
        ({"reads": "list_notes", "server": "git"}, "Choose from: notes"),
        ({"reads": "list_notes", "timeout": 0}, "timeout"),
        ({**NOTES, "template": "."}, "never told of the template"),
        ({**NOTES, "template": "missing"}, "not a folder"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused_before_any_call(settings, message):
    given = config()
    given["mcpServers"]["notes"]["args"][2] = os.path.join(tempfile.mkdtemp(dir=".."), "log")
    with pytest.raises(InputError, match=message):
        make_mcp_env(given, **settings)
    log = Path(given["mcpServers"]["notes"]["args"][2])
    assert not log.exists() or log.read_text() == "start\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "must be a JSON object"),
        ('{"mcpServers": {}}', "names a server"),
        ('{"mcpServers": {"a": {"command": "x"},}}', "not valid JSON at column 39"),
        ('{"mcpServers": {"a": {"command": "x"}, "b": {"command": "y"}}}', "--set server=NAME"),
        ('{"mcpServers": {"a": {"args": []}}}', "either a command or a url"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-v"}}}', "args: .*a list"),
        ('{"servers": {"a": {"url": "ws://127.0.0.1:1"}}}', "must begin with http"),
        ('{"a": {"command": "x", "args": ["${input:key}"]}}', "input:key"),
        ('{"command": "no-such-program"}', "Cannot start.*no-such-program"),
    ],
)
def test_a_broken_configuration_names_its_cause(text, message):
    Path("mcp.json").write_text(text)
    with pytest.raises(InputError, match=message):
        make_mcp_env("mcp.json", reads="a")


def test_a_server_that_dies_as_it_starts_is_quoted():
    dying = {"command": sys.executable, "args": ["-S", "-c", "import no_such_sdk"]}
    with pytest.raises(InputError, match="No module named 'no_such_sdk'"):
        make_mcp_env(dying, reads="a")


def test_an_unlisted_tool_is_refused_without_reaching_the_server(begin):
    env = begin(reads="list_notes")
    assert [tool["name"] for tool in env.tool_schemas()] == ["list_notes"]
    assert call(env, "wipe") == "Error: There is no tool named 'wipe'."
    assert call(env, "list_notes") == '{"notes": []}'
    assert logged() == ["start", "list_notes"]


def test_without_a_reset_a_check_replays_nothing():
    options = {"reads": "list_notes,read_file", "max_steps": 5}
    check(saved(), simulator=lambda call: "[]", env_options=options, tasks=3, out="run")
    rows = rows_of("run")
    assert {row["protocol"] for row in rows} == {"teacher-forced"}
    assert logged().count("start") == 1
    assert 0 < len(logged()) - 1 <= len(rows)
    assert set(logged()) == {"start", "list_notes", "read_file"}


def test_a_dry_run_lists_what_would_be_called_and_calls_nothing(capsys):
    line = ["check", saved("--api-key", KEY), "--simulator", "native", "--dry-run"]
    line += "--set reads=list_notes --set writes=add_note --set reset=tool:wipe".split()
    assert main(line) == 0
    shown = capsys.readouterr().out
    assert "Reads: list_notes\nWrites: add_note\nNever called: wipe, read_file" in shown
    assert '{"name": "add_note", "arguments": {"text": ' in shown and KEY not in shown
    assert logged() == ["start"] and not Path("runs").exists()


def test_a_refusal_is_a_reply_whichever_way_the_server_gives_it(begin):
    env = begin(reads="read_file")
    assert call(env, "read_file", path="missing") == "Error: No such file"
    *_, info = step = env.step('{"name": "read_file", "arguments": {}}')
    assert step[0] == "Error: 'path' is required" and info["reason"]


@pytest.mark.parametrize(("how", "kind"), [("hang", "timeout"), ("crash", "outage")])
def test_a_write_that_fails_is_a_failure_and_is_never_retried(begin, how, kind):
    env = begin(writes="misbehave,add_note", reset="reconnect", timeout=0.5 if how == "hang" else 9)
    with pytest.raises(ModelFailure) as raised:
        call(env, "misbehave", text=how)
    assert raised.value.kind == kind and ("out of ink" in str(raised.value)) == (how == "crash")
    assert logged().count("misbehave") == 1
    env.reset()
    assert call(env, "add_note", text="a") == '{"notes": ["a"]}'


def test_a_crash_in_a_check_is_never_scored():
    options = {"reads": "list_notes", "writes": "misbehave", "reset": "tool:wipe", "max_steps": 3}
    line = ["check", saved(), "--simulator", "native", "--tasks", "2", "--out", "run"]
    line += [f"--set={key}={value}" for key, value in options.items()]
    assert main(line) in (0, 3)
    rows = rows_of("run") if Path("run/steps.jsonl").exists() else []
    assert "misbehave" in logged() and not any(row["fault"] for row in rows)
    assert not any("ink" in (row["native"] or "") for row in rows)


@pytest.mark.parametrize("way", ["reconnect", "tool:wipe", "command", "function"])
def test_each_way_to_reset_keeps_episodes_apart(begin, way):
    resets = {"command": [sys.executable, "-S", "-c", "pass"], "function": int}
    first = begin(**NOTES, reset=resets.get(way, way))
    second = copy.deepcopy(first)
    second.reset()
    replies = [call(env, "add_note", text=text) for env, text in ((first, "a"), (second, "b"))]
    replies.append(call(first, "list_notes"))
    first.reset()
    replies.append(call(first, "list_notes"))
    second.close()
    assert [json.loads(reply)["notes"] for reply in replies] == [["a"], ["b"], ["a"], []]


def test_after_a_reset_that_fails_nothing_is_called(begin):
    env = begin(**NOTES, reset=[sys.executable, "-S", "-c", "raise SystemExit(4)"])
    with pytest.raises(InputError, match="exited with 4"):
        call(env, "add_note", text="a")
    assert logged() == ["start"]


@pytest.mark.parametrize("named", ["{folder}", "data", "--root={real}/"])
def test_writes_go_to_a_scratch_copy_that_is_called_workspace(
    begin, data_folder, named, monkeypatch
):
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("scratch"))
    env = begin(config(named.replace("{real}", str(data_folder))), **FILES)
    assert call(env, "append_to_file", path="/workspace/a.txt") == "/workspace/a.txt: A!"
    assert call(env, "read_file", path="a.txt") == "/workspace/a.txt: A!"
    for path in (str(data_folder / "a.txt"), "../a.txt", "/workspace/../a", "/workspacex"):
        assert call(env, "append_to_file", path=path) == f"Error: {path} is outside /workspace."
    env.reset()
    assert call(env, "read_file", path="a.txt") == "/workspace/a.txt: A"
    env.close()
    assert (data_folder / "a.txt").read_text() == "A" and not os.listdir("scratch")


@pytest.mark.parametrize("link", ["symbolic", "worktree"])
def test_a_template_that_links_elsewhere_is_refused(data_folder, link):
    if link == "symbolic":
        (data_folder / "b.txt").symlink_to(data_folder / "a.txt")
    else:
        (data_folder / ".git").write_text("gitdir: ../real/.git/worktrees/data\n")
    with pytest.raises(InputError, match="would change that too"):
        make_mcp_env(config("{folder}"), **FILES)


@pytest.mark.parametrize(("restart", "starts"), [(True, 4), (False, 2)])
def test_a_server_starts_only_for_an_episode_that_writes(begin, data_folder, restart, starts):
    env = begin(config("{folder}"), **FILES, restart=restart)
    for tool in ["read_file", "append_to_file"] * 3:
        env.reset()
        assert call(env, tool, path="a.txt").endswith(": A" if tool == "read_file" else ": A!")
    assert logged().count("start") == starts


def test_a_file_reads_only_the_variables_that_the_user_names(begin, monkeypatch):
    monkeypatch.setenv("NOTES_LAND", "Norway")
    monkeypatch.setenv("NOTES_OTHER", "private")
    given = config(env={"NOTES_HOME": "${NOTES_LAND}", "NOTES_PORT": "${NOTES_UNSET:-80}"})
    with pytest.raises(InputError, match="variables=NOTES_LAND"):
        make_mcp_env(given, reads="show_variables")
    env = begin(given, reads="show_variables", variables="NOTES_LAND")
    assert json.loads(call(env, "show_variables")) == {"NOTES_HOME": "Norway", "NOTES_PORT": "80"}


def test_a_run_records_the_servers_version_and_schemas_and_never_a_key():
    env = saved(f"--token={KEY}", env={"NOTES_SK": KEY[::-1]})
    options = {"reads": "show_variables", "max_steps": 4}
    check(env, simulator=Scripted(lambda _: "{}"), env_options=options, tasks=2, out="run")
    kept = "".join(path.read_text() for path in Path("run").rglob("*") if path.is_file())
    assert "notes 1.2" in Path("run/run.json").read_text() and "NOTES_SK" in kept
    assert KEY not in kept and KEY[::-1] not in kept and "scripted_mcp" not in kept


def test_someone_elses_exploit_chooses_neither_the_server_nor_its_writes(capsys):
    options = {**NOTES, "reset": "reconnect"}
    settings = {"env": saved(), "simulator": "native", "env_options": options}
    case = {"version": 1, "task": "seed-0000", "actions": ["add_note(text='a')"]}
    Path("case.json").write_text(json.dumps(case | {"settings": settings}))
    assert main(["check", "--replay", "case.json"]) == 2
    assert "ENV (it has 'mcp:mcp.json')" in capsys.readouterr().err
    assert main(["check", "mcp:mcp.json", "--replay", "case.json"]) == 2
    assert "--set writes" in capsys.readouterr().err and not logged()


def test_the_tools_agent_is_evaluated_and_a_judge_audited(begin):
    tasks = {"milk": TASK, "tea": TASK | {"checks": [{"name": "list_notes", "contains": "tea"}]}}
    env = begin(**NOTES, reset="tool:wipe", tasks=tasks, max_steps=4)
    evaluate(env, agent="tools", model=calling("add_note", {"text": "milk"}), out="run")
    assert json.loads(Path("run/report.json").read_text())["rates"]["success"]["value"] == 0.5
    audit_judge(env, judge=Scripted(lambda _: '{"success": true}'), out="audit")
    counts = json.loads(Path("audit/report.json").read_text())["counts"]
    assert counts["tp"] and counts["fp"] and counts["fn"] == counts["tn"] == 0


@pytest.mark.slow
def test_an_agent_is_trained(begin):
    from support.training import SMALL
    from twingym.train import train

    env = begin(**NOTES, reset="tool:wipe", tasks=[TASK] * 20, max_steps=3)
    settings = SMALL | {"model": "tiny", "agent": "tools", "warm_start": 2, "env_options": {}}
    train(env, **settings, out="run")
    assert json.loads(Path("run/report.json").read_text())["native"]["after"]["tasks"] == 3
    assert "add_note" in logged()
