"""`twingym play` and `twingym list`."""

import io

import pytest

from support.models import maze_server
from support.server import error
from twingym.cli.main import main
from twingym.envs.registry import benchmark_names


@pytest.fixture
def play(monkeypatch, capsys):
    def run(flags, *lines):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        assert main(["play", *flags]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", benchmark_names())
def test_following_the_expert_wins(play, name):
    assert "Won after" in play([name.lower()], *[":expert"] * 100)


def test_undo_gives_the_step_back(play):
    flags = ["Maze", "--task=double-t/7,6", "--set=max_steps=2"]
    shown = play(flags, ":undo", "move up", ":undo", ":actions", ":what", "", "move down")
    assert "nothing to undo" in shown and "move left\nmove right" in shown
    assert shown.endswith("Won after 1 step, with reward 1.\n")


def test_the_twins_reply_stands_beside_natives_as_plain_text(play, serve):
    replies = iter([None, "[red]\x1b[2J Success [SUCCESS]", error(400, "context length")])
    server = serve(lambda body: next(replies) or maze_server()(body))
    shown = play(["Maze", "--task=double-t/6,6", f"--simulator={server.model}"], *["move up"] * 3)
    assert "reply: exact" in shown and "reply: false_success, a fault" in shown
    assert "[red]" in shown and "\x1b" not in shown and "context_overflow" in shown


def test_list_shows_every_benchmark_and_ones_tasks(capsys):
    assert main(["list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    names = benchmark_names()
    assert [line.split()[0] for line in lines[4 : 4 + len(names)]] == names
    assert main(["list", "maze", "--split=double-t"]) == 0
    assert len(capsys.readouterr().out.split()) == 25
