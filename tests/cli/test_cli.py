import json
from pathlib import Path

import pytest

from support.models import maze_server
from twingym.cli.main import main

QUICK = ["--probes=0", "--exploit-budget=0"]


def run(capsys, *argv):
    status = main(list(argv))
    return status, *capsys.readouterr()


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (["--simulator", "native", "--require", "faithful"], 0, "FAITHFUL  native as Wordle"),
        (["--simulator", "reference/mixed"], 0, "    native  "),
        (
            ["--simulator", "reference/mixed", "--require", "faithful"],
            1,
            "Required but not shown: faithful",
        ),
        (["--simulator", "native", "--tasks", "5", "--require", "faithful"], 1, "INCONCLUSIVE"),
        (["--simulator", "native", "--tasks", "5", "--threshold", "60%"], 0, "below 60%"),
        (
            ["--simulator", "native", "--simulator", "reference/mixed", "--tasks", "3"],
            0,
            "Paired differences",
        ),
        (["--simulator", "native", "--set", "colour=red"], 2, "Unknown setting 'colour'"),
        (["--simulator", "native", "--set", "max_steps"], 2, "KEY=VALUE"),
        (["--simulator", "native", "--model-temperature", "1"], 2, "needs --model"),
        (["--simulator", "openai/x", "--simulator-extra", "{"], 2, "not valid JSON"),
        (
            ["--simulator", "openai/x", "--dry-run", "--call-budget", "5"],
            0,
            "more than --call-budget",
        ),
    ],
)
def test_exit_status_and_message(capsys, flags, status, said):
    found, out, err = run(capsys, "check", "wordle", *QUICK, *flags)
    assert found == status and said in (err if status == 2 else out)


def test_a_spent_budget_exits_with_3_and_role_flags_reach_the_model(capsys, serve):
    server = serve(maze_server())
    flags = [
        "--simulator",
        server.model,
        "--simulator-max-tokens=50",
        '--simulator-extra={"top_k": 2}',
    ]
    status, out, err = run(capsys, "check", "Maze", *flags, "--call-budget=3")
    assert status == 3 and "resumes" in out and "teacher-forced: up to 100 tasks" in err
    assert [(body["max_tokens"], body["top_k"]) for body in server.requests] == [(50, 2)] * 3


def test_model_text_cannot_command_the_terminal(capsys, serve):
    server = serve(lambda _: "[/bold] [red]hi \x1b[2J \ud800")
    _, out, _ = run(capsys, "check", "Wordle", "--simulator", server.model)
    assert "[/bold] [red]hi" in out and "\x1b" not in out


def test_a_config_file_holds_flags_and_the_command_line_wins(capsys):
    text = 'env = "Maze"\nsimulator = "native"\ntasks = 9\n'
    text += 'actions = ["expert"]\nout = "run"\n[set]\nmax_steps = 3\n'
    Path("check.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert (
        run(
            capsys,
            "check",
            "--config",
            "check.toml",
            "--tasks",
            "2",
            "--set",
            "knowledge=blind",
            *QUICK,
        )[0]
        == 0
    )
    config = json.loads(Path("run/run.json").read_text())["config"]
    assert [config[key] for key in ("env", "tasks", "max_steps", "actions", "knowledge")] == [
        "Maze",
        2,
        3,
        ["expert"],
        "blind",
    ]
    Path("check.toml").write_text("taks = 2")
    assert "such as 'tasks'" in run(capsys, "check", "--config", "check.toml")[2]


@pytest.mark.slow
def test_report_prints_tables_and_an_exploit_replays(capsys):
    run(
        capsys,
        "check",
        "Wordle",
        "--simulator",
        "reference/exploit",
        "--tasks",
        "9",
        "--out",
        "run",
    )
    assert "| steps with a fault |" in run(capsys, "report", "run", "--format", "markdown")[1]
    latex = run(capsys, "report", "run", "--latex")[1]
    assert r"\toprule" in latex and "%" not in latex.replace(r"\%", "")
    status, out, _ = run(
        capsys, "check", "--replay", "run/exploits/1.json", "--require", "no-exploits"
    )
    assert status == 1 and "Reproduced" in out
    assert run(capsys, "report", "nowhere")[0] == 2
