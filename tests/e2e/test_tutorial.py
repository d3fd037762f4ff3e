"""Follows the tutorial from an empty folder, and compares the output with what its pages show."""

import re

import pytest

from support.manual import DOCS, blocks, run_command, run_python, save_if_file

INSTALLING = ("python3 -m venv", "source .venv", "pip install")

# Pages in one tuple share a folder.
PARTS = [
    ("first-check.md", "reading-the-report.md"),
    ("your-environment.md",),
    ("repair-and-train.md",),
]


def words_of(text):
    """The text without its layout, which depends on the terminal."""
    return " ".join(text.replace("─", "").split())


def follow(page):
    printed = ""
    for language, text in blocks(page):
        if save_if_file(text):
            continue
        if language == "sh":
            lines = text.replace("\\\n", "").splitlines()
            printed = "".join(run_command(x) for x in lines if not x.startswith(INSTALLING))
        elif language == "python":
            printed = run_python(text)
        elif language == "text":
            for shown in text.split("...\n"):
                assert words_of(shown) in words_of(printed), f"{shown}\nis not in\n{printed}"
        else:
            assert language == "console", "a block that the test would not run"
            # Training rounds differently on each machine, so only the opening words are compared.
            assert words_of(re.split(r"[\d\n]", text)[0]) in words_of(printed), printed


@pytest.mark.slow
@pytest.mark.parametrize("pages", PARTS, ids=lambda pages: pages[0])
def test_the_tutorial_works_as_written(pages):
    for page in pages:
        follow(DOCS / "tutorial" / page)


def test_no_page_is_left_out():
    pages = {page.name for page in (DOCS / "tutorial").glob("*.md")}
    assert pages == {page for part in PARTS for page in part}
