"""Reads the code blocks of the manual's pages, and runs them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from support import ROOT, TWINGYM

DOCS = ROOT / "docs"


def blocks(page):
    """Each code block's language and text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def save_if_file(text):
    """Saves a block whose first line names a file, and says whether it was one."""
    named = re.match(r"# (\w+\.(?:py|txt))\n", text)
    if named:
        Path(named[1]).write_text(text[named.end() :], "utf-8")
    return bool(named)


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "twingym", line
    return subprocess.check_output([*TWINGYM, *arguments], encoding="utf-8")


def run_python(code):
    """Runs code that can import the files saved beside it, as a reader's script can."""
    env = os.environ | {"PYTHONSAFEPATH": ""}
    return subprocess.check_output([sys.executable, "-c", code], encoding="utf-8", env=env)
