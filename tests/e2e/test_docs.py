"""The manual builds, its generated pages are current, and its examples outside the tutorial run."""

import importlib.util
import re
import runpy
import subprocess
import sys

import pytest

from support import ROOT, needs
from support.manual import DOCS, blocks, run_command, run_python, save_if_file

PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
COMMAND = re.compile(r"^(twingym .*)\n((?:# prints: .*\n)+)", re.MULTILINE)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def has_examples(page):
    if page.parent.name == "tutorial":
        return False
    return any(language == "python" or COMMAND.search(text) for language, text in blocks(page))


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(DOCS / "generate.py"))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=name_of)
def test_the_examples_run(page):
    program = []
    for language, text in blocks(page):
        if not save_if_file(text) and language == "python":
            program.append(text)
        for command, expected in COMMAND.findall(text):
            printed = run_command(command)
            for line in expected.splitlines():
                assert line.removeprefix("# prints: ") in printed
    run_python("\n".join(program))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{path}#{anchor}"


def test_the_pages_that_the_source_names_exist():
    for package in ROOT.glob("*/__init__.py"):
        for file in package.parent.rglob("*.py"):
            for page in re.findall(r"docs/[\w/-]+\.md", file.read_text("utf-8")):
                assert (ROOT / page).exists(), f"{file} names {page}"


def test_the_generated_pages_are_current(generator):
    for path, page in generator["PAGES"].items():
        assert path.read_text("utf-8") == page(), "run python docs/generate.py"


def test_the_flags_page_has_every_command(generator):
    listed = re.findall(r"^[ │]{1,4}([a-z][a-z-]+)(?:  |$)", generator["help_of"](), re.MULTILINE)
    assert set(listed) == set(generator["COMMANDS"])


@pytest.mark.slow
def test_the_site_builds_without_a_warning(tmp_path):
    needs(importlib.util.find_spec("mkdocs"), 'pip install ".[docs]"')
    build = ["mkdocs", "build", "--strict", "-f", ROOT / "mkdocs.yml", "-d", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", *build], check=True)
    assert (tmp_path / "site" / "index.html").exists()
