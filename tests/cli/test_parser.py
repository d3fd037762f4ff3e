"""How a line and a `--config` file become settings, and what `--help` says of them."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from twingym.cli.commands import COMMANDS
from twingym.cli.flags import RoleFlags, ServeFlags
from twingym.cli.main import main, parse
from twingym.core import InputError
from twingym.integrations.openenv import serve
from twingym.models import ModelConfig


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_gives_each_flag_a_sentence_and_its_default(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit, match="0"):
        main([command, "-h"])
    rows = re.findall(r"^  (--\S+(?: \S+)?)\s{2,}(.*)$", capsys.readouterr().out, re.MULTILINE)
    assert rows
    for flag, meaning in rows:
        assert re.fullmatch(r"[A-Z].+\. (Default: \S+|By default .+)\.", meaning), flag


def test_the_list_of_commands_loads_no_configuration():
    code = (
        "import sys; from twingym.cli.main import main\n"
        "try: main(['--help'])\n"
        "finally: print({'pydantic', 'rich', 'scipy', 'twingym.agents'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


@pytest.mark.parametrize(("flags", "function"), [(RoleFlags, ModelConfig), (ServeFlags, serve)])
def test_flags_that_describe_a_function_have_its_defaults(flags, function):
    for name, parameter in inspect.signature(function).parameters.items():
        if name in flags.model_fields and isinstance(parameter.default, int | float | str):
            assert flags.model_fields[name].default == parameter.default


@pytest.mark.parametrize(
    ("line", "given"),
    [
        ("check Maze", {"env": "Maze"}),
        ("check --seed -1 --tasks 2 --tasks 2", {"seed": -1, "tasks": 2}),
        ("check --threshold 5% --knowledge Blind", {"threshold": 0.05, "knowledge": "blind"}),
        ("check --column step=1 --set n=1", {"columns": {"step": "1"}, "env_options": {"n": 1}}),
        ("eval a --seed 0 b --data a=x", {"env": ["a", "b"], "seed": 0, "data": {"a": "x"}}),
        (
            "check --simulator native --simulator m --simulator-timeout 5",
            {"simulator": ["native", {"model": "m", "timeout": 5}]},
        ),
    ],
)
def test_only_what_was_given_is_passed_on(line, given):
    assert parse(line.split())[1] == given


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("chek", "Unknown command 'chek'"),
        ("check --task 2", "--task"),
        ("check --tasks two", "--tasks"),
        ("check --threshold some", "as 0.1 or as 10%"),
        ("check Maze --out --dry-run", "--out needs a value"),
        ("check Maze Wordle", "Wordle"),
        ("fit Maze --agent react", "--agent"),
        ("play", "ENV"),
    ],
)
def test_a_wrong_line_is_refused_in_one_line(line, said, capsys):
    assert main(line.split()) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert said in error


@pytest.mark.parametrize(
    "text", ["tasks = 2.5", "tasks = true", 'dry-run = "no"', "max-tasks = 1\nmax_tasks = 2"]
)
def test_a_file_is_checked_as_the_line_is(text):
    Path("check.toml").write_text(text)
    with pytest.raises(InputError):
        parse(["check", "--config", "check.toml"])
