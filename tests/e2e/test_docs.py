"""Runs the documentation's Python blocks, and each command that says what it prints."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, TWINGYM
from twingym.cli.commands import COMMANDS
from twingym.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMAND = re.compile(r"^twingym (.*)\n((?:# prints: .*\n)+)", re.MULTILINE)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def has_examples(page):
    return any(language == "python" or COMMAND.search(text) for language, text in blocks(page))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page):
    program = []
    for language, text in blocks(page):
        if named := re.match(r"# (\w+\.(?:py|txt))\n", text):
            Path(named[1]).write_text(text[named.end() :])
        elif language == "python":
            program.append(text)
        for arguments, expected in COMMAND.findall(text):
            printed = subprocess.check_output([*TWINGYM, *shlex.split(arguments)], text=True)
            assert all(
                line.removeprefix("# prints: ") in printed for line in expected.splitlines()
            ), printed
    assert subprocess.run([sys.executable, "-c", "\n".join(program)]).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ], anchor


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(command, capsys):
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    with pytest.raises(SystemExit):
        main([command, "-h"])
    flags = re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE)
    assert flags
    for flag in flags:
        assert (
            flag in manual
            or f"`{re.sub('--(simulator|model)-', '', flag).replace('-', '_')}`" in manual
        ), flag
